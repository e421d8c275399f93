"""A small language for Markov decision processes: solve, derive and learn from one file.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that a small model
pays only for what it needs.
"""

from typing import Any

import lazy_loader

from mdpdsl.runtime import __version__ as __version__
from mdpdsl.runtime.showing import Showable

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _render(result: Showable, format: str, **options: Any) -> str:
    from mdpdsl.report import render

    return render(result, format, **options)


def _to_frame(result: Showable, **options: Any) -> Any:
    from mdpdsl.report import to_frame

    return to_frame(result, **options)


def _plot(result: Showable, axes: Any, **options: Any) -> Any:
    from mdpdsl.pictures.plotting import plot
    from mdpdsl.report.document import Options

    return plot(result, axes, Options(**options))


Showable._render, Showable._to_frame, Showable._plot = _render, _to_frame, _plot
