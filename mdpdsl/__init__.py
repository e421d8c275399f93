"""A small language for Markov decision processes: solve, derive and learn from one file.

Names are imported on first use, so that a small model pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from mdpdsl.errors import MdpError as MdpError
    from mdpdsl.loading import example as example
    from mdpdsl.loading import examples as examples
    from mdpdsl.loading import load as load
    from mdpdsl.loading import parse as parse
    from mdpdsl.model import Model as Model
    from mdpdsl.policy import Policy as Policy
    from mdpdsl.results import Solution as Solution
    from mdpdsl.solvers.api import evaluate as evaluate
    from mdpdsl.solvers.api import solve as solve
    from mdpdsl.solvers.chains import chain as chain
    from mdpdsl.solvers.inspection import check as check

_HOMES = {
    "errors": ["MdpError"],
    "loading": ["load", "parse", "example", "examples"],
    "model": ["Model"],
    "policy": ["Policy"],
    "results": ["Solution"],
    "solvers.api": ["solve", "evaluate"],
    "solvers.chains": ["chain"],
    "solvers.inspection": ["check"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"mdpdsl.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'mdpdsl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
