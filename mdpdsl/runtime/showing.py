"""The convenience methods by which models and results reach `mdpdsl.report`."""

from importlib import import_module
from typing import Any, ClassVar


class Showable:
    view: ClassVar[str]
    """The module, in `output.views` and `output.plots`, that knows this kind of result."""

    def render(self, format: str = "table", **options: bool) -> str:
        """The text that the command line prints: table, json, csv, markdown, latex or html."""
        return str(import_module("mdpdsl.report").render(self, format, **options))

    def plot(self, axes: Any = None) -> Any:
        """Draw on Matplotlib axes, new ones unless given, and return them."""
        return import_module("mdpdsl.pictures.plots").plot(self, axes)

    def _repr_html_(self) -> str:
        return self.render("html")
