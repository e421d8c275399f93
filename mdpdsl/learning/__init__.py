"""Simulation, reinforcement learning and bandits, each beside the exact answer.

The algorithms are in `agents` and `bandits`, one in each file. `runner` lets an agent act in the
`simulator`, and `training` repeats that over many runs and compares it with the `exact` answer.
The entry points are in `api`, `side_by_side`, `simulation` and `bandits`.
"""
