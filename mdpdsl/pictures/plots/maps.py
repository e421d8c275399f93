"""Values and policy side by side, as maps over two variables, or over one variable and time."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.transitions import first_in_segments, reduce_segments
from mdpdsl.pictures import answers
from mdpdsl.pictures.plots import scales
from mdpdsl.pictures.plots.scales import Scale
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.colormap import INFINITE, Colormap, as_hex
from mdpdsl.pictures.scene.style import COLOURS, INK, Axes, legend_beside, panels, plain, resize
from mdpdsl.report.wording import has_choices
from mdpdsl.solvers.results import Solution

MAX_CELLS = 50_000_000
MAX_WRITTEN_VALUES, MAX_WRITTEN_ACTIONS = 9, 25
"""The longest side of a map whose cells hold their numbers."""
MAX_STARRED = 60
BLANK = as_hex(INFINITE)
ACTION_COLOURS = [COLOURS[5], COLOURS[4], COLOURS[2], COLOURS[3], COLOURS[0], COLOURS[1]]


def fits(first: Scale, second: Scale) -> bool:
    return len(first.names) * len(second.names) <= MAX_CELLS


def over_two_variables(solution: Solution, first: Scale, second: Scale, *, axes: Axes) -> None:
    _draw([solution], first, second, answers.setting(solution.model, solution), axes)


def over_time(solution: Solution, variable: Scale, axes: Axes) -> None:
    steps, count = solution.steps, len(variable.level)
    numbers = np.arange(len(steps))
    time = Scale("decision", np.repeat(numbers, count), [str(n + 1) for n in numbers], numbers + 1)
    states = variable._replace(level=np.tile(variable.level, len(steps)))
    _draw(steps, time, states, answers.setting(solution.model, solution, stage=False), axes)


def _draw(parts: list[Solution], x: Scale, y: Scale, setting: list[str], axes: Axes) -> None:
    """The items of the scales are the states of each part in turn."""
    solution, count = parts[0], parts[0].model.states.combinations
    left, *right = panels(axes, 1 + has_choices(solution.model))
    values = np.concatenate([answers.heights(p)[:count] for p in parts])
    _heat_map(left, x, y, values, solution.model.minimise)
    left.set_title(plain(f"{answers.quantity(solution)} ({', '.join(setting)})"))
    is_small = max(len(x.names), len(y.names)) <= MAX_WRITTEN_VALUES
    written = range(len(values)) if is_small else np.flatnonzero(np.isinf(values)).tolist()
    if is_small or max(len(x.names), len(y.names)) <= MAX_WRITTEN_ACTIONS:
        bounds = np.concatenate([answers.values(part)[1][:count] for part in parts])
        texts = {i: labels.number(values[i], bound=bounds[i]).text for i in written}
        texts = {i: text.replace(" ", "\n") for i, text in texts.items()}
        _write(left, x, y, texts, 9 if is_small else 6)
    for each in right:
        _policy(parts, x, y, each)
    resize(axes, 5.5 * (1 + len(right)), 4.8)


def _policy(parts: list[Solution], x: Scale, y: Scale, axes: Axes) -> None:
    solution, model = parts[0], parts[0].model
    count = model.states.combinations
    choices = np.concatenate([_likeliest(part)[:count] for part in parts])
    marked = [(answers.marks(part) != 0).astype(int) for part in parts]
    others = np.concatenate(
        [reduce_segments(np.add, m, model.first_choice)[:count] for m in marked]
    )
    live = np.flatnonzero(choices >= 0)
    actions, shown = scales.of_actions(model, choices[live]), np.full(len(choices), np.nan)
    shown[live] = actions.places[actions.level]
    side, texts = max(len(x.names), len(y.names)), {}
    if actions.numbers is None and len(actions.names) <= len(ACTION_COLOURS):
        colours = ACTION_COLOURS[: len(actions.names)]
        _map(axes, x, y, shown, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5)
        keys = [Patch(color=colour, label=actions.name(i)) for i, colour in enumerate(colours)]
        is_partial = any(part.policy.undefined is not None for part in parts)
        blank = "terminal or no value" if is_partial else "terminal"
        keys += [Patch(color=BLANK, label=blank)] * (len(live) < len(choices))
        legend_beside(axes, handles=keys)
    else:
        actions.label(_heat_map(axes, x, y, shown).yaxis)
        if actions.numbers is not None and side <= MAX_WRITTEN_ACTIONS:
            texts = dict(zip(live.tolist(), map(actions.name, actions.level), strict=True))
    title = answers.policy_title(solution)
    title += "" if solution.policy.is_deterministic else ": likeliest action"
    if (others > 1).any() and side <= MAX_STARRED and answers.is_greedy(solution):
        texts |= {i: texts.get(i, "") + "*" for i in np.flatnonzero(others > 1).tolist()}
        title += " (* another action ties)"
    _write(axes, x, y, texts, min(10, 150 / side))
    axes.set_title(plain(title))


def _likeliest(solution: Solution) -> Array:
    """A choice for each state, and -1 for one that is terminal or has no value."""
    model, weights = solution.model, answers.probabilities(solution).astype(float)
    largest = reduce_segments(np.maximum, weights, model.first_choice)
    return first_in_segments(
        (weights == largest[model.state_of]) & (weights > 0), model.first_choice
    )


def _map(axes: Axes, x: Scale, y: Scale, numbers: Array, **look: object) -> Axes:
    cells = np.full((len(y.names), len(x.names)), np.nan)
    cells[y.level, x.level] = numbers
    axes.grid(False)
    axes.spines[:].set_visible(True)
    axes.set_facecolor(BLANK)
    image = axes.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **look)
    x.label(axes.xaxis, by_level=True)
    y.label(axes.yaxis, by_level=True)
    return image


def _heat_map(axes: Axes, x: Scale, y: Scale, numbers: Array, minimise: bool = False) -> Axes:
    """Colour the cells as those of a grid are coloured, and return the axes of the colour bar."""
    colormap = Colormap.over(numbers, minimise)
    colours = colormap.colours(np.linspace(colormap.low, colormap.high, 256))
    image = _map(axes, x, y, numbers, cmap=ListedColormap(colours))
    return axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1))).ax


def _write(axes: Axes, x: Scale, y: Scale, texts: dict[int, str], size: float) -> None:
    look = {"color": INK, "ha": "center", "va": "center_baseline", "in_layout": False}
    for item, text in texts.items():
        axes.text(x.level[item], y.level[item], text, size=size, **look)
