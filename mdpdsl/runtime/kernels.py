"""Loops that are plain Python on small inputs, and compiled by Numba on large ones."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from mdpdsl.runtime.executors import cores, in_threads

WORTH_LOADING = 400_000
"""After this many interpreted steps in a process, loading Numba would have been cheaper."""

WORTH_A_THREAD = 150_000
_interpreted_steps = 0


class Kernel:
    """One text serves small models, which then never import Numba, and large ones.

    A kernel calls no other function of ours, and gives the same result either way, apart from
    the order in which it adds where `reorder` allows that.
    """

    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        self.interpreted, self.reorder = function, reorder

    @cached_property
    def compiled(self) -> Any:
        return compile_kernel(
            self.interpreted, fastmath={"reassoc", "contract"} if self.reorder else False
        )

    def is_worth_compiling(self, steps: int) -> bool:
        """Whether, with this many more steps to do, the compiled form is likely to be faster."""
        global _interpreted_steps
        _interpreted_steps += steps
        worth = WORTH_LOADING // 10 if "numba" in sys.modules else WORTH_LOADING
        return "compiled" in self.__dict__ or _interpreted_steps > worth

    def suited_to(self, steps: int) -> Callable[..., Any]:
        return self.compiled if self.is_worth_compiling(steps) else self.interpreted

    def in_parts(self, count: int, steps: int, *arguments: Any) -> list[Any]:
        """Call `function(low, high, *arguments)` over parts of `range(count)`, in threads."""
        function = self.suited_to(steps)
        if function is self.interpreted or steps < 2 * WORTH_A_THREAD:
            return [function(0, count, *arguments)]
        parts = min(cores(), steps // WORTH_A_THREAD, count)
        bounds = [count * part // parts for part in range(parts + 1)]
        return in_threads(function, [(low, high, *arguments) for low, high in pairwise(bounds)])


def is_warm() -> bool:
    """Whether this process has loaded Numba, or is bound to."""
    return "numba" in sys.modules or _interpreted_steps > WORTH_LOADING


def always_compile() -> None:
    """From now on, so that the last digits of a result do not depend on what ran before it."""
    global _interpreted_steps
    _interpreted_steps += WORTH_LOADING + 1


def reordering_kernel(function: Callable[..., Any]) -> Kernel:
    return Kernel(function, reorder=True)


def compile_kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Numba's `njit`, free of the GIL, and cached on disk as far as the disk allows."""
    from numba import njit, typeof

    jit = partial(njit, function, nogil=True, error_model="numpy", **options)
    uncached: Callable[..., Any] = jit()
    try:
        current, spare = jit(cache=True), jit(cache=True)
    except (RuntimeError, OSError):  # No folder can be written.
        return uncached

    def call(*arguments: Any) -> Any:
        nonlocal current
        tried = current
        try:
            return tried(*arguments)
        except Exception as error:
            if tuple(map(typeof, arguments)) not in tried.signatures:
                # The cache could not be read. This empties it, for the next process to fill.
                with suppress(OSError):
                    spare.recompile()
                current = uncached
            elif not isinstance(error, OSError):  # Only saving the code raises an OSError.
                raise
        return current(*arguments)

    return call
