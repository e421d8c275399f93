"""Optimising under constraints on measures."""
