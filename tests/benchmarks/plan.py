"""What the caller asked for."""

import re
from typing import NamedTuple

ROWS = {
    "startup": "`mdpdsl solve` on two states, beside a pymdptoolbox script",
    "storm": "`mdpdsl solve FILE` beside Storm; add `protocols` or `rates` for only those models",
    "many": "`sweep` beside a loop over the points; add `process`, `grid`, `growth` and so on",
    "numpy": "`mdpdsl solve FILE` beside NumPy and QuantEcon",
    "exact": "`--exact` beside Storm's exact mode",
    "learn": "`mdpdsl learn` beside pymdptoolbox",
    "loop": "Q-learning beside a plain Numba loop on the same simulator",
    "read": "reading arrow lines",
    "huge": "ten million states",
    "structured": "large models that stay factored, one of them beside mdpax",
    "arrays": "`from_arrays` and `solve` beside QuantEcon and mdpsolver",
    "lp": '`method="lp"` beside the textbook LP in cvxpy',
    "formula": "`formula` beside `sympy.solve` and Storm's parametric engine",
    "commands": "every other command and format, at a usual size and ten times that",
}


class Plan(NamedTuple):
    filters: list[str]
    quick: bool
    thorough: bool
    tolerance: float

    @property
    def patience(self) -> float:
        return 10 if self.thorough else 1

    def wants_row(self, row: str) -> bool:
        named = [word for word in self.filters if word in ROWS]
        return row in named or not named

    def wants(self, row: str, *tags: str) -> bool:
        """Filters of one kind (row, size, or anything else) add up, and kinds narrow each other."""
        sizes = {word for word in self.filters if word in ("small", "medium", "large")}
        others = set(self.filters) - sizes - set(ROWS)
        words = {word for tag in tags for word in (tag, *re.findall(r"\w+", tag))}
        return self.wants_row(row) and all(words & kind for kind in (sizes, others) if kind)
