"""The tabs on the right. Each has a few controls over its results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from nicegui import ui

from mdpdsl.play.messages import SWEEPS, Asked, Compiled, Failed, Shown, View
from mdpdsl.play.page.results import Results
from mdpdsl.play.page.sliders import Slider

LEARNERS = {
    "q-learning": "Q-learning",
    "double-q": "Double Q-learning",
    "sarsa": "Sarsa",
    "expected-sarsa": "Expected Sarsa",
    "monte-carlo": "Monte Carlo",
    "dyna-q": "Dyna-Q",
    "reinforce": "REINFORCE",
}
LENGTHS = {"episodes": "500", "steps": "20000", "pulls": "1000"}


class Tab:
    name: str
    title: str

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._tell, self._is_quiet = on_change, False
        self.shown: Asked | None = None
        """What the tab's content answers."""
        self.refused: Asked | None = None
        with ui.tab_panel(self.name).classes(self.name):
            self._room = ui.element().classes("controls")
            self._refusal = ui.label().classes("refusal")
            self.results = Results(self.title)
        self.reset()

    def view(self) -> View:
        raise NotImplementedError

    def _controls(self) -> None:
        raise NotImplementedError

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        """Offer only the choices that this model has a use for."""

    def reset(self) -> None:
        """Another model starts with the first choices."""
        with self._room.clear():
            self._controls()
        self.clear()

    def _on_change(self) -> None:
        if not self._is_quiet:
            self._tell()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """A control that is set here asks for nothing."""
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False

    def _choices(self, choices: dict[str, str]) -> ui.toggle:
        toggle = ui.toggle(choices, value=next(iter(choices)), on_change=self._on_change)
        return toggle.props("no-caps unelevated")

    def _box(self, name: str, value: str = "") -> ui.input:
        box = ui.input(value=value, on_change=self._on_change)
        box.props.update({"prefix": name, "aria-label": name})
        return box.props("dense outlined debounce=400")

    def show(self, asked: Asked | None, shown: Shown) -> None:
        self.shown, self.refused, self._refusal.text = asked, None, ""
        self.results.show(shown)

    def clear(self) -> None:
        self.show(None, Shown([]))

    def refuse(self, asked: Asked, failed: Failed) -> None:
        self.clear()
        self.refused = asked
        message, detail, *_ = failed.faults[0]
        self._refusal.text = f"This tab has nothing to show: {message}\n{detail}".strip()


class Answer(Tab):
    name, title = "answer", "Answer"

    def _controls(self) -> None:
        self._form = self._choices({"table": "Table", "rules": "Rules", "graph": "Graph"})

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        self._form.visible = compiled.unit != "pulls"

    def view(self) -> View:
        return View(self.name, self._form.value)


class FirstThatWorks(Tab):
    """Until the user picks a choice, the worker takes the first that works, and says which."""

    _menu: ui.select | ui.toggle
    _picked = ""

    def reset(self) -> None:
        self._picked = ""
        super().reset()

    def _pick(self) -> None:
        if not self._is_quiet:
            self._picked = self._menu.value
            self._on_change()

    def show(self, asked: Asked | None, shown: Shown) -> None:
        super().show(asked, shown)
        if asked and not self._picked:
            with self._quietly():
                self._menu.value = shown.choice if shown.choice in self._menu.options else None


class Formula(FirstThatWorks):
    name, title = "formula", "Formula"

    def _controls(self) -> None:
        self._sliders: Mapping[str, Slider] = {}
        self._label = ui.label("As a function of")
        self._menu = ui.select([], on_change=self._pick).props("dense outlined")
        self._menu.props["aria-label"] = "The symbol"
        self._whole = ui.checkbox("Long formulas too", on_change=self._on_change)

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        self._sliders, self._picked = sliders, self._picked if self._picked in sliders else ""
        self._label.visible = self._menu.visible = bool(sliders)
        if list(sliders) != self._menu.options:
            with self._quietly():
                self._menu.set_options(list(sliders), value=self._picked or None)

    def view(self) -> View:
        names = [self._picked] if self._picked else self._sliders
        ranges = tuple((name, self._sliders[name].range) for name in names)
        return View(self.name, "whole" if self._whole.value else "", settings=ranges)


