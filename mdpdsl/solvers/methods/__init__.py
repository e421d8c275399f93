"""The algorithms of dynamic programming, and the linear program."""
