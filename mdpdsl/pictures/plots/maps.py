"""Values and policy as maps over two variables, with a panel for each of the rest."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.pictures import overlays
from mdpdsl.pictures.scene import labels, scales, style
from mdpdsl.pictures.scene.colormap import INFINITE, Colormap, as_hex
from mdpdsl.pictures.scene.scales import Panels, Scale
from mdpdsl.pictures.scene.style import COLOURS, INK, NARROW, Axes, legend_beside, plain, resize
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.results import Solution

MAX_CELLS = 50_000_000
MAX_WRITTEN_VALUES, MAX_WRITTEN_ACTIONS = 9, 25
"""The longest side of a map whose cells hold their numbers."""
MAX_STARRED = 60
PANELS_ACROSS = 4
BLANK = as_hex(INFINITE)
ACTION_COLOURS = [COLOURS[5], COLOURS[4], COLOURS[2], COLOURS[3], COLOURS[0], COLOURS[1]]


class Maps(NamedTuple):
    """A map on the axes of each panel, where each item of the scales has a cell."""

    x: Scale
    y: Scale
    panels: Panels
    rooms: list[Axes]

    @property
    def side(self) -> int:
        return max(self.x.size, self.y.size)

    @property
    def top_right(self) -> Axes:
        return self.rooms[: _across()][-1]

    def paint(self, numbers: Doubles, **look: object) -> Any:
        """Colour each item by its number, and return the last panel's image."""
        x, y = self.x, self.y
        look |= {"origin": "upper" if y.falls else "lower", "interpolation": "nearest"}
        for axes, (_, items) in zip(self.rooms, self.panels, strict=True):
            cells = np.full((y.size, x.size), np.nan)
            cells[y.level[items], x.level[items]] = numbers[items]
            axes.grid(False)
            axes.spines[:].set_visible(True)
            axes.set_facecolor(BLANK)
            image = axes.imshow(cells, aspect="auto", **look)
            x.label(axes.xaxis, by_level=True)
            y.label(axes.yaxis, by_level=True)
        return image

    def heat(self, numbers: Doubles, minimise: bool = False) -> Axes:
        """Colour the cells as those of a grid are, and return the axes of the colour bar."""
        colormap, scale = Colormap.over(numbers, minimise), Normalize()
        colours = ListedColormap(colormap.colours(np.linspace(colormap.low, colormap.high, 256)))
        scale.autoscale(np.ma.masked_invalid(numbers))
        image = self.paint(numbers, cmap=colours, norm=scale)
        bar = self.top_right.inset_axes((1.03, 0, 0.04, 1))
        return bar.figure.colorbar(image, cax=bar).ax

    def label(self, title: str, texts: dict[int, str], size: float) -> None:
        """Name the panels, and write the texts in their items' cells."""
        look = {"color": INK, "ha": "center", "va": "center_baseline", "in_layout": False}
        for axes, (name, items) in zip(self.rooms, self.panels, strict=True):
            names = name.split(", ") if NARROW.get() else [name]
            lines = [title, *names] if axes is self.rooms[0] else names
            axes.set_title("\n".join(plain(line) for line in lines if line))
            for item in np.intersect1d(items, np.array(list(texts), int)).tolist():
                axes.text(self.x.level[item], self.y.level[item], texts[item], size=size, **look)


def fits(first: Scale, second: Scale) -> bool:
    return first.size * second.size <= MAX_CELLS


