"""Compile loops that share their parts across files.

The parts stay plain Python functions, so a short job runs them as they are, without Numba.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from mdpdsl.kernel import compile_kernel

Function = TypeVar("Function", bound=Callable[..., Any])
_unregistered: list[Callable[..., Any]] = []
_lock = Lock()


def part(function: Function) -> Function:
    """Let compiled loops call this function. It must not allocate an array."""
    _unregistered.append(function)
    return function


def compiled(loop: Function) -> Function:
    """The loop as machine code, with all the parts that it calls."""
    with _lock:
        return _compiled(loop)  # type: ignore[return-value]


@cache
def _compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    from numba.extending import register_jitable

    # Without Numba's runtime no references are counted, which would slow every step.
    while _unregistered:
        register_jitable(forceinline=True, _nrt=False, error_model="numpy")(_unregistered.pop())
    # Numba's disk cache watches only the loop's own file, but it names its entries after the loop.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    loop.__qualname__ += f"_{zlib.crc32(sources):08x}"
    try:
        # The loop itself keeps the runtime, which is what lets go of its arguments.
        return compile_kernel(loop)  # type: ignore[no-any-return]
    finally:
        loop.__qualname__ = loop.__name__
