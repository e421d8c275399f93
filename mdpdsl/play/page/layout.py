"""The whole page: an edit becomes a question, and what the workers say fills the tabs."""

from functools import partial
from pathlib import Path

from fastapi import Request
from nicegui import ui

from mdpdsl.play.drafts import Drafts
from mdpdsl.play.messages import (
    Asked,
    Breakpoint,
    Compiled,
    Failed,
    Fault,
    Parameter,
    Question,
    Setting,
    Shown,
    View,
)
from mdpdsl.play.page import data_files, tabs
from mdpdsl.play.page.editor import DOWNLOAD, Editor
from mdpdsl.play.page.saving import Files
from mdpdsl.play.page.sliders import Slider
from mdpdsl.play.worker import Worker

TABS = (tabs.Answer, tabs.Formula, tabs.Worked, tabs.Steps, tabs.Learning)
PICTURES = {"svg": "Picture (SVG)", "png": "Picture (PNG)", "pdf": "Picture (PDF)"}
DOWNLOADS = PICTURES | {"csv": "Table (CSV)", "tex": "LaTeX of this tab"}
SLOW = 0.5
"""Seconds after which a job shows its progress."""
MAX_STATES_MARKED, SECONDS_TO_MARK = 50, 15
"""Nobody asks for the breakpoints, so they are sought only where that is cheap."""


class Session:
    """What outlasts a reload. Only the newest page is live, so two cannot undo each other."""

    def __init__(self, drafts: Drafts) -> None:
        self.drafts, self.tab = drafts, tabs.Answer.name
        self.page: Page | None = None
        # A slow tab must not hold up the errors, nor the search for breakpoints either of them.
        self.workers = [Worker() for _ in range(4)]
        self.answers, self.details, self.marks, self.downloads = self.workers

    def open_page(self) -> None:
        if self.page:
            self.page.retire()
        self.drafts.follow_disk()
        self.page = Page(self)

    async def receive(self, request: Request, key: str, name: str) -> None:
        """Take an editor's text. It may come late, when that editor has been replaced."""
        text = (await request.body()).decode(errors="replace")
        if self.page and self.page.editor.key == key:
            self.page.edit(text)
        else:
            self.drafts.keep(name, "as typed", text)

    async def close(self) -> None:
        for worker in self.workers:
            await worker.close()