def draw(
    parts: list[Solution], states: Indices, x: Scale, y: Scale, groups: Panels, axes: Axes
) -> None:
    """The items of the scales are these states of each part in turn. Panels share their colours."""
    solution, model = parts[0], parts[0].model
    value_rooms, *policy_rooms = rooms(axes, len(groups), 1 + model.has_choices_to_make)
    maps, texts = Maps(x, y, groups, value_rooms), {}
    values = np.concatenate([overlays.heights(part)[states] for part in parts])
    maps.heat(values, model.minimise)
    is_small = maps.side <= MAX_WRITTEN_VALUES
    if maps.side <= MAX_WRITTEN_ACTIONS:
        bounds = np.concatenate([overlays.values(part).bounds[states] for part in parts])
        for item in np.flatnonzero(is_small | np.isinf(values)).tolist():
            texts[item] = labels.number(values[item], bound=bounds[item]).text.replace(" ", "\n")
    setting = ", ".join(overlays.setting(model, solution, stage=len(parts) == 1))
    maps.label(f"{overlays.quantity(solution)} ({setting})", texts, 10 if is_small else 9)
    for each in policy_rooms:
        policy(parts, states, maps._replace(rooms=each))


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
    height = (0.8 if panels > 1 else 0.95) * size[1] * kinds * down
    resize(axes, max(style.COLUMN, 0.85 * size[0] * across), height)
    places = [grid[k * down + p // across, p % across] for k in range(kinds) for p in range(panels)]
    axes.set_subplotspec(places[0])
    made = [axes, *(style.tidy(axes.figure.add_subplot(place)) for place in places[1:])]
    return [made[kind * panels : (kind + 1) * panels] for kind in range(kinds)]


def _across() -> int:
    return 2 if NARROW.get() else PANELS_ACROSS


def policy(parts: list[Solution], states: Indices, maps: Maps) -> None:
    solution, known, numbered = parts[0], dict[Action, int](), []
    for part in parts:  # Each step may number its actions in its own way.
        numbers = [known.setdefault(action, len(known)) for action in part.model.actions]
        numbered.append(np.array([*numbers, -1])[_likeliest(part)[states]])
    taken = np.concatenate(numbered)
    marked = [((overlays.marks(p) != 0).astype(int), p.model.first_choice) for p in parts]
    others = np.concatenate([reduce_segments(np.add, *each)[states] for each in marked])
    live = np.flatnonzero(taken >= 0)
    actions, shown = scales.of_actions(list(known), taken[live]), np.full(len(taken), np.nan)
    side, texts = maps.side, {}
    used, rank = np.unique(actions.level, return_inverse=True)
    if not len(live) or (actions.numbers is None and len(used) <= len(ACTION_COLOURS)):
        shown[live], colours = rank, ACTION_COLOURS[: max(1, len(used))]
        maps.paint(shown, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5)
        keys = [Patch(color=c, label=actions.name(i)) for i, c in zip(used, colours, strict=False)]
        is_partial = any(part.policy.undefined is not None for part in parts)
        blank = "terminal or no value" if is_partial else "terminal"
        blanks = [blank] if len(live) < len(taken) else []
        if len(taken) < len(maps.panels) * maps.x.size * maps.y.size:
            blanks.append("no state")
        if blanks:
            keys.append(Patch(color=BLANK, label=" or ".join(blanks)))
        legend_beside(maps.top_right, handles=keys)
    else:
        shown[live] = actions.places[actions.level]
        actions.label(maps.heat(shown).yaxis)
        if actions.numbers is not None and side <= MAX_WRITTEN_ACTIONS:
            texts = dict(zip(live.tolist(), map(actions.name, actions.level), strict=True))
    title = overlays.policy_title(solution)
    title += "" if solution.policy.is_deterministic else ": likeliest action"
    if (others > 1).any() and side <= MAX_STARRED and overlays.is_greedy(solution):
        texts |= {i: texts.get(i, "") + "*" for i in np.flatnonzero(others > 1).tolist()}
        title += " (* another action ties)"
    maps.label(title, texts, min(10, (230 if len(maps.rooms) == 1 else 170) / side))


def _likeliest(solution: Solution) -> Indices:
    """An action for each state, and -1 for one that is terminal or has no value."""
    model, weights = solution.model, overlays.probabilities(solution.policy).astype(float)
    largest = reduce_segments(np.maximum, weights, model.first_choice)
    return overlays.first_actions(model, (weights == largest[model.state_of]) & (weights > 0))
