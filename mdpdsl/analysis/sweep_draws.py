"""The points that `draws` gives a sweep: uncertain parameters, or the rows of a counted model."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np

from mdpdsl.analysis.sweep_points import Grid
from mdpdsl.analysis.sweep_runs import Job, Run
from mdpdsl.compiler.evaluation.values import is_plain_number
from mdpdsl.compiler.lowering.parameters import Globals, needed_names
from mdpdsl.compiler.lowering.uncertain import drawn_values
from mdpdsl.language import syntax
from mdpdsl.learning.batches import generator
from mdpdsl.model.arithmetic import Arithmetic, as_written
from mdpdsl.model.model import Model
from mdpdsl.model.source import COUNTS
from mdpdsl.runtime.errors import listing

FEW, MANY = 10, 100
"""Steps of a log, and draws."""


def drawn_points(
    job: Job, model: Model, grid: Grid, count: int, seed: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each draw at each point of the grid: as it is shown, and as it is given to the model."""
    uncertain = _uncertain(job, model, grid.own_names.values())
    program = model.source.program
    for point in grid.points:
        given = grid.given(point)
        if not program:
            yield from ((point, given | {COUNTS: seed << 32 | draw}) for draw in range(count))
            continue
        names = Globals(program, replace(job.settings_at([given]), arithmetic=Arithmetic.FLOAT))
        # Each parameter has random numbers of its own, which are the same at every point.
        columns = [
            drawn_values(names, parameter, generator(seed, crc32(name.encode())), count)
            for name, parameter in uncertain.items()
        ]
        for row in zip(*columns, strict=True):
            drawn = dict(zip(uncertain, row, strict=True))
            yield point | drawn, given | drawn


def _uncertain(job: Job, model: Model, varied: Collection[str]) -> dict[str, syntax.Parameter]:
    """Those that are drawn: they have a distribution and a use, and are neither set nor varied."""
    if not (program := model.source.program):
        if model.source.counts is None:
            hint = "a table is redrawn only if it is a log, or holds counts"
            raise model.error("this model has nothing to draw", hint=hint)
        return {}
    given = {*varied, *job.settings.params}
    given |= set() if job.settings.discount is None else {job.discount_name}
    needed = needed_names(program, job.settings, given) - given
    laws = {each.name.text: each for each in program.parameters if each.law}
    found = {name: each for name, each in laws.items() if name in needed}
    if not found:
        hint = "give a parameter a distribution, as in `param p = 0.2 ~ beta(20, 80)`"
        if laws:
            hint = "a parameter that is set, varied or never used is not drawn"
        raise model.error("this model has nothing to draw", hint=hint)
    return found


def cautions(model: Model, runs: Sequence[Run], varied: Collection[str]) -> Iterator[str]:
    """A distribution that leaves out its own stated value is mostly a slip in its arguments."""
    if (counts := model.source.counts) is not None and (rare := np.flatnonzero(counts < FEW)).size:
        pairs = [f"{model.action(c)} in {model.states[int(model.state_of[c])]}" for c in rare[:9]]
        yield (
            f"These were seen under {FEW} times, so the draws understate their doubt: "
            f"{listing(pairs, 4)}."
        )
    for name in [name for name in runs[0].parameters if name not in varied]:
        stated: Any = model.parameters.get(name)
        if is_plain_number(stated) and (runs[-1].draw or 0) >= MANY:
            low, high = np.quantile([float(run.parameters[name]) for run in runs], [0.001, 0.999])
            if not low <= float(stated) <= high:
                yield (
                    f"Check the distribution of {name}: it is stated as {as_written(stated)}, but "
                    f"its draws lie between {low:.3g} and {high:.3g}."
                )
