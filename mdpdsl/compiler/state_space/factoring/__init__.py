"""Compile a large action to layers, without running its body for every choice and outcome."""
