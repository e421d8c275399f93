"""Share the batches of a sweep among workers, and give their answers in order."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from mdpdsl.analysis.sweep_batches import Batch, batches
from mdpdsl.analysis.sweep_runs import Answer, Job, Point
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.executors import InProcess, WorkerLost, executor

BATCHES_AHEAD = 256
"""How many batches a pool has in hand, since finished ones wait in memory for their turn."""


def answers(
    job: Job, model: Model, jobs: int | None, scheduler: Any, points: Sequence[Point]
) -> Iterator[Answer]:
    waiting, wanted = {}, 0
    for place, answer in _as_finished(job, points, batches(job, model, points), jobs, scheduler):
        waiting[place] = answer
        while wanted in waiting:
            yield waiting.pop(wanted)
            wanted += 1


def _as_finished(
    job: Job, points: Sequence[Point], batches: Iterable[Batch], jobs: int | None, scheduler: Any
) -> Iterator[tuple[int, Answer]]:
    """When a worker dies, the next batch runs by itself, and then each of its points."""
    left, is_alone, has_answered = deque(batches), False, False

    def submit(batch: Batch) -> Any:
        return pool.submit(job.answers, [points[place] for place in batch.places], batch.columns)

    while left:
        try:
            with executor(jobs, scheduler) as pool:
                waiting = iter([left[0]] if is_alone else list(left))
                ahead = 1 if isinstance(pool, InProcess) else BATCHES_AHEAD
                futures = deque(map(submit, islice(waiting, ahead)))
                while futures:
                    answers, has_answered = futures.popleft().result(), True
                    yield from zip(left.popleft().places, answers, strict=True)
                    futures.extend(map(submit, islice(waiting, 1)))
            is_alone = False
        except WorkerLost as error:
            if is_alone and len(places := left.popleft().places) > 1:
                left.extendleft(Batch([place]) for place in reversed(places))
            elif is_alone:
                yield places[0], job.failure(error)
            is_alone = not is_alone
        except MdpError as error:
            if not has_answered:
                raise
            # The cluster is gone, but the points that it finished are kept.
            yield from ((place, job.failure(error)) for batch in left for place in batch.places)
            return
