"""Closed forms, breakpoints and worked solutions, in exact algebra."""
