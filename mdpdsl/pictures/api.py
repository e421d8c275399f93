"""`draw` and `plot`: choose the picture that suits, and refuse one that could not be read."""

from collections.abc import Sequence

import numpy as np

from mdpdsl.compiler import parameter_named
from mdpdsl.language import read_program
from mdpdsl.model.arithmetic import Mask
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike
from mdpdsl.pictures import overlays
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.diagrams.graphs import Graph, GraphBuilder
from mdpdsl.pictures.picture import DOT_FORMATS, FORMATS, TIKZ_FORMATS, Picture, check_format
from mdpdsl.report import files
from mdpdsl.report.document import Options, with_digits
from mdpdsl.report.selection import is_chosen
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.options import Option, command
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.results import Solution

KINDS = ("auto", "graph", "grid", "values", "backup")
DIRECTIONS = ("right", "down")
MAX_STATES, MAX_ARROWS = 50, 150
MAX_ARROWS_IN_DOT = 1000
MAX_LEAVES = 60
FEW_ARROWS = 30
"""A solved model of variables with more arrows than this reads better as plots than as a graph."""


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
    where: str | None = None,
    over: Sequence[str] = (),
    digits: int | None = None,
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
    where : str, optional
        A condition that picks the states to draw. A graph keeps the arrows that leave them.
    over : sequence of str
        The variables along the axes of a value plot.
    digits : int, optional
        The most significant digits of a rounded number. The default is about three.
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
        files.check_destination(output, model)
    if over and kind not in ("auto", "values"):
        raise MdpError(
            f"{Option.AXES} chooses a value plot, and does not go with {Option.KIND:{kind}}"
        )
    if where is not None and state is not None:
        raise MdpError(
            f"{Option.STATE} draws one state's backup, and does not go with {Option.WHERE}"
        )
    kind = "values" if over else kind
    asks_answer = solution or policy is not None or ((q or kind == "values") and answer is None)
    is_solved = asks_answer or answer is not None
    is_symbolic = bool(symbols) or (isinstance(model, OpenModel) and not is_solved)
    shown = _in_symbols(model, symbols) if is_symbolic else model
    shown.require_no_hidden_values()

    chosen = is_chosen(shown, where)
    needs_diagram = q or bool(direction) or not is_solved
    kind = _kind(shown, kind, state, actions, bool(symbols)) or _usual_kind(
        shown, chosen, format, is_solved, needs_diagram
    )
    check_format(kind, format or "")
    _check_extras(kind, q, direction)
    origin = None if state is None else shown.states.index(state)
    if kind == "graph":
        _check_graph(shown, int(chosen.sum()), _arrows(shown, chosen), format)
    elif kind == "grid":
        grids.check_grid(shown, chosen, is_solved, q)
    if asks_answer and (answer is None or policy is not None):
        answer = (
            solve(model, exact=exact) if policy is None else evaluate(model, policy, exact=exact)
        )
    if answer and is_symbolic and not _has_same_choices(shown, answer.model):
        raise MdpError("with these symbols the model has other states than the one that is solved")
    if q and answer and not overlays.has_q(answer):
        raise MdpError("these states differ in their gain, so there is no one Q to draw")

    graph = None
    if kind in ("graph", "backup"):
        if not is_symbolic:
            shown = shown.exact() if exact else shown.exact_if_small()
        builder = GraphBuilder(shown, answer, exact or bool(answer and answer.model.is_exact), q)
        with with_digits(digits):
            graph = (
                _graph(builder, is_chosen(shown, where), format)
                if origin is None
                else _backup(builder, origin, actions)
            )
    over = over.split(",") if isinstance(over, str) else over
    options = Options(q=q, where=where, over=over, digits=digits)
    picture = Picture(kind, shown, answer, graph, options, direction)
    if output is not None:
        picture.save(output)
    return picture


def _kind(
    model: Model, kind: str, state: object, actions: Sequence[str], has_symbols: bool
) -> str | None:
    """The kind that the options call for, if they do."""
    if kind not in KINDS:
        hint = did_you_mean(str(kind), KINDS, f"the kinds are {listing(KINDS)}")
        raise MdpError(f"there is no kind of picture {kind}", hint=hint)
    if state is None and (kind == "backup" or actions):
        hint = f"name one with {Option.STATE}: {listing(model.states)}"
        raise MdpError("a backup diagram needs a state", hint=hint)
    if state is not None:
        if kind not in ("auto", "backup"):
            raise MdpError(
                f"{Option.STATE} draws a backup diagram, and does not go with {Option.KIND:{kind}}"
            )
        return "backup"
    if kind == "values" and has_symbols:
        raise MdpError(
            "value plots hold only numbers",
            hint=command("formula", "--plot", "(model).plot()") + " plots by a symbol",
        )
    return kind if kind != "auto" else "graph" if has_symbols else None


