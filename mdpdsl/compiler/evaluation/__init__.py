"""Evaluate a graph of operations on whole columns of states at once."""
