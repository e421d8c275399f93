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


def _plot(result: Showable, axes: Any) -> Any:
    from mdpdsl.pictures.api import plot

    return plot(result, axes)


Showable._render, Showable._plot = _render, _plot
