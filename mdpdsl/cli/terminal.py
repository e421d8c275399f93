"""What the command line writes, and how it shows that it is still at work."""

import codecs
import io
import sys
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from mdpdsl import progress
from mdpdsl.errors import printable

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 15.0
IN_ASCII = {"↑": "^", "→": ">", "↓": "v", "←": "<", "−": "-", "–": "-", "·": "*", "×": "*"}
IN_ASCII |= {"≤": "<=", "≥": ">=", "≈": "~", "±": "+-", "∞": "inf", "…": "...", "√": "sqrt"}
IN_ASCII |= {character: f"^{n}" for n, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    spelt = name.split()[-1].lower() if name.startswith("GREEK") else ascii(character)[1:-1]
    if (
        name.startswith("SUPERSCRIPT")
        and error.object[error.start - 1 : error.start] in "⁰¹²³⁴⁵⁶⁷⁸⁹"
    ):
        return IN_ASCII.get(character, spelt).lstrip("^"), error.start + 1
    return IN_ASCII.get(character, spelt), error.start + 1


def prepare_streams() -> None:
    """A terminal that lacks a character gets it spelt out."""
    codecs.register_error("spell", _spell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell")


def emit(text: str, for_people: bool) -> None:
    """Text for programs is UTF-8, whatever the terminal is."""
    if for_people:
        sys.stdout.write(text + "\n")
    else:
        sys.stdout.buffer.writelines([text.encode(errors="replace"), b"\n"])
    sys.stdout.flush()


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


class Progress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self.task, self.share = "working", None
        self.finished = threading.Event()

    def hear(self, task: str, share: float | None) -> None:
        self.task, self.share = printable(task), share  # type: ignore[assignment]

    def show(self) -> None:
        if not sys.stderr.isatty():
            while not self.finished.wait(SECONDS_BETWEEN_LINES):
                print(self.task + (f": {self.share:.0%}" if self.share else ""), file=sys.stderr)
        elif not self.finished.wait(QUIET_SECONDS):
            self._show_bar()

    def _show_bar(self) -> None:
        from rich import console, progress

        title = progress.TextColumn("{task.description}", markup=False)
        columns = (title, progress.BarColumn(), progress.TimeElapsedColumn())
        screen = console.Console(stderr=True)
        with progress.Progress(
            *columns, console=screen, transient=True, redirect_stdout=False
        ) as bar:
            line = bar.add_task(self.task, total=None)
            while not self.finished.wait(0.1):
                bar.tasks[line].total = None if self.share is None else 1.001
                bar.update(line, description=self.task, completed=self.share or 0)


@contextmanager
def showing_progress() -> Iterator[None]:
    display = Progress()
    thread = threading.Thread(target=display.show, daemon=True)
    token = progress.listener.set(display.hear)
    thread.start()
    try:
        yield
    finally:
        display.finished.set()
        thread.join()
        progress.listener.reset(token)
