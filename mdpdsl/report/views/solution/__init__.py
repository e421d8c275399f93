"""The result of `solve` or `evaluate`."""

from mdpdsl.report.views.solution.data import record, sheet
from mdpdsl.report.views.solution.text import document

__all__ = ["document", "record", "sheet"]

TAKES_WHERE = True
