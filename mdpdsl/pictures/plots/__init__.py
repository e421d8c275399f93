"""Results as Matplotlib plots. The module named by a result's `view` has `draw(result, axes)`."""
