"""Many runs, on all cores or on a cluster, with results that depend on the seed alone.

The runs are cut into batches without regard to the machine. Each batch has random numbers of
its own, and the batches' results are put together in order.
"""

import secrets
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.random import SFC64, Generator, SeedSequence

from mdpdsl.learning.statistics import RunningMoments
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.executors import cores, executor

Result = TypeVar("Result")
MAX_BATCHES = 256
MIN_STEPS_PER_BATCH = 100_000
SECONDS_BETWEEN_REPORTS = 0.1
# The padding keeps two threads' meters out of one line of the processor's cache.
METER = np.dtype((np.record, [("stop", int), ("runs", int), ("part", float), ("pad", "S128")]))
"""A running batch says how many runs it has done and what part of the next, and is told to stop."""


def whole_number(name: str, given: object, most: int, least: int = 1) -> int:
    is_whole = isinstance(given, Integral) or (isinstance(given, float) and given.is_integer())
    if not is_whole or isinstance(given, bool) or not least <= given <= most:  # type: ignore[operator]
        raise MdpError(f"{name} must be a whole number in {least}..{most:,}, not {given!r:.60}")
    return int(given)  # type: ignore[call-overload, no-any-return]


def chosen_seed(seed: object) -> int:
    if seed is None:
        return secrets.randbelow(10**9)
    return whole_number("seed", seed, 2**63 - 1, least=0)


def generator(seed: int, stream: int) -> Generator:
    return Generator(SFC64(SeedSequence(seed, spawn_key=(stream,))))


def new_meter() -> Any:
    return np.zeros(1, METER)[0]


def merge(one: Any, other: Any) -> Any:
    """Put together two results: `RunningMoments`, lists, or named tuples of those."""
    if isinstance(one, RunningMoments):
        return one.merged(other)
    return one + other if isinstance(one, list) else one._make(map(merge, one, other))


def in_batches(
    job: Callable[[range, Any], Result],
    runs: int,
    steps_per_run: int,
    task: str,
    scheduler: str | None = None,
) -> Result:
    """Merge the results of `job(some of the runs, meter)`, holding only a few at a time."""
    size = max(-(-runs // MAX_BATCHES), MIN_STEPS_PER_BATCH // steps_per_run)
    waiting = deque(range(low, min(low + size, runs)) for low in range(0, runs, size))
    running: deque[tuple[Future[Result], Any]] = deque()
    ahead, done = MAX_BATCHES if scheduler else 2 * cores(), 0
    joined: Result | None = None
    with executor(scheduler=scheduler, threads=True) as workers:
        try:
            while waiting or running:
                while waiting and len(running) < ahead:
                    meter = new_meter()
                    sent = None if scheduler else meter
                    running.append((workers.submit(_work, job, waiting.popleft(), sent), meter))
                under_way = sum(meter.runs + meter.part for _, meter in running)
                progress.report(task, min(1.0, float(done + under_way) / runs))
                with suppress(TimeoutError):
                    running[0][0].exception(SECONDS_BETWEEN_REPORTS)
                if running[0][0].done():
                    result = running.popleft()[0].result()
                    joined, done = result if joined is None else merge(joined, result), done + size
        finally:
            for future, meter in running:
                meter.stop = True
                future.cancel()
    assert joined is not None
    return joined


def _work(job: Callable[[range, Any], Result], runs: range, meter: Any) -> Result:
    """A meter cannot be read across a network, so a batch on a cluster has one of its own."""
    return job(runs, new_meter() if meter is None else meter)
