"""What the command line writes, and how it shows that it is still at work."""

import codecs
import io
import os
import re
import signal
import sys
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import printable

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 15.0
IN_ASCII = {"↑": "^", "→": ">", "↓": "v", "←": "<", "−": "-", "–": "-", "·": "*", "×": "*"}
IN_ASCII |= {"≤": "<=", "≥": ">=", "≈": "~", "±": "+-", "∞": "inf", "…": "...", "√": "sqrt"}
SCRIPTS = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵏ]+)|[₀-₉ₖ]+")


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    if run := SCRIPTS.match(error.object, error.start):
        return _on_the_line(run), run.end()
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    spelt = name.split()[-1].lower() if name.startswith("GREEK") else ascii(character)[1:-1]
    return IN_ASCII.get(character, spelt), error.start + 1


codecs.register_error("spell", _spell)


def _on_the_line(run: re.Match[str]) -> str:
    """A run of raised or lowered characters, such as ^10 or _k."""
    text = unicodedata.normalize("NFKC", run[0]).replace("−", "-")
    return ("^" if run[1] else "_") + (f"({text})" if "-" in text else text)


def _legible(text: str, stream: TextIO) -> str:
    """Some encodings have ¹ but not ⁰, and an exponent must not be spelt by halves."""
    encoding = stream.encoding or "utf-8"
    if text.isascii() or "⁰".encode(encoding, "ignore").decode(encoding):
        return text
    return SCRIPTS.sub(_on_the_line, text)


def spelt_out(text: str) -> str:
    """The text as standard output will show it, so that a table can be aligned by it."""
    if text.isascii():
        return text
    encoding = sys.stdout.encoding or "utf-8"
    return _legible(text, sys.stdout).encode(encoding, "spell").decode(encoding)


def prepare_streams() -> None:
    """A terminal that lacks a character gets it spelt out."""
    # Python has None for a closed stream. One that is open the wrong way fails as it should.
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_WRONLY))
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="spell")


def abandon_output(stream: TextIO) -> None:
    """Python would try once more to flush, and complain, on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def emit(text: str, for_people: bool) -> None:
    """Text for programs is UTF-8, whatever the terminal is."""
    try:
        if for_people:
            sys.stdout.write(_legible(text, sys.stdout) + "\n")
        else:
            sys.stdout.buffer.writelines([text.encode(errors="replace"), b"\n"])
        sys.stdout.flush()
    except OSError as error:
        error.filename = "cannot write to standard output"
        raise


def tell(message: str) -> None:
    """A message that cannot be shown does not stop the work."""
    try:
        print(_legible(message, sys.stderr), file=sys.stderr, flush=True)
    except OSError:
        abandon_output(sys.stderr)


def warn(message: str) -> None:
    tell(f"warning: {printable(message)}")


@contextmanager
def tidy_interrupts() -> Iterator[None]:
    """While other processes do the work, Ctrl-C raises, so that they are stopped too."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


class Progress:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self.task = "working"
        self.share: float | None = None
        self.finished = threading.Event()

    def hear(self, task: str, share: float | None) -> None:
        self.task, self.share = printable(task), share

    def show(self) -> None:
        if not sys.stderr.isatty():
            while not self.finished.wait(SECONDS_BETWEEN_LINES):
                tell(self.task + (f": {self.share:.0%}" if self.share else ""))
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
            screen.show_cursor()  # Ctrl-C gives no chance to restore it.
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
