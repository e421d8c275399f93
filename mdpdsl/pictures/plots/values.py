"""Values and policy: curves over one variable, maps over two, or else a bar for each state."""

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.pictures import answers
from mdpdsl.pictures.plots import maps, scales
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.style import COLOURS, GREY, Axes, panels, plain, resize, tidy
from mdpdsl.report.wording import has_choices
from mdpdsl.solvers.results import Solution

MAX_BARS = 40
MAX_MARKERS = 60
MAX_VECTOR_POINTS = 5000
MAX_VALUES_OVER_TIME = 1_000_000


def draw(solution: Solution, axes: Axes) -> Axes:
    model = solution.model
    varying = scales.varying(model)
    steps = model.criterion.horizon if solution.backwards else 0
    if len(varying) == 1 and steps > 1 and steps * len(model.states) <= MAX_VALUES_OVER_TIME:
        maps.over_time(solution, varying[0], axes)
    elif len(varying) == 2 and maps.fits(*varying):
        maps.over_two_variables(solution, *varying, axes=axes)
    elif len(varying) == 1 and varying[0].numbers is not None:
        _curves(solution, varying[0], axes)
    elif len(model.states) <= MAX_BARS:
        _bars(solution, axes)
    else:
        order = np.arange(len(model.states))
        states = scales.Scale("state, by its place in the table", order, [""] * len(order), order)
        _curves(solution, states, axes, joined=False)
    return axes


def _title(solution: Solution) -> str:
    return plain(", ".join(answers.setting(solution.model, solution)))


def _curves(solution: Solution, states: scales.Scale, axes: Axes, joined: bool = True) -> None:
    model, count = solution.model, len(states.level)
    top, *below = panels(tidy(axes), 1 + has_choices(model), stacked=True)
    x, y = states.places[states.level], answers.heights(solution)[:count]
    order, is_terminal = np.argsort(x), model.is_end[:count]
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
            top.plot(
                where, [edge] * len(where), marker, transform=top.get_xaxis_transform(), **look
            )
    if top.get_legend_handles_labels()[0]:
        top.legend(frameon=False, loc="best" if count <= MAX_VECTOR_POINTS else "upper left")
    top.set(ylabel=answers.quantity(solution), title=_title(solution))
    for bottom in below:
        _policy(solution, x, bottom)
        top.tick_params(labelbottom=False)
        resize(axes, 7, 5.6)
    states.label([top, *below][-1].xaxis)


def _policy(solution: Solution, x: Array, axes: Axes) -> None:
    """A dot for each action of the policy, larger if likelier, and a ring for each that ties."""
    model = solution.model
    weights = answers.probabilities(solution).astype(float)
    choices = np.flatnonzero((answers.marks(solution) != 0) | (weights > 0))
    actions, weights = scales.of_actions(model, choices), weights[choices]
    x, y, is_taken = x[model.state_of[choices]], actions.places[actions.level], weights > 0
    area = 30 if len(model.states) <= MAX_MARKERS else 13 if len(x) <= 1000 else 4
    look = {"rasterized": len(x) > MAX_VECTOR_POINTS, "linewidths": 0.8}
    name = answers.policy_title(solution)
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


def _bars(solution: Solution, axes: Axes) -> None:
    model, lengths = solution.model, answers.heights(solution)
    rows = np.arange(len(lengths))
    colours = [COLOURS[-1] if is_terminal else COLOURS[0] for is_terminal in model.is_end]
    bars = tidy(axes).barh(rows, np.where(np.isfinite(lengths), lengths, 0), 0.62, color=colours)
    axes.bar_label(bars, [each.text for each in answers.amounts(solution)], padding=4)
    axes.set_yticks(rows, [plain(labels.name(state).text) for state in model.states])
    axes.set(xlabel=answers.quantity(solution), ylabel="state", title=_title(solution))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.margins(x=0.14)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.grid(False, axis="y")
    if has_choices(model):
        marks, side = answers.marks(solution), axes.secondary_yaxis("right")
        side.set_ticks(rows, [plain(_actions(solution, marks, s)) for s in rows.tolist()])
        side.tick_params(length=0, labelcolor=COLOURS[1])
        side.spines["right"].set_visible(False)
        side.set_ylabel(plain(answers.marked_actions(solution)), color=COLOURS[1])
    resize(axes, 7, max(2.4, 1.2 + 0.32 * len(rows)))


def _actions(solution: Solution, marks: Array, state: int) -> str:
    model = solution.model
    names = []
    for choice in (choice for choice in model.choices(state) if marks[choice] != 0):
        share = answers.amount(marks[choice], answers.probability_bound(solution, choice))
        names.append(model.action(choice) + f" {share.text}" * bool(marks[choice] != 1))
    return labels.name(", ".join(names)).text if names else "(terminal)" * bool(model.is_end[state])
