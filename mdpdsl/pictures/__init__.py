"""Pictures of models, and plots of results. Each part may import those before it.

`scene` has plain shapes, labels and colours, and paints them with Matplotlib or TikZ. `overlays`
takes from a solution what is to be shown. `diagrams` makes graphs and grids out of shapes, and
`plots` draws on Matplotlib's axes. `api` has `draw` and `plot`, which choose among them.
"""
