"""Values and policy as maps over two variables, with a panel for each of the rest."""

import numpy as np
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.model.transitions import first_in_segments, reduce_segments
from mdpdsl.pictures import overlays
from mdpdsl.pictures.plots import scales
from mdpdsl.pictures.plots.scales import Panels, Scale
from mdpdsl.pictures.scene import labels, style
from mdpdsl.pictures.scene.colormap import INFINITE, Colormap, as_hex
from mdpdsl.pictures.scene.style import (
    COLOURS,
    COLUMN,
    INK,
    NARROW,
    Axes,
    legend_beside,
    plain,
    resize,
    tidy,
)
from mdpdsl.report.wording import has_choices
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.results import Solution

MAX_CELLS = 50_000_000
MAX_WRITTEN_VALUES, MAX_WRITTEN_ACTIONS = 9, 25
"""The longest side of a map whose cells hold their numbers."""
MAX_STARRED = 60
PANELS_ACROSS = 4
BLANK = as_hex(INFINITE)
ACTION_COLOURS = [COLOURS[5], COLOURS[4], COLOURS[2], COLOURS[3], COLOURS[0], COLOURS[1]]


def fits(first: Scale, second: Scale) -> bool:
    return len(first.names) * len(second.names) <= MAX_CELLS


def draw(
    parts: list[Solution], states: Indices, x: Scale, y: Scale, groups: Panels, axes: Axes
) -> None:
    """The items of the scales are these states of each part in turn. Panels share their colours."""
    solution = parts[0]
    setting = ", ".join(overlays.setting(solution.model, solution, stage=len(parts) == 1))
    value_rooms, *policy_rooms = rooms(axes, len(groups), 1 + has_choices(solution.model))
    values = np.concatenate([overlays.heights(part)[states] for part in parts])
    _heat_maps(value_rooms, groups, x, y, values, solution.model.minimise)
    _name(value_rooms, groups, f"{overlays.quantity(solution)} ({setting})")
    side = max(len(x.names), len(y.names))
    is_small = side <= MAX_WRITTEN_VALUES
    if side <= MAX_WRITTEN_ACTIONS:
        written = range(len(values)) if is_small else np.flatnonzero(np.isinf(values)).tolist()
        bounds = np.concatenate([overlays.values(part).bounds[states] for part in parts])
        texts = {i: labels.number(values[i], bound=bounds[i]).text for i in written}
        texts = {i: text.replace(" ", "\n") for i, text in texts.items()}
        _write(value_rooms, groups, x, y, texts, 10 if is_small else 9)
    for each in policy_rooms:
        policy(parts, states, x, y, groups, each)


