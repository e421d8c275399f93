"""Compile a loop with Numba, together with the functions and the agent's methods that it calls.

They all stay plain Python too, which is how a replay, a short episode and a user's agent run.
"""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Lock
from types import FunctionType, NoneType
from typing import Any, Self, TypeVar

import numpy as np

from mdpdsl.runtime.kernels import compile_kernel

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")
_functions: list[Callable[..., Any]] = []
_lock = Lock()


def jitable(function: Function) -> Function:
    """Let compiled loops call this function, or the methods of this named tuple."""
    _functions.append(function)
    return function


@jitable
def as_index(number: int) -> int:
    """The same number. Compiled code then knows that it is not negative, and indexes faster."""
    return number & (2**62 - 1)


class Record:
    """Named numbers that compiled code can change in place. A subclass annotates them."""

    @classmethod
    @cache
    def dtype(cls, real: Any = float) -> Any:
        """`real` is the type of the fields that are annotated as floats: object, for fractions."""
        fields = [
            (name, "i8" if kind is int else real) for name, kind in cls.__annotations__.items()
        ]
        return np.dtype((np.record, fields))

    @classmethod
    def zeros(cls, real: Any = float) -> Self:
        """All fields are 0."""
        return np.zeros(1, cls.dtype(real))[0]  # type: ignore[no-any-return]


def borrowed(arguments: Value) -> Value:
    """A loop's own arguments, without Numba's count of the references to each array.

    The caller keeps them alive. Counting at every call would make a step eight times as slow.
    """
    return arguments


def compiled(loop: Function, agent_class: type = NoneType) -> Function:
    """The loop as machine code, for agents of this class, which is a named tuple."""
    with _lock:
        return _compiled(loop, agent_class)  # type: ignore[return-value]


@cache
def _compiled(loop: Callable[..., Any], agent_class: type) -> Callable[..., Any]:
    from mdpdsl.learning import numba_types

    numba_types.register_borrowed(borrowed)
    while _functions:
        function = _functions.pop()
        if isinstance(function, type):
            numba_types.register_agent(function)
        else:
            numba_types.register_function(function)
    if agent_class is not NoneType:
        numba_types.register_agent(agent_class)
    # Numba's disk cache watches only the loop's own file, but it names its entries after the loop.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    copy = FunctionType(loop.__code__, loop.__globals__)
    copy.__qualname__ = f"{loop.__name__}_{agent_class.__name__}_{zlib.crc32(sources):08x}"
    return compile_kernel(copy)
