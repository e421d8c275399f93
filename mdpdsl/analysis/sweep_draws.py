"""The points that `draws` gives a sweep: uncertain parameters, or the rows of a counted model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from zlib import crc32

from mdpdsl.analysis.sweep_runs import Job, Point
from mdpdsl.compiler.lowering.parameters import Globals, needed_names
from mdpdsl.compiler.lowering.uncertain import drawn_values
from mdpdsl.language import syntax
from mdpdsl.learning.batches import generator
from mdpdsl.model.arithmetic import Arithmetic
from mdpdsl.model.model import Model
from mdpdsl.model.source import COUNTS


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