def _usual_kind(
    model: Model, chosen: Mask, format: str | None, is_solved: bool, needs_diagram: bool
) -> str:
    if format in DOT_FORMATS:
        return "graph"
    if grids.fits(model, chosen) or (model.source.grid and not is_solved):
        return "grid"
    if not needs_diagram and format not in TIKZ_FORMATS:
        most = FEW_ARROWS if model.states.variables else MAX_ARROWS
        if _arrows(model, chosen) > most or chosen.sum() > MAX_STATES:
            return "values"
    return "graph"


def _check_extras(kind: str, q: bool, direction: str | None) -> None:
    if direction not in (None, *DIRECTIONS):
        raise MdpError(f"there is no direction {direction}", hint="use right or down")
    if direction and kind in ("grid", "values"):
        message = f"{Option.DIRECTION} turns a graph, and this is a {kind} picture"
        raise MdpError(message, hint=f"add {Option.KIND:graph}")
    if q and kind == "values":
        raise MdpError("value plots hold no Q-values", hint=f"see them with {_solve_q()}")


def _arrows(model: Model, chosen: Mask) -> int:
    rows = model.row_of if chosen.all() else model.row_of[chosen[model.state_of]]
    return model.transitions.entries(rows)


def _has_same_choices(first: Model, second: Model) -> bool:
    return first.states == second.states and np.array_equal(first.action_of, second.action_of)


def _in_symbols(model: Model, symbols: str | Sequence[str]) -> Model:
    from mdpdsl.symbolic.symbols import symbol_names, with_symbols

    names = symbol_names(model, symbols)
    if isinstance(model, OpenModel) and model.source.file:
        known = [*model.parameters, model.source.discount_name]
        given = [*names, *(parameter_named(name, known) for name in model.settings.params)]
        if model.settings.discount is not None:
            given.append(model.source.discount_name)
        declared = read_program(model.source.file.text, model.name).parameters
        names += [p.name.text for p in declared if p.default is None and p.name.text not in given]
    return with_symbols(model, names)


def _check_graph(model: Model, states: int, arrows: int, format: str | None) -> None:
    is_dot = format in DOT_FORMATS
    if is_dot and max(arrows, states) <= MAX_ARROWS_IN_DOT:
        return
    if arrows <= MAX_ARROWS and states <= MAX_STATES:
        return
    limit = f"{MAX_ARROWS_IN_DOT:,} of each" if is_dot else f"{MAX_STATES} and {MAX_ARROWS}"
    ways = [
        f"draw the grid to a .png with {Option.KIND:grid}"
        if model.source.grid
        else f"plot the values with {Option.SOLUTION} and {Option.KIND:values}"
    ]
    ways += [f"draw one state's backup with {Option.STATE:NAME}"]
    if model.parameters:
        ways.append(f"make the model smaller with {Option.SET}")
    if max(arrows, states) <= MAX_ARROWS_IN_DOT:
        ways.append("write it to a .dot")
    raise model.error(
        f"a graph of {states:,} states and {arrows:,} arrows is too large to read; "
        f"the limit is {limit}",
        hint=", or ".join(ways),
    )


def _graph(builder: GraphBuilder, chosen: Mask, format: str | None) -> Graph:
    """Different rewards split an arrow, so the true count is known only now."""
    graph = builder.transition_graph(chosen)
    arrows = sum(edge.is_arrow and not edge.tail.startswith("start") for edge in graph.edges)
    states = sum(node.kind in ("state", "terminal") for node in graph.nodes)
    _check_graph(builder.model, states, arrows, format)
    return graph


def _backup(builder: GraphBuilder, state: int, actions: Sequence[str]) -> Graph:
    model = builder.model
    names = [actions] if isinstance(actions, str) else actions
    choices = sorted({model.choice(state, name) for name in names} or model.choices(state))
    if not choices:
        why = "it is terminal" if model.is_end[state] else model.why_no_value
        raise MdpError(f"the state {model.states[state]} has no backup, since {why}")
    leaves = model.transitions.entries(model.row_of[choices])
    if leaves > MAX_LEAVES:
        some = listing([model.action(choice) for choice in choices], 4)
        raise MdpError(
            f"the backup of {model.states[state]} has {leaves:,} next states, too many to read; "
            f"the limit is {MAX_LEAVES}",
            hint=f"choose among its actions with {Option.ACTION}: {some}"
            if len(choices) > 1
            else f"make the model smaller with {Option.SET}, or see its Q-values with {_solve_q()}",
        )
    return builder.backup_diagram(state, choices)


def _solve_q() -> str:
    return command("solve", "--q", "(model).render(q=True)")