class Worked(FirstThatWorks):
    name, title = "worked", "Worked solution"

    def _controls(self) -> None:
        forms = {
            "full": "In full",
            "brief": "In brief",
            "lp": "Linear program",
            "state": "One state",
        }
        self._menu = ui.toggle(forms, on_change=self._pick).props("no-caps unelevated")
        self._state = self._box("state").classes("state")
        self._state.bind_visibility_from(self._menu, "value", value="state")

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        self._state.props["placeholder"] = compiled.first_state

    def view(self) -> View:
        typed = (self._state.value or "").strip()
        state = typed or self._state.props.get("placeholder", "")
        choice = self._picked or ("state" if typed else "")
        return View(self.name, choice, settings=(("state", state),))


class Steps(Tab):
    name, title = "steps", "Step by step"

    def _controls(self) -> None:
        self._method = self._choices({"vi": "Value iteration", "pi": "Policy iteration"})
        back = ui.button(icon="chevron_left", on_click=lambda: self._move(-1))
        self._step = ui.slider(min=0, max=SWEEPS, value=0, on_change=self._on_change)
        forth = ui.button(icon="chevron_right", on_click=lambda: self._move(1))
        self._count = ui.label().classes("count")
        self._method.on_value_change(lambda: self._step.set_value(0))
        self._step.props("aria-label=Step")
        back.props('outline dense aria-label="Previous step"')
        forth.props('outline dense aria-label="Next step"')

    def _move(self, by: int) -> None:
        self._step.value = min(max((self._step.value or 0) + by, 0), self._step.props["max"])

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        # A horizon has one method, backward induction.
        self._method.visible = not compiled.has_horizon

    def view(self) -> View:
        method = self._method.value if self._method.visible else "vi"
        return View(self.name, method, int(self._step.value or 0))

    def show(self, asked: Asked | None, shown: Shown) -> None:
        super().show(asked, shown)
        self._count.text = ""
        if asked:
            self._count.text = f"Step {min(asked[1].number, shown.last_step)} of {shown.last_step}"
            self._step.props["max"] = shown.last_step
            self._move(0)


class Learning(Tab):
    """α and ε stay constant unless the user says otherwise, as in the textbook's comparisons."""

    name, title = "learning", "Learning"

    def _controls(self) -> None:
        self._seed, self._unit = 1, ""
        self._learners = ui.select(
            LEARNERS, multiple=True, value=["q-learning", "sarsa"], on_change=self._chosen
        )
        self._learners.props('dense outlined options-dense aria-label="The learners"')
        ui.button("Run again", icon="casino", on_click=self._reseed).props("outline no-caps")
        with ui.row():
            self._alpha, self._epsilon = self._box("α", "0.1"), self._box("ε", "0.1")
            self._length = self._box("length").classes("length")

    def _chosen(self) -> None:
        self._learners.visible = self._alpha.visible = self._unit != "pulls"
        self._epsilon.visible = self._alpha.visible and self._learners.value != ["reinforce"]
        self._on_change()

    def _reseed(self) -> None:
        self._seed += 1
        self._on_change()

    def adapt(self, compiled: Compiled, sliders: Mapping[str, Slider]) -> None:
        if compiled.unit != self._unit:
            with self._quietly():
                self._unit = self._length.props["prefix"] = compiled.unit
                self._length.value = LENGTHS[compiled.unit]
                self._chosen()

    def view(self) -> View:
        boxes = {"alpha": self._alpha, "epsilon": self._epsilon, self._unit: self._length}
        typed = ((name, (box.value or "").strip()) for name, box in boxes.items() if box.visible)
        settings = tuple((name, text) for name, text in typed if text)
        return View(self.name, " ".join(self._learners.value), self._seed, settings)
