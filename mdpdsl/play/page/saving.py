"""The menu of models, the Save button, and the choice to make when the file changes on disk."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from nicegui import ui

from mdpdsl.play.drafts import Drafts, WouldOverwrite
from mdpdsl.play.page.editor import DOWNLOAD
from mdpdsl.runtime.errors import MdpError

SHORTCUT = """document.addEventListener("keydown", (key) => {
  if ((key.ctrlKey || key.metaKey) && key.key === "s") { key.preventDefault(); emitEvent("save"); }
})"""

SELECT_THE_NAME = """({target}) => {
  if (!target.wasFocused) target.setSelectionRange(0, target.value.replace(/\\.mdp$/i, "").length);
  target.wasFocused = true;
}"""
"""All but its ending, so that typing replaces it."""


class Files:
    """`on_change` is called when another text has become the current one, with True if that is
    the same text under the name it was saved as.

    `fetch` brings the current draft up to date with the editor, and says whether it could.
    """

    def __init__(
        self, drafts: Drafts, on_change: Callable[..., None], fetch: Callable[[], Awaitable[bool]]
    ) -> None:
        self._drafts, self._on_change, self._fetch = drafts, on_change, fetch
        self._menu = ui.select(self._names(), value=drafts.current.name, on_change=self._chosen)
        self._menu.props("dense outlined options-dense aria-label=Model").classes("models")
        ui.button("Save", icon="save", on_click=self._save).props("unelevated no-caps")
        ui.button("Save as", on_click=self._ask_name).props("flat no-caps dense")
        ui.button("New", on_click=self._new).props("flat no-caps dense")
        self._state = ui.label().classes("saved")
        ui.on("save", self._save)
        ui.add_head_html(f"<script>{SHORTCUT}</script>")
        with ui.dialog() as self._dialog, ui.card().classes("save-as"):
            ui.label(f"Save in {drafts.folder}")
            self._name = ui.input("File name", on_change=lambda: self._object(None))
            self._name.props("outlined autofocus").on("keydown.enter", lambda: self._write())
            self._name.on("focus", js_handler=SELECT_THE_NAME)
            self._objection = ui.label().classes("message").props("role=alert")
            with ui.row():
                ui.button("Save file", on_click=lambda: self._write()).props("unelevated no-caps")
                self._replace = ui.button("Replace it", on_click=lambda: self._write(True))
                self._replace.props("unelevated no-caps color=negative")
                ui.button("Cancel", on_click=self._dialog.close).props("flat no-caps")

    def add_banners(self) -> None:
        with ui.element().classes("banner cut-off").props("role=alert"):
            ui.label("The server has stopped, or does not answer. Nothing can be saved now.")
            ui.button("Download the text").props("flat no-caps").on("click", js_handler=DOWNLOAD)
        self._problem = ui.label().classes("banner unreadable").props("role=alert")
        with ui.element().classes("banner changed").props("role=alert") as self._banner:
            ui.label("The file has changed on disk. The text you do not choose stays in the menu.")
            ui.button("Keep mine", on_click=lambda: self._settle(True)).props("flat no-caps")
            ui.button("Load the file", on_click=lambda: self._settle(False)).props("flat no-caps")

    def refresh(self) -> None:
        draft = self._drafts.current
        if (self._menu.options, self._menu.value) != (self._names(), draft.name):
            self._menu.set_options(self._names(), value=draft.name)
        self._state.text = "Not saved" if draft.is_unsaved else ""
        self._problem.text, self._problem.visible = draft.problem, bool(draft.problem)
        self._banner.visible = draft.on_disk is not None

    def _names(self) -> dict[str, str]:
        unsaved = {name for name, each in self._drafts.all.items() if each.is_unsaved}
        return {name: name + " •" * (name in unsaved) for name in self._drafts.menu()}

    def _chosen(self) -> None:
        self._drafts.choose(self._menu.value)
        self._on_change()

    def _new(self) -> None:
        self._drafts.new()
        self._on_change()

    def _settle(self, keep_typed: bool) -> None:
        self._drafts.settle(keep_typed)
        self._on_change()

    def _ask_name(self) -> None:
        draft = self._drafts.current
        self._name.value = draft.name if draft.is_file else f"{Path(draft.name).stem}.mdp"
        self._object(None)
        self._dialog.open()

    async def _save(self) -> None:
        if self._dialog.value:
            await self._write()
        elif self._drafts.current.is_file:
            self._name.value = self._drafts.current.name
            await self._write()
        else:
            self._ask_name()

    async def _write(self, overwrite: bool = False) -> None:
        try:
            if not await self._fetch():
                raise MdpError("Nothing was saved: the text did not reach the server. Try again.")
            self._drafts.save((self._name.value or "").strip(), overwrite)
        except MdpError as error:
            self._object(error)
            self._dialog.open()
        else:
            self._dialog.close()
            ui.notify(f"Saved {self._drafts.current.name}", timeout=1500)
            self._on_change(True)

    def _object(self, error: MdpError | None) -> None:
        self._objection.text = error.message if error else ""
        self._replace.visible = isinstance(error, WouldOverwrite)
