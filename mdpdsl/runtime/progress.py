"""Long loops say how far they are. Nothing is shown unless a front end listens."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(task: str, share_done: float | None = None) -> None:
    if listen := listener.get():
        listen(task, share_done)
