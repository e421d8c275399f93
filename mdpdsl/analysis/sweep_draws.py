"""The points that `draws` gives a sweep: uncertain parameters, or the rows of a counted model."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np

from mdpdsl.analysis.sweep_runs import Job, Point, Run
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


def uncertain_parameters(job: Job, model: Model, varied: Collection[str]) -> list[syntax.Parameter]:
    """Those that are drawn: they have a distribution and a use, and are neither set nor varied."""
    if not (program := model.source.program):
        if model.source.counts is None:
            hint = "a table is redrawn only if it is a log, or holds counts"
            raise model.error("this model has nothing to draw", hint=hint)
        return []
    given = {*varied, *job.settings.params}
    given |= set() if job.settings.discount is None else {job.discount_name}
    needed = needed_names(program, job.settings, given) - given
    found = [each for each in program.parameters if each.law and each.name.text in needed]
    if not found:
        hint = "give a parameter a distribution, as in `param p = 0.2 ~ beta(20, 80)`"
        if any(each.law for each in program.parameters):
            hint = "a parameter that is set, varied or never used is not drawn"
        raise model.error("this model has nothing to draw", hint=hint)
    return found


def drawn_points(
    job: Job, model: Model, parameters: Sequence[syntax.Parameter], at: Point, count: int, seed: int
) -> list[Point]:
    """Each parameter has random numbers of its own, which are the same `at` every point."""
    if not (program := model.source.program):
        return [{COUNTS: seed << 32 | number} for number in range(count)]
    names = Globals(program, replace(job.settings_at([at]), arithmetic=Arithmetic.FLOAT))
    columns = {
        each.name.text: drawn_values(
            names, each, generator(seed, crc32(each.name.text.encode())), count
        )
        for each in parameters
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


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
