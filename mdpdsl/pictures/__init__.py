"""Models and results as pictures: drawings of graphs and grids, and plots."""
