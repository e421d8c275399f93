"""The result of `formula`."""

from mdpdsl.report.views.formula.data import record, sheet
from mdpdsl.report.views.formula.text import document

__all__ = ["document", "record", "sheet"]

TAKES_WHERE = True