def rooms(
    axes: Axes, panels: int, kinds: int, size: tuple[float, float] = (5.5, 4.8)
) -> list[list[Axes]]:
    """For each kind of plot, the axes of each panel. The kinds of a lone panel are side by side."""
    room, across = axes.get_subplotspec(), min(panels, _across())
    if panels == 1 and not NARROW.get():
        made = style.panels(axes, kinds)
        resize(axes, size[0] * len(made), size[1])
        return [[each] for each in made]
    if room is None:
        raise MdpError("axes that were placed by hand cannot be split into panels")
    down = -(-panels // across)
    grid = room.subgridspec(kinds * down, across)
    resize(
        axes,
        max(COLUMN, 0.85 * size[0] * across),
        (0.8 if panels > 1 else 0.95) * size[1] * kinds * down,
    )
    places = [grid[k * down + p // across, p % across] for k in range(kinds) for p in range(panels)]
    axes.set_subplotspec(places[0])
    made = [axes, *(tidy(axes.figure.add_subplot(place)) for place in places[1:])]
    return [made[kind * panels : (kind + 1) * panels] for kind in range(kinds)]


def _across() -> int:
    return 2 if NARROW.get() else PANELS_ACROSS


def _name(rooms: list[Axes], groups: Panels, title: str) -> None:
    for room, (name, _) in zip(rooms, groups, strict=True):
        names = name.split(", ") if NARROW.get() else [name]
        lines = [title, *names] if room is rooms[0] else names
        room.set_title("\n".join(plain(line) for line in lines if line))


def policy(
    parts: list[Solution], states: Indices, x: Scale, y: Scale, groups: Panels, rooms: list[Axes]
) -> None:
    solution, known, numbered = parts[0], dict[Action, int](), []
    for part in parts:  # Each step may number its actions in its own way.
        numbers = [known.setdefault(action, len(known)) for action in part.model.actions]
        numbered.append(np.array([*numbers, -1])[_likeliest(part)[states]])
    taken = np.concatenate(numbered)
    marked = [((overlays.marks(p) != 0).astype(int), p.model.first_choice) for p in parts]
    others = np.concatenate([reduce_segments(np.add, *each)[states] for each in marked])
    live = np.flatnonzero(taken >= 0)
    actions, shown = scales.of_actions(list(known), taken[live]), np.full(len(taken), np.nan)
    side, texts = max(len(x.names), len(y.names)), {}
    used, rank = np.unique(actions.level, return_inverse=True)
    if not len(live) or (actions.numbers is None and len(used) <= len(ACTION_COLOURS)):
        shown[live], colours = rank, ACTION_COLOURS[: max(1, len(used))]
        look = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5}
        _maps(rooms, groups, x, y, shown, **look)
        keys = [Patch(color=c, label=actions.name(i)) for i, c in zip(used, colours, strict=False)]
        is_partial = any(part.policy.undefined is not None for part in parts)
        blank = "terminal or no value" if is_partial else "terminal"
        blanks = [blank] if len(live) < len(taken) else []
        if len(taken) < len(groups) * len(x.names) * len(y.names):
            blanks.append("no state")
        if blanks:
            keys.append(Patch(color=BLANK, label=" or ".join(blanks)))
        legend_beside(rooms[: _across()][-1], handles=keys)
    else:
        shown[live] = actions.places[actions.level]
        actions.label(_heat_maps(rooms, groups, x, y, shown).yaxis)
        if actions.numbers is not None and side <= MAX_WRITTEN_ACTIONS:
            texts = dict(zip(live.tolist(), map(actions.name, actions.level), strict=True))
    title = overlays.policy_title(solution)
    title += "" if solution.policy.is_deterministic else ": likeliest action"
    if (others > 1).any() and side <= MAX_STARRED and overlays.is_greedy(solution):
        texts |= {i: texts.get(i, "") + "*" for i in np.flatnonzero(others > 1).tolist()}
        title += " (* another action ties)"
    _write(rooms, groups, x, y, texts, min(10, (230 if len(rooms) == 1 else 170) / side))
    _name(rooms, groups, title)


def _likeliest(solution: Solution) -> Indices:
    """An action for each state, and -1 for one that is terminal or has no value."""
    model, weights = solution.model, overlays.probabilities(solution).astype(float)
    largest = reduce_segments(np.maximum, weights, model.first_choice)
    is_likeliest = (weights == largest[model.state_of]) & (weights > 0)
    return np.append(model.action_of, -1)[first_in_segments(is_likeliest, model.first_choice)]


def _maps(
    rooms: list[Axes], groups: Panels, x: Scale, y: Scale, numbers: Doubles, **look: object
) -> Axes:
    for axes, (_, items) in zip(rooms, groups, strict=True):
        cells = np.full((len(y.names), len(x.names)), np.nan)
        cells[y.level[items], x.level[items]] = numbers[items]
        axes.grid(False)
        axes.spines[:].set_visible(True)
        axes.set_facecolor(BLANK)
        origin = "upper" if y.falls else "lower"
        image = axes.imshow(cells, origin=origin, aspect="auto", interpolation="nearest", **look)
        x.label(axes.xaxis, by_level=True)
        y.label(axes.yaxis, by_level=True)
    return image


def _heat_maps(
    rooms: list[Axes], groups: Panels, x: Scale, y: Scale, numbers: Doubles, minimise: bool = False
) -> Axes:
    """Colour the cells as those of a grid are coloured, and return the axes of the colour bar."""
    colormap, last = Colormap.over(numbers, minimise), rooms[: _across()][-1]
    colours = ListedColormap(colormap.colours(np.linspace(colormap.low, colormap.high, 256)))
    scale = Normalize()
    scale.autoscale(np.ma.masked_invalid(numbers))
    image = _maps(rooms, groups, x, y, numbers, cmap=colours, norm=scale)
    return last.figure.colorbar(image, cax=last.inset_axes((1.03, 0, 0.04, 1))).ax


def _write(
    rooms: list[Axes], groups: Panels, x: Scale, y: Scale, texts: dict[int, str], size: float
) -> None:
    look = {"color": INK, "ha": "center", "va": "center_baseline", "in_layout": False}
    for axes, (_, items) in zip(rooms, groups, strict=True):
        for item in np.intersect1d(items, np.array(list(texts), int)).tolist():
            axes.text(x.level[item], y.level[item], texts[item], size=size, **look)
