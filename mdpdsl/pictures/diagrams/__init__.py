"""Transition graphs, backup diagrams and grids, each as a scene of plain shapes."""
