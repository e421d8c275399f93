"""A finite Markov decision process, and what describes one: states, transitions and policies."""
