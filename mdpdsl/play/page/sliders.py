"""A slider for each number of the model, marked where the best policy changes."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from nicegui import ui

from mdpdsl.play.messages import Breakpoint, Parameter

LONGEST_EXACT = 9


class Scale(NamedTuple):
    low: float
    high: float
    step: float

    def __str__(self) -> str:
        return f"{self.low:.12g}..{self.high:.12g}"

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high and (self.step != 1 or value.is_integer())


def scale_for(parameter: Parameter, is_fine: bool = False) -> Scale:
    """From 0 to about twice the value. What could be a probability gets 0..1."""
    value = parameter.value
    if value is None or parameter.is_discount:
        return Scale(0, 1, 0.01)
    size = abs(value) or 1
    if value.is_integer() and not (parameter.is_rate or is_fine):
        reach, step = max(2 * size, 10.0), 1.0
    else:
        unit = 10.0 ** floor(log10(2 * size))
        reach = 1 if 0.01 <= size < 1 or not value else ceil(2 * size / unit) * unit
        step = 10.0 ** floor(log10(reach) - 1.5)
    return Scale(-reach, 0, step) if value < 0 else Scale(0, reach, step)


class Slider:
    """`on_set` gets the parameter and its new value, or None for the one in the text."""

    def __init__(
        self, parameter: Parameter, on_set: Callable[[Parameter, str | None], None]
    ) -> None:
        self.parameter, self._on_set, self.scale = parameter, on_set, scale_for(parameter)
        self.marked_for: object = None
        """The question that the breakpoints were found for."""
        self._is_following, self._is_fine, self._dragged_to = False, False, ""
        with ui.element().classes("slider") as self._row:
            ui.label(parameter.name).classes("name")
            with ui.element().classes("track"):
                self._slider = ui.slider(min=0, max=1, on_change=self._dragged)
                self._ticks = ui.element().classes("ticks")
            self._box = ui.input().props("dense outlined").on("change", self._typed)
            self._reset = ui.button(icon="undo", color=None, on_click=lambda: self._set(None))
            self._marks = ui.element().classes("breakpoints")
        self._reset.props("flat round dense")
        self._row.props["data-name"] = self._slider.props["aria-label"] = parameter.name
        self._box.props["aria-label"] = f"Value of {parameter.name}"
        back = f"Put {parameter.name} back to its value in the text"
        self._reset.props["aria-label"] = self._reset.props["title"] = back

    def follow(self, parameter: Parameter, setting: str | None) -> None:
        """Show the value that the model was compiled with."""
        self.parameter, value = parameter, parameter.value
        self._row.classes(**{"remove" if setting is None else "add": "moved"})
        if setting == self._dragged_to:
            return
        # What has once been a fraction is no count, whatever is typed later.
        self._is_fine |= value is not None and not value.is_integer()
        if setting is None or (value is not None and not self.scale.holds(value)):
            self.scale = scale_for(parameter, self._is_fine)
        self._is_following, self._dragged_to = True, ""
        self._slider.props.update(min=self.scale.low, max=self.scale.high, step=self.scale.step)
        self._slider.value = self.scale.low if value is None else value
        self._box.value = parameter.written
        self._is_following = False

    @property
    def range(self) -> str:
        """Over which a formula is found. The discount has its own."""
        return "" if self.parameter.is_discount else str(self.scale)

    def mark(self, breakpoints: Sequence[Breakpoint]) -> None:
        """A tick on the track, and under it a button, so that close ones can each be reached."""
        low, high, _ = self.scale
        digits = 3
        while digits < 17 and len({f"{x:.{digits}g}" for x, _ in breakpoints}) < len(breakpoints):
            digits += 1
        with self._ticks.clear():
            for value, _ in breakpoints:
                ui.element().style(f"left: {(value - low) / (high - low):.2%}")
        with self._marks.clear():
            for value, fraction in breakpoints:
                exact = fraction or f"{value:.15g}"
                is_short = 0 < len(fraction) <= LONGEST_EXACT
                with ui.element("button").on("click", lambda _, x=exact: self._set(x)) as button:
                    ui.label((fraction if is_short else f"≈ {value:.{digits}g}").replace("-", "−"))
                place = f"= {fraction}" if is_short else f"≈ {value:.{max(digits, 9)}g}"
                says = f"The best policy changes at {self.parameter.name} {place}"
                button.props["title"] = button.props["aria-label"] = says

    def _dragged(self) -> None:
        if not self._is_following:
            self._box.value = self._dragged_to = f"{self._slider.value:.12g}"
            self._set(self._dragged_to)

    def _typed(self) -> None:
        self._set((self._box.value or "").strip("≈ ") or None)

    def _set(self, value: str | None) -> None:
        self._row.classes(**{"remove" if value is None else "add": "moved"})
        self._on_set(self.parameter, value)