class Page:
    def __init__(self, session: Session) -> None:
        self._session, self._drafts = session, session.drafts
        self._draft = self._drafts.current
        self._sliders: dict[str, Slider] = {}
        self._compiled: tuple[Question, Compiled] | None = None
        self._asked: object = None
        self._faults: list[Fault] = []
        self._reported: Question | None = None
        """What the errors and warnings under the text are about."""
        self._data = data_files.stamps(self._draft.text, self._drafts.folder)
        self._is_stopped = self._is_retired = False
        ui.colors(primary="#0b5fa5", negative="#b3261e")
        with ui.element("header").classes("bar"):
            ui.label("mdpdsl").classes("brand")
            self._files = Files(self._drafts, self._follow_draft, self._fetch)
            ui.space()
            self._add_status()
            self._add_downloads()
        with ui.element("main").classes("halves") as self._main:
            with ui.element("section").classes("model").props("aria-label=Text"):
                self._files.add_banners()
                with ui.element().classes("editor") as self._editor_room:
                    self.editor = Editor(self._draft)
                self._slider_room = ui.element().classes("sliders")
            self._right = ui.element("section").classes("answers").props("aria-label=Results")
            with self._right:
                self._add_tabs()
        with ui.dialog().props("persistent") as self._retired, ui.card():
            ui.label("This page has been opened in another window.")
            ui.button("Use it here", on_click=ui.navigate.reload).props("unelevated no-caps")
        self._timers = [ui.timer(0.2, self._tick), ui.timer(1, self._follow_draft)]
        self._ask()

    def _add_status(self) -> None:
        with ui.element().classes("status").props("role=status") as self._status:
            self._task = ui.label()
            self._share = ui.linear_progress(show_value=False, size="8px").props("rounded")
            ui.button("Stop", icon="stop", on_click=self._stop).props("outline no-caps")

    def _add_downloads(self) -> None:
        look = "label=Download toggle-aria-label=Download icon=download color=primary"
        with ui.element("q-btn-dropdown").props(f"{look} outline no-caps auto-close"):
            ui.item("Model (.mdp)").props("clickable").on("click", js_handler=DOWNLOAD)
            self._downloads = {
                format: ui.item(title, on_click=partial(self._download, format))
                for format, title in DOWNLOADS.items()
            }

    def _add_tabs(self) -> None:
        with ui.tabs().props("no-caps align=left") as self._titles:
            for kind in TABS:
                ui.tab(kind.name, kind.title)
        with ui.element().classes("banner old-answer").props("role=status") as self._old:
            self._why_old = ui.label()
            self._resume = ui.button("Run", on_click=self._ask).props("flat no-caps")
        with ui.tab_panels(self._titles, value=self._session.tab, animated=False):
            self._tabs = {kind.name: kind(self._ask_tab) for kind in TABS}
        self._titles.on_value_change(self._ask_tab)

    def retire(self) -> None:
        self._is_retired = True
        for timer in self._timers:
            timer.cancel()
        if not self._main.is_deleted:
            self._retired.open()

    @property
    def _is_live(self) -> bool:
        return not (self._is_retired or self._main.is_deleted)

    @property
    def _tab(self) -> tabs.Tab:
        return self._tabs[str(self._titles.value)]

    @property
    def _question(self) -> Question:
        draft = self._draft
        path = str(self._drafts.folder / draft.name)
        return Question(draft.text, path, tuple(draft.settings.values()), self._data)

    # From the user to the workers.

    def edit(self, text: str) -> None:
        if text != self._draft.text:
            self._draft.text = text
            self.editor.take(text)
            self._ask()

    async def _fetch(self) -> bool:
        editor = self.editor
        return self._is_live and await editor.fetch() and self._is_live and editor is self.editor

    def _set(self, parameter: Parameter, value: str | None) -> None:
        self._draft.settings.pop(parameter.name, None)
        if value is not None:
            setting = Setting(parameter.name, value, parameter.declaration)
            self._draft.settings[parameter.name] = setting
        self._ask()

    def _follow_draft(self, is_saved: bool = False) -> None:
        """The text or its data may have changed on disk, or the menu may have chosen another."""
        self._drafts.follow_disk()
        before, self._draft = self._draft, self._drafts.current
        if self._draft is before and self.editor.text != before.text:
            self.editor.replace(before)
        elif self._draft is before:
            if self._data == data_files.stamps(before.text, self._drafts.folder):
                return
        elif is_saved:
            self.editor.rename(self._draft)
        else:
            self._compiled, self._faults = None, []
            self._session.details.stop()
            self._add_sliders([])
            for tab in self._tabs.values():
                tab.reset()
            # A new editor, so that Undo cannot bring another model's text into this one.
            with self._editor_room.clear():
                self.editor = Editor(self._draft)
        self._ask()

    def _ask(self) -> None:
        """Compile the text. The worker that does so also fills the first tab."""
        if not self._is_live:
            return
        self._data = data_files.stamps(self._draft.text, self._drafts.folder)
        question, self._is_stopped = self._question, False
        view = self._tab.view() if isinstance(self._tab, tabs.Answer) else None
        self._asked = None
        self._session.answers.ask(partial(self._checked, question, view), "check", question, view)
        for name, slider in self._sliders.items():
            if slider.marked_for not in (None, self._marks_question(name)):
                slider.marked_for = None
                slider.mark([])
        self._refresh()

    def _ask_tab(self) -> None:
        self._session.tab = self._tab.name
        if isinstance(self._tab, tabs.Answer) or self._is_stopped:
            self._session.details.stop()
            self._ask()
        elif self._compiled and self._compiled[0] == self._question:
            self._ask_details(self._question)
        self._refresh()

    def _ask_details(self, question: Question) -> None:
        asked = question, self._tab.view()
        if not isinstance(self._tab, tabs.Answer) and asked != self._asked:
            is_idle, self._asked = not self._session.details.busy_for, asked
            if asked != self._tab.shown or not is_idle or self._tab.results.awaits_picture:
                self._session.details.ask(partial(self._answered, asked), "show", *asked)

    def _marks_question(self, name: str) -> Asked:
        view = View("formula", name, settings=((name, str(self._sliders[name].scale)),))
        return self._question.without(name), view

    def _ask_marks(self) -> None:
        worker = self._session.marks
        if worker.busy_for > SECONDS_TO_MARK:
            worker.stop()
        if self._is_stopped or worker.busy_for or self._session.answers.busy_for:
            return
        question, compiled = self._compiled or (None, None)
        if compiled and question == self._question and compiled.states <= MAX_STATES_MARKED:
            for name, slider in self._sliders.items():
                if slider.marked_for != (asked := self._marks_question(name)):
                    slider.marked_for = asked
                    slider.mark([])
                    worker.ask(partial(self._marked, asked), "breakpoints", *asked)
                    return

    def _stop(self) -> None:
        session, self._is_stopped = self._session, True
        for worker in session.workers:
            worker.stop()
        session.answers.start()
        for tab in self._tabs.values():
            if tab.results.awaits_picture:
                # The one on show is of an earlier answer.
                tab.results.show_picture(None)
        self._refresh()

    def _download(self, format: str) -> None:
        def receive(message: bytes | Failed) -> None:
            with self._main:
                if isinstance(message, Failed):
                    ui.notify(message.faults[0].message, type="negative")
                else:
                    ui.download.content(message, name)

        if shown := self._tab.shown:
            moved = [f"{x.name}={x.value.replace('/', '÷')}" for x in shown[0].settings]
            name = "-".join([Path(self._draft.name).stem, self._tab.name, *moved]) + f".{format}"
            self._session.downloads.ask(receive, "export", *shown, format)

    # From the workers to the page.

    def _concerns(self, question: Question) -> bool:
        return self._is_live and question.path == self._question.path

    def _checked(
        self, question: Question, view: View | None, message: Compiled | Shown | Failed
    ) -> None:
        if not self._concerns(question):
            return
        if isinstance(message, Shown):
            assert view
            self._tabs[view.tab].show((question, view), message)
        elif isinstance(message, Compiled):
            if question == self._question:
                self._accept(message)
                question = self._question
            self._ask_details(question)
        elif question == self._question and question.settings and not self._sliders:
            # A setting may be at fault, and there is no slider by which to undo it.
            self._draft.settings.clear()
            self._ask()
        elif question == self._question:
            self._report(message.faults if question.text.strip() else [], [])
        self._refresh()

    def _report(self, faults: list[Fault], warnings: list[str]) -> None:
        self._reported, self._faults = self._question, faults
        self.editor.report(faults, warnings)

    def _accept(self, compiled: Compiled) -> None:
        """The text is sound. A slider whose line was edited goes back to what the line says."""
        declared = {each.name: each.declaration for each in compiled.parameters}
        settings = self._draft.settings
        for name in [n for n, each in settings.items() if declared.get(n) != each.declaration]:
            del settings[name]
        self._compiled = self._question, compiled
        self._report([], compiled.warnings)
        if list(declared) != list(self._sliders):
            self._add_sliders(compiled.parameters)
        for each in compiled.parameters:
            setting = settings.get(each.name)
            self._sliders[each.name].follow(each, setting.value if setting else None)
        for tab in self._tabs.values():
            tab.adapt(compiled, self._sliders)

    def _add_sliders(self, parameters: list[Parameter]) -> None:
        with self._slider_room.clear():
            self._sliders = {each.name: Slider(each, self._set) for each in parameters}

    def _answered(self, asked: Asked, message: Shown | Failed) -> None:
        if not self._concerns(asked[0]):
            return
        if isinstance(message, Shown):
            self._tabs[asked[1].tab].show(asked, message)
        else:
            self._tabs[asked[1].tab].refuse(asked, message)
        self._refresh()

    def _marked(self, asked: Asked, message: list[Breakpoint] | Failed) -> None:
        slider = self._sliders.get(asked[1].choice)
        if self._is_live and slider and slider.marked_for == asked and isinstance(message, list):
            slider.mark(message)

    def _tick(self) -> None:
        self._ask_marks()
        self._refresh()

    def _refresh(self) -> None:
        """Say what is being worked on, and whether the tab answers the text as it stands."""
        session, tab = self._session, self._tab
        asked = self._question, tab.view()
        workers = (session.answers, session.details, session.downloads)
        slow = next((worker for worker in workers if worker.busy_for > SLOW), None)
        self._status.visible = bool(slow)
        if slow:
            task, share = slow.progress
            self._task.text = f"{task[:1].upper()}{task[1:]} ({slow.busy_for:.0f} s)"
            self._share.value = share or 0
            self._share.props["indeterminate"] = share is None
            # Old errors may stay for a moment, so that they do not flicker with each key.
            if self._reported != self._question:
                self._report([], [])
            if tab.refused not in (None, asked):
                tab.clear()
        is_behind = tab.shown not in (None, asked)
        is_idle = not (session.answers.busy_for or session.details.busy_for)
        is_old = is_behind and bool(self._faults or self._is_stopped or slow or is_idle)
        reason = ""
        if self._is_stopped:
            reason = "Stopped."
        elif not self._draft.text.strip():
            reason = "Type a model on the left, or choose one from the menu."
        elif self._faults and (is_old or not tab.shown):
            reason = "The model has an error, which is shown under its text."
        elif is_old:
            reason = "A new one is on its way."
        if self._draft.problem:
            reason = f"This answer is not that of the file, which cannot be read. {reason}"
        self._why_old.text = ("This answer is old. " if is_old else "") + reason
        self._old.visible, self._resume.visible = bool(reason), self._is_stopped
        self._right.classes(**{"add" if is_old or self._draft.problem else "remove": "old"})
        for format, item in self._downloads.items():
            item.enabled = tab.results.has_picture if format in PICTURES else bool(tab.shown)
        self._files.refresh()
