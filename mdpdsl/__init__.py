"""A small language for Markov decision processes: solve, derive and learn from one file.

Names are imported on first use, so that a small model pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mdpdsl.runtime.showing import Showable

__version__ = "0.1.0"

if TYPE_CHECKING:
    from mdpdsl.analysis.chain import chain as chain
    from mdpdsl.analysis.check import check as check
    from mdpdsl.analysis.sweep import sweep as sweep
    from mdpdsl.analysis.trace import trace as trace
    from mdpdsl.compiler.loading import example as example
    from mdpdsl.compiler.loading import examples as examples
    from mdpdsl.compiler.loading import load as load
    from mdpdsl.compiler.loading import parse as parse
    from mdpdsl.interop.arrays import from_arrays as from_arrays
    from mdpdsl.interop.arrays import to_arrays as to_arrays
    from mdpdsl.interop.gym import from_gymnasium as from_gymnasium
    from mdpdsl.interop.gym import to_gymnasium as to_gymnasium
    from mdpdsl.interop.text import dumps as dumps
    from mdpdsl.learning.agents.custom import Agent as Agent
    from mdpdsl.learning.agents.custom import Transition as Transition
    from mdpdsl.learning.bandits import bandit as bandit
    from mdpdsl.learning.results import BanditResult as BanditResult
    from mdpdsl.learning.results import Comparison as Comparison
    from mdpdsl.learning.results import Episode as Episode
    from mdpdsl.learning.results import Learning as Learning
    from mdpdsl.learning.results import Replay as Replay
    from mdpdsl.learning.results import Simulation as Simulation
    from mdpdsl.learning.results import StrategyResult as StrategyResult
    from mdpdsl.learning.simulation import simulate as simulate
    from mdpdsl.learning.statistics import Band as Band
    from mdpdsl.learning.training import learn as learn
    from mdpdsl.model.model import Model as Model
    from mdpdsl.model.policy import Policy as Policy
    from mdpdsl.pictures.api import draw as draw
    from mdpdsl.report.notebook import load_ipython_extension as load_ipython_extension
    from mdpdsl.runtime.errors import MdpError as MdpError
    from mdpdsl.solvers.api import evaluate as evaluate
    from mdpdsl.solvers.api import solve as solve
    from mdpdsl.solvers.program import DualProgram as DualProgram
    from mdpdsl.solvers.program import PrimalProgram as PrimalProgram
    from mdpdsl.solvers.program import linear_program as linear_program
    from mdpdsl.solvers.results import Solution as Solution
    from mdpdsl.solvers.results import SolverRun as SolverRun
    from mdpdsl.symbolic.explanation import explain as explain
    from mdpdsl.symbolic.formulas import formula as formula
    from mdpdsl.symbolic.program_explanation import ProgramExplanation as ProgramExplanation

_HOMES = {
    "runtime.errors": ["MdpError"],
    "compiler.loading": ["load", "parse", "example", "examples"],
    "model.model": ["Model"],
    "model.policy": ["Policy"],
    "solvers.results": ["Solution", "SolverRun"],
    "solvers.api": ["solve", "evaluate"],
    "analysis.chain": ["chain"],
    "analysis.check": ["check"],
    "solvers.program": ["linear_program", "DualProgram", "PrimalProgram"],
    "interop.arrays": ["from_arrays", "to_arrays"],
    "interop.gym": ["from_gymnasium", "to_gymnasium"],
    "interop.text": ["dumps"],
    "learning.agents.custom": ["Agent", "Transition"],
    "learning.results": [
        "BanditResult",
        "Comparison",
        "Episode",
        "Learning",
        "Replay",
        "Simulation",
        "StrategyResult",
    ],
    "learning.statistics": ["Band"],
    "learning.bandits": ["bandit"],
    "learning.simulation": ["simulate"],
    "learning.training": ["learn"],
    "pictures.api": ["draw"],
    "report.notebook": ["load_ipython_extension"],
    "analysis.sweep": ["sweep"],
    "symbolic.explanation": ["explain"],
    "symbolic.formulas": ["formula"],
    "symbolic.program_explanation": ["ProgramExplanation"],
    "analysis.trace": ["trace"],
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


def _render(result: Showable, format: str, **options: Any) -> str:
    from mdpdsl.report import render

    return render(result, format, **options)


def _plot(result: Showable, axes: Any) -> Any:
    from mdpdsl.pictures.api import plot

    return plot(result, axes)


Showable._render, Showable._plot = _render, _plot
