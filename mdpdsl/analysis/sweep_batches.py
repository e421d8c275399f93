"""Share the points of a sweep into batches, each solved as one model, and those among workers.

The batches depend on the model and the points alone, so the answers are the same on any cores.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from math import ceil, isfinite
from typing import Any, NamedTuple

from mdpdsl.analysis.sweep_runs import FEWEST_TOGETHER, Answer, Job, Point
from mdpdsl.language import syntax
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.executors import InProcess, WorkerLost, executor

SIZE, SIZE_OF_ALL_STEPS = 500_000, 8_000_000
"""The choices and transitions of a batch."""
LARGEST_POINT = 5000
"""A larger model saves little on compiling, and in a batch it waits for the slowest point."""
BATCHES_AHEAD = 256
"""How many batches a pool has in hand, since finished ones wait in memory for their turn."""


class Batch(NamedTuple):
    places: Sequence[int]
    """Those of its points, among all."""
    columns: Sequence[str] = ()
    """The parameters that differ among them."""


def answers(
    job: Job, model: Model, jobs: int | None, scheduler: Any, points: Sequence[Point]
) -> Iterator[Answer]:
    """In the order of the points."""
    waiting, wanted = {}, 0
    for place, answer in _as_finished(job, points, _batches(job, model, points), jobs, scheduler):
        waiting[place] = answer
        while wanted in waiting:
            yield waiting.pop(wanted)
            wanted += 1


def _as_finished(
    job: Job, points: Sequence[Point], batches: Iterator[Batch], jobs: int | None, scheduler: Any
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


def _batches(job: Job, model: Model, points: Sequence[Point]) -> Iterator[Batch]:
    """Points go together if they agree in the parameters that shape the model, as in a range."""
    is_worth_it = len(points) >= FEWEST_TOGETHER and _suits(job, model)
    columns, most = _plan(job, points) if is_worth_it else ([], 1)
    most = ceil(len(points) / ceil(len(points) / most))  # Even shares keep all workers busy.
    shaping = [name for name in points[0] if name not in columns]
    # A point waits in memory for those before it, so only near ones go together.
    for first in range(0, len(points), most):
        groups = defaultdict(list)
        for place in range(first, min(first + most, len(points))):
            groups[repr([points[place][name] for name in shaping])].append(place)
        for places in groups.values():
            if len(places) < FEWEST_TOGETHER:
                yield from (Batch([place]) for place in places)
            else:
                yield Batch(places, columns)


def _suits(job: Job, model: Model) -> bool:
    """It must be small, have variables or be redrawn, and nothing may tie the points together."""
    if job.exact or model.is_exact or job.solver or job.method == "lp" or model.source.is_reduced:
        return False
    if program := model.source.program:
        if program.all(syntax.Constraint) or not program.all(syntax.Variable):
            return False
    elif not job.is_drawn:
        return False
    if any(_names_a_state(policy, model) for policy in job.policies.values()):
        return False
    return isinstance(model, OpenModel) or _room(model) >= FEWEST_TOGETHER


def _names_a_state(policy: PolicyLike, model: Model) -> bool:
    """The states of a batch have other names. A `Policy` is carried over by their places."""
    if not isinstance(policy, str):
        return not isinstance(policy, Policy)
    lines = model.policies[policy].lines if policy in model.policies else ()
    return any(line.state and line.state.text != "otherwise" for line in lines)


def _room(model: Model) -> int:
    """How many points of this size a batch can have."""
    if model.size > LARGEST_POINT and not model.depends_on_time:
        return 1
    return max(1, min(SIZE, SIZE_OF_ALL_STEPS // max(1, model.criterion.horizon)) // model.size)


def _plan(job: Job, points: Sequence[Point]) -> tuple[list[str], int]:
    """The parameters that can be columns, and the most points in a batch, from a few trials."""

    def room(columns: Sequence[str]) -> int:
        """It is 0 if no trial compiles."""
        found = []
        for point in (points[len(points) // 2], points[-1], points[0]) if columns else ():
            with suppress(MdpError):
                found.append(_room(job.model([point], columns)))
                if found[-1] < FEWEST_TOGETHER:
                    break
        return min(found, default=0)

    names = [name for name in points[0] if name != job.discount_name]
    names = [name for name in names if all(_is_number(point[name]) for point in points)]
    if not (most := room(names)) and len(names) > 1:
        names = [name for name in names if room([name])]
        most = room(names)
    return (names, most) if most else ([], 1)


def _is_number(value: object) -> bool:
    """Or a table of them."""
    if isinstance(value, list | dict):
        return all(map(_is_number, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, Fraction) or (type(value) is float and isfinite(value))
