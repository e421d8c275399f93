"""The model's text, with its colours and its errors."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from uuid import uuid4

from nicegui import ui
from pygments.token import STANDARD_TYPES, Name, Punctuation, Text

from mdpdsl.play.drafts import MAX_BYTES, Draft
from mdpdsl.play.messages import Fault
from mdpdsl.report.highlighting import MdpLexer

MAX_COLOURED = 20_000
"""Characters. The rest of a longer text stays black, so that typing stays quick."""
SECONDS_TO_ANSWER = 5
DOWNLOAD = "() => editor.download()"
"""The browser does this alone, so it gives what is shown, and needs no server."""


class Editor:
    """Its other half is editor.js, which sends each new text with this editor's key."""

    def __init__(self, draft: Draft) -> None:
        self.text, self.key = draft.text, uuid4().hex
        colours = list(_colours(self.text))
        self._code = ui.codemirror(self.text, indent="  ", line_wrapping=True, decorations=colours)
        self._problems = ui.element().classes("problems").props("role=status")
        self._listed: object = None
        self._tell("attachEditor", draft)

    def rename(self, draft: Draft) -> None:
        self._tell("followDraft", draft)

    def replace(self, draft: Draft) -> None:
        """Show another version of the text, as an edit that can be undone.

        With a new key, what was typed meanwhile is known to belong to the old version.
        """
        self.key = uuid4().hex
        self._tell("followDraft", draft, draft.text)
        self.take(draft.text)

    def _tell(self, function: str, draft: Draft, text: str | None = None) -> None:
        settings = {
            "address": "text?" + urlencode({"key": self.key, "name": draft.name}, errors="replace"),
            "fileName": f"{Path(draft.name).stem}.mdp",
            "maxBytes": MAX_BYTES,
            "text": text,
        }
        call = f"{function}(getElement({self._code.id}), {json.dumps(settings)})"
        self._code.client.run_javascript(call)

    def take(self, text: str) -> None:
        self.text = text
        if not self._code.is_deleted:
            self._decorate([])

    async def fetch(self) -> bool:
        """Have the browser send what it shows. False if that did not arrive."""
        try:
            return bool(await ui.run_javascript("editor.send(true)", timeout=SECONDS_TO_ANSWER))
        except TimeoutError:
            return False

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
