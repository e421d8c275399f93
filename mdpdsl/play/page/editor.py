"""The model's text, with its colours and its errors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nicegui import ui
from pygments.token import STANDARD_TYPES, Name, Punctuation, Text

from mdpdsl.play.messages import Fault
from mdpdsl.report.highlighting import MdpLexer

MAX_COLOURED = 20_000
"""Characters. The rest of a longer text stays black, so that typing stays quick."""
SET_UP = """(view) => {
  view.contentDOM.setAttribute("aria-label", "The text of the model");
  const showCursor = () => view.hasFocus && view.dispatch({scrollIntoView: true});
  new ResizeObserver(showCursor).observe(view.dom);
}"""
"""Name the editor for screen readers, and keep the cursor in sight when errors take up room."""


class Editor:
    def __init__(self, text: str, on_edit: Callable[[str], None]) -> None:
        self._on_edit = on_edit
        self._code = ui.codemirror(text, on_change=self._edited, indent="  ", line_wrapping=True)
        self._problems = ui.element().classes("problems").props("role=status")
        self._listed: object = None
        self._code.decorations = list(_colours(text))
        ui.run_javascript(f"getElement({self._code.id}).editorPromise.then({SET_UP})")

    @property
    def text(self) -> str:
        return str(self._code.value)

    def report(self, faults: Sequence[Fault], warnings: Sequence[str] = ()) -> None:
        """Mark the faults in the text, and list them under it."""
        self._decorate([mark for each in faults if each.line for mark in _marks(each, self.text)])
        if self._listed == (faults, warnings):
            return
        self._listed = (faults, warnings)
        with self._problems.clear():
            for fault in faults:
                with ui.element().classes("fault"):
                    if line := fault.line:
                        ui.button(f"Line {line}", color=None).props("flat dense no-caps").on_click(
                            lambda _, line=line: self._code.reveal_line(line)
                        )
                    with ui.element():
                        ui.label(fault.message).classes("message")
                        ui.label(fault.detail).classes("detail")
            for warning in warnings:
                ui.label(f"Warning: {warning}").classes("warning")

    def _edited(self) -> None:
        self._decorate([])
        self._on_edit(self.text)

    def _decorate(self, marks: list[dict[str, Any]]) -> None:
        # Setting `decorations` would send the text too, and undo the keys that are on their way.
        self._code.run_method("setDecorations", [*_colours(self.text), *marks])


def _colours(text: str) -> Iterator[dict[str, Any]]:
    for start, kind, word in MdpLexer().get_tokens_unprocessed(text[:MAX_COLOURED]):
        if word and kind is not Name and kind not in Text and kind not in Punctuation:
            look = f"token-{STANDARD_TYPES[kind]}"
            yield {"kind": "mark", "from": start, "to": start + len(word), "class": look}


def _marks(fault: Fault, text: str) -> Iterator[dict[str, Any]]:
    yield {"kind": "line", "line": text.count("\n", 0, fault.start) + 1, "class": "faulty-line"}
    if text[fault.start : fault.end].strip():
        place = {"from": fault.start, "to": fault.end}
        yield {"kind": "mark", **place, "class": "faulty", "attributes": {"title": fault.message}}
    else:
        yield {"kind": "widget", "position": fault.start, "text": "‸", "class": "faulty", "side": 1}
