"""Values and policy: curves over one variable, maps over two, or else a bar for each state."""

from collections.abc import Sequence

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.bounded import Amount
from mdpdsl.model.model import Model
from mdpdsl.pictures import overlays
from mdpdsl.pictures.plots import maps
from mdpdsl.pictures.scene import labels, scales
from mdpdsl.pictures.scene.scales import Panels, Scale
from mdpdsl.pictures.scene.style import COLOURS, GREY, Axes, panels, plain, resize, tidy
from mdpdsl.report.document import Options
from mdpdsl.report.selection import chosen_states
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.results import Solution

TIME = "time"
MAX_BARS = 40
MAX_MARKERS = 60
MAX_VECTOR_POINTS = 5000
MAX_VALUES_OVER_TIME = 1_000_000


def draw(solution: Solution, axes: Axes, options: Options) -> None:
    model = solution.model
    chosen = chosen_states(model, options)
    states = chosen[chosen < model.states.combinations]
    variables = scales.of_states(model.states, states)
    varying = [scale for scale in variables if scale.size > 1]
    steps = model.criterion.horizon if solution.backwards else 0
    over = list(options.over) or _usual_axes(varying, steps, len(model.states))
    parts = [solution]
    if len(over) == 2 and TIME not in over:
        states = states[_worth_a_map(model, states, variables, over)]
        variables = scales.of_states(model.states, states)
    if TIME in over and steps and all(scale.title != TIME for scale in variables):
        parts, variables = solution.steps, _with_time(variables, steps, len(states))
    along = [scales.named(title, variables) for title in over]
    if len(set(over)) < len(over) or len(over) > 2 or (len(over) == 1 and len(parts) > 1):
        raise MdpError(
            f"{Option.AXES} takes one variable or two different ones, of which one may be time"
        )
    rest = [scale for scale in variables if scale.title in {s.title for s in varying} - {*over}]
    groups = scales.combinations(rest, len(states) * len(parts)) if along else []
    if groups and len(along) == 2 and maps.fits(*along):
        x, y = (_as_decisions(each) if len(parts) > 1 else each for each in along)
        maps.draw(parts, states, x, y, groups, axes)
    elif groups and len(along) == 1 and (along[0].numbers is not None or options.over):
        _curves_in_panels(solution, states, along[0], groups, axes)
    elif options.over:
        fault = "too many cells" if groups else f"more than {scales.MAX_PANELS} panels"
        others = listing([scale.title for scale in rest or along])
        raise MdpError(f"this plot would have {fault}", hint=f"narrow {others} with {Option.WHERE}")
    elif len(chosen) <= MAX_BARS:
        _bars(solution, chosen, axes)
    else:
        table = scales.of_table("state, by its place in the table", len(chosen))
        _curves_in_panels(solution, chosen, table, [("", table.level)], axes, joined=False)


def _usual_axes(varying: list[Scale], steps: int, states: int) -> list[str]:
    """The two variables with the most values, or time beside a lone variable."""
    if len(varying) == 1 and steps > 1 and steps * states <= MAX_VALUES_OVER_TIME:
        return [TIME] if varying[0].title == TIME else [TIME, varying[0].title]
    titles = [scale.title for scale in scales.longest_two(varying)]
    # The first variable runs upwards, as in Sutton & Barto. A grid keeps its own shape.
    return titles if titles and titles[0].rpartition(".")[2] == "col" else titles[::-1]


def _worth_a_map(model: Model, states: Indices, variables: list[Scale], over: list[str]) -> Mask:
    """Panels without a decision are left out, and so are margins in which all has ended."""
    along = [scales.named(title, variables) for title in over]
    decides, is_kept = np.diff(model.first_choice)[states] > 1, np.ones(len(states), bool)
    rest = [scale for scale in variables if scale.title not in over]
    if decides.any():
        panel = scales.numbered(rest, len(states))
        is_kept = np.isin(panel, panel[decides])
    if (is_live := is_kept & ~model.is_terminal[states]).any():
        for _, level, *_ in along:
            is_kept &= (level[is_live].min() <= level) & (level <= level[is_live].max())
    return is_kept


def _with_time(variables: list[Scale], steps: int, count: int) -> list[Scale]:
    numbers = np.arange(steps)
    time = Scale(TIME, np.repeat(numbers, count), [str(n + 1) for n in numbers], numbers + 1)
    return [time, *(scale._replace(level=np.tile(scale.level, steps)) for scale in variables)]


def _as_decisions(scale: Scale) -> Scale:
    """The axis counts decisions from 1, as the table does, while `time` counts from 0."""
    return scale._replace(title="decision") if scale.title == TIME else scale


def _title(solution: Solution) -> str:
    return plain(", ".join(overlays.setting(solution.model, solution)))


def _curves_in_panels(
    solution: Solution,
    states: Indices,
    scale: Scale,
    groups: Panels,
    axes: Axes,
    joined: bool = True,
) -> None:
    kinds = 1 + solution.model.has_choices_to_make
    if len(groups) > 1:
        rooms = maps.rooms(axes, len(groups), kinds, (6, 3.8))
    else:
        rooms = [[each] for each in panels(tidy(axes), kinds, stacked=True)]
        if len(rooms) > 1:
            resize(axes, 7, 5.6)
    for (name, items), *own in zip(groups, *rooms, strict=True):
        _curves(solution, states[items], scale._replace(level=scale.level[items]), own, joined)
        lines = [_title(solution), plain(name)] if own[0] is axes else [plain(name)]
        own[0].set_title("\n".join(filter(None, lines)))
        if len(groups) > 1:
            own[0].tick_params(labelbottom=True)
            scale.label(own[0].xaxis)


