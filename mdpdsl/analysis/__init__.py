"""Questions that are answered with the solvers: `chain`, `check`, `sweep` and `trace`."""
