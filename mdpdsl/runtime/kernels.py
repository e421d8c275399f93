"""Loops that are plain Python on small inputs, and compiled by Numba on large ones."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from types import FunctionType
from typing import Any

WORTH_LOADING = 400_000
"""After this many interpreted steps in a process, loading Numba would have been cheaper."""

WORTH_REORDERING = 300_000
WORTH_A_THREAD = 150_000
_interpreted_steps = 0


class Kernel:
    """One text serves small models, which then never import Numba, and large ones.

    A kernel calls no other function of ours, and gives the same digits either way. With `reorder`,
    large inputs may be added up in a faster order. That depends on their size alone, so a result
    never depends on what the process did before.
    """

    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        self.interpreted, self.reorder = function, reorder

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        return compile_kernel(self.interpreted)

    @cached_property
    def reordered(self) -> Callable[..., Any]:
        # Numba's cache tells functions apart by their names, and not by their options.
        twin = FunctionType(self.interpreted.__code__, self.interpreted.__globals__)
        twin.__qualname__ += "_reordered"
        return compile_kernel(twin, fastmath={"reassoc", "contract"})

    def is_worth_compiling(self, steps: int) -> bool:
        """Whether, with this many more steps to do, the compiled form is likely to be faster."""
        global _interpreted_steps
        _interpreted_steps += steps
        worth = WORTH_LOADING // 10 if "numba" in sys.modules else WORTH_LOADING
        return "compiled" in self.__dict__ or _interpreted_steps > worth

    def is_reordered(self, steps: int) -> bool:
        return self.reorder and steps > WORTH_REORDERING

    def suited_to(self, steps: int) -> Callable[..., Any]:
        is_worth_it = self.is_worth_compiling(steps)
        if self.is_reordered(steps):
            return self.reordered
        return self.compiled if is_worth_it else self.interpreted

    def in_parts(self, count: int, steps: int, *arguments: Any) -> list[Any]:
        """Call `function(low, high, *arguments)` over parts of `range(count)`, in threads."""
        function = self.suited_to(steps)
        if function is self.interpreted or steps < 2 * WORTH_A_THREAD:
            return [function(0, count, *arguments)]
        from mdpdsl.runtime.executors import cores, in_threads

        parts = min(cores(), steps // WORTH_A_THREAD, count)
        bounds = [count * part // parts for part in range(parts + 1)]
        return in_threads(function, [(low, high, *arguments) for low, high in pairwise(bounds)])


def always_compile() -> None:
    """From now on, for a caller that knows that much work is coming."""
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
