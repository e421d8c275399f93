"""Results as text. A *view* knows one kind of result, and a *writer* knows one format.

A view is a module of `views` with three functions of a result and `Options`: `document` for
people, `sheet` for CSV and data frames, and `record` for JSON. They share the result's `Column`s.
"""

from importlib import import_module
from typing import Any

from mdpdsl.report.document import Options
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
CUT_FORMATS = ("table", "html")


def render(result: Showable, format: str = "table", **choices: Any) -> str:
    """A result as text. `Showable.render` has the details."""
    if format not in FORMATS:
        raise MdpError(f"there is no format {format}", hint=f"the formats are {', '.join(FORMATS)}")
    # Each view brings in its own part of the package, so only the one in use is loaded.
    view = import_module(f"mdpdsl.report.views.{result.view}")
    options = Options(**choices)
    options = options._replace(whole=options.whole or format not in CUT_FORMATS)
    content = getattr(view, {"json": "record", "csv": "sheet"}.get(format, "document"))
    writer = import_module(f"mdpdsl.report.writers.{format}")
    return str(writer.write(content(result, options), options))
