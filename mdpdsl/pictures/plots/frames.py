"""A trace on a grid or a map: a frame for each step, as panels or as pages."""

from functools import partial

import numpy as np

from mdpdsl.analysis.trace import Trace
from mdpdsl.analysis.traced_sweep import sweep
from mdpdsl.model.model import Model
from mdpdsl.pictures import overlays
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.diagrams.grids import Board, HeatMap, Ticks
from mdpdsl.pictures.overlays import Overlay
from mdpdsl.pictures.scene import canvas, scales
from mdpdsl.pictures.scene.images import Drawing
from mdpdsl.pictures.scene.style import Axes
from mdpdsl.report.document import Options, with_digits
from mdpdsl.report.selection import is_chosen
from mdpdsl.report.views.trace import chosen_steps, method_name, shows_actions
from mdpdsl.runtime.errors import MdpError

MAX_FRAMES, MAX_PAGES = 12, 60
MAX_CELLS = 6000
"""Of all the frames together, where each cell is drawn by itself. There are two at the least."""
MAX_MAPS = 4


def board_for(model: Model, options: Options) -> Board | None:
    """The grid, or else a map over the two variables with most values, if either can be read."""
    chosen = is_chosen(model, options.where)
    if model.source.grid:
        return grids.board_of(model, chosen) if grids.fits(model, chosen) else None
    states = np.flatnonzero(chosen[: model.states.combinations])
    varying = scales.varying(model.states, states)
    if len(varying) < 2:
        return None
    y, x = scales.longest_two(varying)
    rest = {scale.title for scale in varying} - {x.title, y.title}
    others = [scales.as_declared(v, states) for v in model.states.variables if v.name in rest]
    panels = grids.panels_by(others, states, MAX_MAPS)
    if not panels or max(x.size, y.size) > grids.MAX_DRAWN:
        return None
    places = np.zeros((model.states.combinations, 2), int)
    places[states] = np.column_stack([y.size - 1 - y.level, x.level])
    return Board(model, places, Ticks(y.title, y.names[::-1]), Ticks(x.title, x.names), panels)


def some_steps(last: int, most: int) -> list[int]:
    """Values move most at first, so the steps that are shown grow further and further apart."""
    steps = list(range(min(last + 1, most) - 1))
    for index in range(len(steps) // 2 + 1, len(steps)):
        even = steps[index - 1] * (last / steps[index - 1]) ** (1 / (len(steps) - index + 1))
        steps[index] = max(steps[index - 1] + 1, round(even))
    return [*steps, last]


def draw(result: Trace, board: Board, axes: Axes, options: Options) -> None:
    heat_map, phrases = _heat_map(result, board, MAX_FRAMES, options)
    canvas.paint(heat_map.scene(phrases), axes)


def pages(result: Trace, options: Options) -> list[Drawing]:
    """A page for each step, or none if the model has no board."""
    if not (board := board_for(result.model, options)):
        return []
    heat_map, phrases = _heat_map(result, board, MAX_PAGES, options)
    with with_digits(options.digits):
        return [partial(canvas.paint, scene) for scene in heat_map.pages(phrases)]


def _heat_map(
    result: Trace, board: Board, most: int, options: Options
) -> tuple[HeatMap, list[str]]:
    model, count = result.model, len(result.rounds)
    chosen = chosen_steps(result, options) if len(options.frames) else []
    height, width = len(board.rows.names), len(board.columns.names)
    if max(height, width) <= grids.MAX_DRAWN:
        most = min(most, max(2, MAX_CELLS // (height * width * len(board.panels))))
    if len(chosen) > most:
        raise MdpError(f"there is room for {most} frames, and {len(chosen):,} are asked for")
    steps = list(chosen) or some_steps(count - 1, most)
    per_frame = [_overlay(result, step) for step in steps]
    phrases = [method_name(result).lower(), *overlays.setting(model, None, stage=False)]
    if result.in_place:
        phrases.append("in place")
    if model.criterion.has_horizon:
        phrases.append("k: steps left")
    if result.rounds[0].bias is not None:
        phrases.append("bias")
    if _shows_greedy(result):
        phrases.append("actions: greedy for each k")
    if (shows_actions(result) or _shows_greedy(result)) and not model.source.grid:
        phrases.append("lines part the actions, and * marks a tie")
    if count > len(steps):
        phrases.append(f"{len(steps)} of {count:,} steps")
    return HeatMap(board, per_frame), phrases


def _shows_greedy(result: Trace) -> bool:
    """As in Sutton & Barto's figure 4.1, evaluation shows what an improvement would choose."""
    model, last = result.model, result.rounds[-1].values
    is_plain = not model.criterion.has_horizon and bool((last == last).all())
    return result.method == "evaluation" and model.has_choices_to_make and is_plain


def _overlay(result: Trace, step: int) -> Overlay:
    each = result.rounds[step]
    title = f"policy {step}" if result.method == "pi" else f"k = {step}"
    marks = each.taken if shows_actions(result) else None
    if _shows_greedy(result):
        marks = sweep(result.model, None, each, False, None).taken
    numbers = each.bias or each.bounded
    return Overlay(numbers, marks, title=title, model=result.model_at(step))