def _curves(
    solution: Solution, states: Indices, scale: Scale, rooms: list[Axes], joined: bool
) -> None:
    model, count = solution.model, len(states)
    top, *below = rooms
    x, y = scale.places[scale.level], overlays.heights(solution)[states]
    order, is_terminal = np.argsort(x), model.is_end[states]
    top.plot(
        x[order],
        np.where(is_terminal, np.nan, y)[order],
        color=COLOURS[0],
        linestyle="-" if joined else "",
        marker="o" if count <= MAX_MARKERS or not joined else "",
        markersize=4 if count <= MAX_MARKERS else 2,
        rasterized=not joined and count > MAX_VECTOR_POINTS,
    )
    if is_terminal.any():
        ends = x[is_terminal], y[is_terminal]
        top.plot(
            *ends, "s", color=COLOURS[0], markerfacecolor="white", markersize=5, label="terminal"
        )
    for infinity, marker, edge in ((-np.inf, "v", 0.03), (np.inf, "^", 0.97)):
        if len(where := x[y == infinity]):
            look = {"color": COLOURS[1], "label": labels.number(infinity).text}
            heights = [edge] * len(where)
            top.plot(where, heights, marker, transform=top.get_xaxis_transform(), **look)
    if top.get_legend_handles_labels()[0]:
        top.legend(frameon=False, loc="best" if count <= MAX_VECTOR_POINTS else "upper left")
    top.set(ylabel=overlays.quantity(solution))
    for bottom in below:
        _policy(solution, states, x, bottom)
        top.tick_params(labelbottom=False)
    scale.label(rooms[-1].xaxis)


def _policy(solution: Solution, states: Indices, x: Array, axes: Axes) -> None:
    """A dot for each action of the policy, larger if likelier, and a ring for each that ties."""
    model = solution.model
    weights = overlays.probabilities(solution.policy).astype(float)
    place = np.full(len(model.states), np.nan)
    place[states] = x
    x = place[model.state_of]
    choices = np.flatnonzero(((overlays.marks(solution) != 0) | (weights > 0)) & ~np.isnan(x))
    actions, weights = scales.of_actions(model.actions, model.action_of[choices]), weights[choices]
    x, y, is_taken = x[choices], actions.places[actions.level], weights > 0
    area = 30 if len(states) <= MAX_MARKERS else 13 if len(x) <= 1000 else 4
    look = {"rasterized": len(x) > MAX_VECTOR_POINTS, "linewidths": 0.8}
    name = overlays.policy_title(solution)
    name += "" if solution.policy.is_deterministic else " (area: probability)"
    size = area * weights[is_taken] / weights.max(initial=0) if is_taken.any() else area
    axes.scatter(x[is_taken], y[is_taken], size, COLOURS[1], label=plain(name), zorder=3, **look)
    if not is_taken.all():
        ring = {"facecolors": "white", "edgecolors": GREY, "label": "other actions with the best Q"}
        axes.scatter(x[~is_taken], y[~is_taken], area, **ring, **look)
    axes.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97), borderpad=0.2)
    actions.label(axes.yaxis)
    axes.margins(y=0.08 if actions.numbers is not None else 0.3)
    if actions.numbers is None:
        axes.set_ylim(-0.5, len(actions.names) - 0.5)


def bars(axes: Axes, names: Sequence[str], numbers: Sequence[Amount], colour: object) -> None:
    """A bar for each name, from the top down, with its number at its end."""
    rows, lengths = np.arange(len(names)), np.array([value for value, _ in numbers], float)
    drawn = axes.barh(rows, np.where(np.isfinite(lengths), lengths, 0), 0.62, color=colour)
    axes.bar_label(drawn, [overlays.amount(*each).text for each in numbers], padding=4)
    axes.set_yticks(rows, [plain(labels.name(name).text) for name in names])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(False, axis="y")


def _bars(solution: Solution, states: Indices, axes: Axes) -> None:
    model, values, rows = solution.model, overlays.values(solution), np.arange(len(states))
    colours = [COLOURS[-1] if is_terminal else COLOURS[0] for is_terminal in model.is_end[states]]
    bars(tidy(axes), model.states.labels(states), [values.item(s) for s in states], colours)
    axes.set(xlabel=overlays.quantity(solution), ylabel="state", title=_title(solution))
    axes.use_sticky_edges = bool((overlays.heights(solution)[states] >= 0).all())
    axes.margins(x=0.2)
    axes.axvline(0, color=GREY, linewidth=0.8)
    if model.has_choices_to_make:
        marks, side = overlays.marks(solution), axes.secondary_yaxis("right")
        side.set_ticks(rows, [plain(_actions(solution, marks, s)) for s in states.tolist()])
        side.tick_params(length=0, labelcolor=COLOURS[1])
        side.spines["right"].set_visible(False)
        side.set_ylabel(plain(overlays.marked_actions(solution)), color=COLOURS[1])
    resize(axes, 7, max(2.4, 1.2 + 0.32 * len(rows)))


def _actions(solution: Solution, marks: Array, state: int) -> str:
    model = solution.model
    names = []
    for choice in (choice for choice in model.choices(state) if marks[choice] != 0):
        share = overlays.amount(marks[choice], overlays.probability_bound(solution, choice))
        names.append(model.action(choice) + (f" {share.text}" if marks[choice] != 1 else ""))
    if names:
        return labels.name(", ".join(names)).text
    return "(terminal)" if model.is_end[state] else ""
