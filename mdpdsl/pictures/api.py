"""`draw` and `plot`: choose the picture that suits, and refuse one that could not be read."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

import numpy as np

from mdpdsl.compiler import parameter_named
from mdpdsl.language import read_program
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike
from mdpdsl.pictures import answers
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.diagrams.graphs import Graph, GraphBuilder
from mdpdsl.pictures.picture import DOT_FORMATS, FORMATS, TIKZ_FORMATS, Picture, check_format
from mdpdsl.pictures.scene import images
from mdpdsl.pictures.scene.style import Axes
from mdpdsl.report import files
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.extras import require
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.precision import exact_if_possible
from mdpdsl.solvers.results import Solution

if TYPE_CHECKING:
    from mdpdsl.analysis.trace import Trace

KINDS = ("auto", "graph", "grid", "values", "backup")
DIRECTIONS = ("right", "down")
MAX_STATES, MAX_ARROWS = 50, 150
MAX_ARROWS_IN_DOT = 1000
MAX_LEAVES = 60
FEW_ARROWS = 30
"""A solved model of variables with more arrows than this reads better as plots than as a graph."""
MAX_EXACT_ENTRIES = 20_000
"""A larger model is not built again in fractions just for the labels."""


def draw(
    model: Model | Solution,
    output: files.PathLike | None = None,
    *,
    solution: bool = False,
    policy: PolicyLike = None,
    kind: str = "auto",
    state: object = None,
    actions: Sequence[str] = (),
    symbols: str | Sequence[str] = (),
    q: bool = False,
    direction: str | None = None,
    exact: bool = False,
    format: str | None = None,
) -> Picture:
    """Draw a model, or the result of `solve` or `evaluate`, and save it if `output` is given.

    Parameters
    ----------
    model : Model or Solution
        What to draw. A solution brings its values and actions with it.
    output : path, optional
        The file to write. Its ending names the format: svg, png, pdf, dot, tex or tikz.
    solution : bool
        Add the optimal values and actions.
    policy : str, Policy, mapping or function, optional
        Add the values and actions of this policy.
    kind : {"auto", "graph", "grid", "values", "backup"}
        The kind of picture. By default it is the one that suits the model.
    state : optional
        Draw the backup diagram of this state.
    actions : sequence of str
        The actions to keep in a backup diagram. By default it has them all.
    symbols : str or sequence of str
        The parameters to show by name. Those without a value always are.
    q : bool
        Add each action's Q-value: the optimal one, unless there is a policy.
    direction : {"right", "down"}, optional
        The way that a graph or a backup diagram runs.
    exact : bool
        Write numbers as fractions.
    format : str, optional
        The format that the picture will be rendered in. It bears on the kind and the limits.

    Returns
    -------
    Picture
        It shows itself in a notebook, and has `save`, `render` and `plot`.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.draw(mdpdsl.example("four_by_three"), solution=True).kind
    'grid'
    """
    answer, model = (model, model.model) if isinstance(model, Solution) else (None, model)
    if not isinstance(model, Model):
        raise MdpError("draw takes a model, or the result of solve or evaluate")
    if output is not None:
        format = files.format_of(output, FORMATS)
        files.check_destination(output, model.name)
    asks_answer = solution or policy is not None or ((q or kind == "values") and answer is None)
    is_solved = asks_answer or answer is not None
    is_symbolic = bool(symbols) or (isinstance(model, OpenModel) and not is_solved)
    shown = _in_symbols(model, symbols) if is_symbolic else model
    shown.require_no_hidden_values()

    kind = _kind(
        shown, kind, state, actions, is_solved, bool(symbols), format, q or bool(direction)
    )
    check_format(kind, format or "")
    _check_extras(kind, q, direction)
    origin = None if state is None else shown.states.index(state)
    if kind == "graph":
        _check_graph(shown, _arrows(shown), format)
    elif kind == "grid":
        grids.check_grid(shown, is_solved, q)
    if asks_answer and (answer is None or policy is not None):
        answer = (
            solve(model, exact=exact) if policy is None else evaluate(model, policy, exact=exact)
        )
    if answer and is_symbolic and not _has_same_choices(shown, answer.model):
        raise MdpError("with these symbols the model has other states than the one that is solved")
    if q and answer and not answers.has_q(answer):
        raise MdpError("these states differ in their gain, so there is no one Q to draw")

    graph = None
    if kind in ("graph", "backup"):
        shown = shown if is_symbolic else _in_fractions(shown, exact)
        builder = GraphBuilder(shown, answer, exact or bool(answer and answer.model.is_exact), q)
        graph = _graph(builder, format) if origin is None else _backup(builder, origin, actions)
    picture = Picture(kind, shown, answer, graph, q, direction)
    if output is not None:
        picture.save(output)
    return picture


def plot(result: Showable, axes: Axes = None) -> Axes:
    """Plot a model or a result. `Showable.plot` has the details."""
    if isinstance(result, Model):
        return draw(result).plot(axes)
    if isinstance(result, Solution):
        return draw(result, kind="grid" if grids.fits(result.model) else "values").plot(axes)
    # A plot's module brings in Matplotlib, and perhaps SymPy or Numba, so it is loaded on demand.
    module = f"mdpdsl.pictures.plots.{result.view}"
    if not find_spec(module):
        raise MdpError(
            f"a {result.view} has no plot",
            hint="models have one, as do solve, evaluate, formula, trace, learn, bandit and sweep",
        )
    return images.on_axes(lambda axes: import_module(module).draw(result, axes), axes)


def saver(path: files.PathLike, model_path: files.PathLike | None) -> Callable[[Showable], None]:
    """Check now that a plot can be saved, and return the function that saves one."""
    format = files.format_of(path, images.FORMATS)
    files.check_destination(path, model_path)
    require("matplotlib", "plot")

    def save(result: Showable) -> None:
        pages: Sequence[images.Drawing] = []
        if format == "pdf" and result.view == "trace":
            from mdpdsl.pictures.plots import frames  # It imports Matplotlib.

            pages = frames.pages(cast("Trace", result))
        files.write_whole(path, images.image(pages or partial(plot, result), format), model_path)

    return save


def _kind(
    model: Model,
    kind: str,
    state: object,
    actions: Sequence[str],
    is_solved: bool,
    has_symbols: bool,
    format: str | None,
    needs_diagram: bool,
) -> str:
    if kind not in KINDS:
        hint = did_you_mean(str(kind), KINDS, f"the kinds are {listing(KINDS)}")
        raise MdpError(f"there is no kind of picture {kind}", hint=hint)
    if state is None and (kind == "backup" or actions):
        hint = f"name one with --state: {listing(model.states)}"
        raise MdpError("a backup diagram needs a state", hint=hint)
    if state is not None:
        if kind not in ("auto", "backup"):
            raise MdpError(f"--state draws a backup diagram, and does not go with --kind {kind}")
        return "backup"
    if kind == "values" and has_symbols:
        raise MdpError("value plots hold only numbers", hint="`formula --plot` plots by a symbol")
    if kind != "auto":
        return kind
    if format in DOT_FORMATS or has_symbols:
        return "graph"
    if grids.fits(model) or (model.grid and not is_solved):
        return "grid"
    if is_solved and format not in TIKZ_FORMATS and not needs_diagram:
        most = FEW_ARROWS if model.states.variables else MAX_ARROWS
        if _arrows(model) > most or len(model.states) > MAX_STATES:
            return "values"
    return "graph"


def _check_extras(kind: str, q: bool, direction: str | None) -> None:
    if direction not in (None, *DIRECTIONS):
        raise MdpError(f"there is no direction {direction}", hint="use right or down")
    if direction and kind in ("grid", "values"):
        message = f"--direction turns a graph, and this is a {kind} picture"
        raise MdpError(message, hint="add --kind graph")
    if q and kind == "values":
        raise MdpError("value plots hold no Q-values", hint="see them with `solve --q`")


def _arrows(model: Model) -> int:
    return int(model.transitions.lengths[model.row_of].sum(dtype=np.int64))


def _has_same_choices(first: Model, second: Model) -> bool:
    return first.states == second.states and np.array_equal(first.action_of, second.action_of)


def _in_symbols(model: Model, symbols: str | Sequence[str]) -> Model:
    from mdpdsl.symbolic.symbols import symbol_names, with_symbols

    names = symbol_names(model, symbols)
    if isinstance(model, OpenModel) and model.source:
        known = [*model.parameters, model.discount_name]
        given = [*names, *(parameter_named(name, known) for name in model.settings.params)]
        given += [model.discount_name] * (model.settings.discount is not None)
        declared = read_program(model.source.text, model.name).parameters
        names += [p.name.text for p in declared if p.default is None and p.name.text not in given]
    return with_symbols(model, names)


def _in_fractions(model: Model, insist: bool) -> Model:
    """So that a label reads 1/3 and not 0.333. Poisson draws and the like stay in doubles."""
    if insist:
        return model.exact()
    is_small = len(model.row_of) + len(model.transitions.indices) <= MAX_EXACT_ENTRIES
    return exact_if_possible(model) if is_small and not model.is_exact else model


def _check_graph(model: Model, arrows: int, format: str | None) -> None:
    is_dot, states = format in DOT_FORMATS, len(model.states)
    if is_dot and max(arrows, states) <= MAX_ARROWS_IN_DOT:
        return
    if arrows <= MAX_ARROWS and states <= MAX_STATES:
        return
    limit = f"{MAX_ARROWS_IN_DOT:,} of each" if is_dot else f"{MAX_STATES} and {MAX_ARROWS}"
    ways = [
        "draw the grid to a .png with --kind grid"
        if model.grid
        else "plot the values with --solution --kind values"
    ]
    ways += ["draw one state's backup with --state NAME"]
    ways += ["make the model smaller with --set"] * bool(model.parameters)
    ways += ["write it to a .dot"] * (max(arrows, states) <= MAX_ARROWS_IN_DOT)
    raise model.error(
        f"a graph of {states:,} states and {arrows:,} arrows is too large to read; "
        f"the limit is {limit}",
        hint=", or ".join(ways),
    )


def _graph(builder: GraphBuilder, format: str | None) -> Graph:
    """Different rewards split an arrow, so the true count is known only now."""
    graph = builder.transition_graph()
    arrows = sum(edge.is_arrow and not edge.tail.startswith("start") for edge in graph.edges)
    _check_graph(builder.model, arrows, format)
    return graph


def _backup(builder: GraphBuilder, state: int, actions: Sequence[str]) -> Graph:
    model = builder.model
    names = [actions] if isinstance(actions, str) else actions
    choices = sorted({model.choice(state, name) for name in names} or model.choices(state))
    if not choices:
        raise MdpError(f"the state {model.states[state]} is terminal, so it has no backup")
    leaves = int(model.transitions.lengths[model.row_of[choices]].sum())
    if leaves > MAX_LEAVES:
        some = listing([model.action(choice) for choice in choices], 4)
        raise MdpError(
            f"the backup of {model.states[state]} has {leaves:,} next states, too many to read; "
            f"the limit is {MAX_LEAVES}",
            hint=f"choose among its actions with --action: {some}"
            if len(choices) > 1
            else "make the model smaller with --set, or see its Q-values with `solve --q`",
        )
    return builder.backup_diagram(state, choices)
