"""One module for each command: a thin layer over the Python function of its name."""
