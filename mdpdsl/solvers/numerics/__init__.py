"""Backups, linear systems and graphs: what the methods are built from."""
