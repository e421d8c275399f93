"""Results as text. A *view* knows one kind of result, and a *writer* knows one format.

A view is a module of `views` with three functions of a result and `Options`: `sheet` gives
its `Column`s, from which CSV and data frames are made. `document` shows them to people, among
words and formulas, and `record` gives them as JSON, among single facts.
A view that shows only the states of `options.where` says so with `TAKES_WHERE`.
"""

from importlib import import_module
from typing import Any

from mdpdsl.model.model import Model
from mdpdsl.report.document import Block, Options, with_digits
from mdpdsl.runtime.errors import MdpError, did_you_mean
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable

FORMATS = ("table", "json", "csv", "markdown", "latex", "html")
CUT_FORMATS = ("table", "html")


def render(result: Showable, format: str = "table", **choices: Any) -> str:
    """A result as text. `Showable.render` has the details."""
    if format not in FORMATS:
        raise MdpError(f"there is no format {format}", hint=f"the formats are {', '.join(FORMATS)}")
    view, options = _view(result, choices)
    options = options._replace(whole=options.whole or format not in CUT_FORMATS)
    content = getattr(view, {"json": "record", "csv": "sheet"}.get(format, "document"))
    writer = import_module(f"mdpdsl.report.writers.{format}")
    with with_digits(options.digits):
        return str(writer.write(content(result, options), options))


def blocks_of(result: Showable, **choices: Any) -> list[Block]:
    """What a result says to people, for a writer of the caller's own."""
    view, options = _view(result, choices)
    return list(view.document(result, options))


def to_frame(result: Showable, **choices: Any) -> Any:
    """A result's CSV as a data frame. `Showable.to_frame` has the details."""
    from mdpdsl.report.frames import frame

    view, options = _view(result, choices)
    model = result if isinstance(result, Model) else getattr(result, "model", None)
    return frame(view.sheet(result, options._replace(whole=True)), model)


def _view(result: Showable, choices: dict[str, Any]) -> tuple[Any, Options]:
    for name in choices.keys() - Options._fields:
        raise MdpError(f"there is no option {name}", hint=did_you_mean(name, Options._fields))
    # Each view brings in its own part of the package, so only the one in use is loaded.
    view, options = import_module(f"mdpdsl.report.views.{result.view}"), Options(**choices)
    if options.where is not None and not getattr(view, "TAKES_WHERE", False):
        raise MdpError(f"a {result.view} cannot be narrowed with {Option.WHERE}")
    return view, options
