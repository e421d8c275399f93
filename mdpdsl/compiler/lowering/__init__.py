"""Turn the syntax tree into a graph of operations."""
