"""What the draws of a sweep say together: a row for each policy, and then what is least sure."""

from collections.abc import Iterator
from functools import partial
from math import floor, isfinite, log10
from typing import Any

from mdpdsl.analysis.sweep import Sweep
from mdpdsl.analysis.sweep_runs import OPTIMAL
from mdpdsl.analysis.sweep_summary import PolicySummary, Sample, Spread
from mdpdsl.report.columns import tabulated
from mdpdsl.report.document import Block, Cell, Figure, Options, TextTable, paragraph
from mdpdsl.report.figures import figure, json_number
from mdpdsl.report.views.sweep_points import json_values, quantity, setting, written
from mdpdsl.report.wording import counted
from mdpdsl.runtime.errors import listing
from mdpdsl.runtime.options import Option

SHOWN, FAILURES_SHOWN = 5, 3
NOTABLE = 0.01
"""A parameter that explains less of the variance is not named."""


def document(sweep: Sweep, options: Options) -> Iterator[Block]:
    summary, samples = sweep.summary, sweep.samples
    if summary:
        yield tabulated(summary, partial(_policy_row, sweep), options)
    measures = [(row, name) for row in summary for name in row.measures]
    if measures:
        yield tabulated(measures, _measure_row, options)
    yield from _failures(sweep)
    yield from map(paragraph, sweep.notes)
    if tied := sorted({name for run in sweep.runs for name in run.tied_measures}):
        yield paragraph(f"Another choice among tied actions can change {listing(tied)}.")
    if broken := [run.policy or "" for run in sweep.runs if run.breaks_constraint]:
        counts = [f"{name} at {counted(broken.count(name), 'point')}" for name in {*broken}]
        yield paragraph(
            f"A constraint is broken, which is never best, by {listing(sorted(counts))}."
        )
    if sweep.draws and summary:
        if len(samples) == 1:
            yield from _lead(sweep, samples[0])
            yield from _influences(sweep, samples[0])
            yield from _doubts(sweep, samples[0])
        yield paragraph(
            "± is the noise of sampling, at 95% confidence. Four times the draws halve it."
        )


def _policy_row(sweep: Sweep, row: PolicySummary) -> dict[str, Cell]:
    cells: dict[str, Cell] = {**_names(row), **_spread(f"mean {quantity(sweep)}", row.value)}
    if len(sweep.policies) > 1:
        cells["chance best"] = _noisy(row.chance_best, row.chance_best_margin)
    if list(sweep.policies) != [OPTIMAL]:
        cells["regret"] = _noisy(row.regret, row.regret_margin, 2 * row.value.bound)
    return cells


def _measure_row(measure: tuple[PolicySummary, str]) -> dict[str, Cell]:
    row, name = measure
    return {**_names(row), "measure": name, **_spread("mean", row.measures[name])}


def _names(row: PolicySummary) -> dict[str, str]:
    # The space keeps a parameter apart from a column of the same name.
    return {f"{name} ": written(x) for name, x in row.parameters.items()} | {"policy": row.policy}


def _spread(title: str, spread: Spread) -> dict[str, str]:
    return {
        title: _noisy(spread.mean, spread.mean_margin, spread.bound),
        "2.5%": _noisy(spread.low, spread.low_margin, spread.bound),
        "97.5%": _noisy(spread.high, spread.high_margin, spread.bound),
    }


def _noisy(value: float, margin: float, bound: float = 0) -> str:
    """To the second digit of its noise. Without any, to the digits that the arithmetic proves."""
    if value != value:
        return "unknown"
    if not (isfinite(margin) and margin > 10 * bound + 1e-12 * abs(value)):
        return Figure("0") if abs(value) <= bound else figure(value, bound)
    places = 1 - floor(log10(margin))
    if not -8 <= places <= 8:
        return f"{figure(round(value, places) + 0.0, significant=15)} ± {margin:.2g}"
    both = (f"{round(number, places) + 0.0:.{max(places, 0)}f}" for number in (value, margin))
    return " ± ".join(both)


def _failures(sweep: Sweep) -> Iterator[Block]:
    failed = [run for sample in sweep.samples for run in sample.failed]
    if not failed:
        return
    what, total = "draws" if sweep.draws else "points", len(sweep.runs) // len(sweep.policies)
    yield paragraph(
        f"{len(failed):,} of the {total:,} {what} failed, and are left out of this summary. "
        f"{Option.FORMAT:csv} has them all."
    )
    for run in failed[:FAILURES_SHOWN]:
        parts = [f"Draw {run.draw}"] if run.draw else []
        parts += [setting(run.parameters)] if run.parameters else []
        parts += [f"policy {run.policy}"] if run.policy else []
        yield paragraph(f"  {', '.join(parts)}: {run.error}")


def outcome_name(sweep: Sweep, sample: Sample) -> str:
    names = [sample.policies[place] for place in sample.rivals]
    return f"{quantity(sweep)} of {' minus that of '.join(names)}"


def _lead(sweep: Sweep, sample: Sample) -> Iterator[Block]:
    if len(sample.rivals) > 1:
        mean, low, high = _spread("mean", sample.lead).values()
        worth = _noisy(*sample.value_of_information, sample.lead.bound)
        yield paragraph(
            f"The {outcome_name(sweep, sample)} is {mean}. In 95% of the draws it lies between "
            f"{low.partition(' ')[0]} and {high.partition(' ')[0]}."
        )
        yield paragraph(f"To know the true values before choosing would be worth {worth}.")


def _influences(sweep: Sweep, sample: Sample) -> Iterator[Block]:
    subject = "that difference" if sample.rivals[1:] else f"the {outcome_name(sweep, sample)}"
    if rows := [each for each in sample.influences if each.share >= NOTABLE][:SHOWN]:
        yield paragraph(f"What matters most to {subject}:")
        yield TextTable.of(
            {
                "parameter": [row.parameter for row in rows],
                "share of the variance": [Figure(f"{row.share:.0%}") for row in rows],
                "mean when low": [figure(row.low, significant=3) for row in rows],
                "mean when high": [figure(row.high, significant=3) for row in rows],
            }
        )


def _doubts(sweep: Sweep, sample: Sample) -> Iterator[Block]:
    decision = "first decision" if sweep.has_horizon else "action"
    if not (rows := sample.doubts[:SHOWN]):
        return
    more = f", of {len(sample.doubts):,} states in doubt" if len(sample.doubts) > SHOWN else ""
    yield paragraph(f"Where the best {decision} is least sure{more}:")
    chances = [[f"{a} {_percent(p)}" for a, p in row.actions.items()] for row in rows]
    shown = [", ".join(each[:SHOWN]) + ", ..." * (len(each) > SHOWN) for each in chances]
    yield TextTable.of({"state": [row.state for row in rows], "optimal in": shown})


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else ">99%" if share > 0.995 else f"{share:.0%}"


def record(sweep: Sweep) -> dict[str, Any]:
    data: dict[str, Any] = {"summary": list(map(_summary_record, sweep.summary))}
    data["failed"] = sum(len(sample.failed) for sample in sweep.samples)
    if sweep.draws:
        data |= {"draws": sweep.draws, "seed": sweep.seed, "notes": sweep.notes}
        data |= {"leads": [], "influences": [], "least_sure": []}
        for sample in sweep.samples:
            own = {"parameters": json_values(sample.parameters)}
            if sample.kept and sample.rivals[1:]:
                worth = {"value_of_information": json_number(sample.value_of_information.mean)}
                names = {"policies": [sample.policies[place] for place in sample.rivals]}
                data["leads"].append(own | names | _spread_record(sample.lead) | worth)
            data["least_sure"] += [own | each._asdict() for each in sample.doubts]
            data["influences"] += [
                own | {"outcome": outcome_name(sweep, sample)} | each._asdict()
                for each in sample.influences
            ]
    return data


def _summary_record(row: PolicySummary) -> dict[str, Any]:
    names = ("chance_best", "chance_best_margin", "regret", "regret_margin")
    return {
        "policy": row.policy,
        "parameters": json_values(row.parameters),
        **_spread_record(row.value),
        "measures": {name: _spread_record(each) for name, each in row.measures.items()},
        **{name: json_number(getattr(row, name)) for name in names},
    }


def _spread_record(spread: Spread) -> dict[str, Any]:
    return {name: json_number(number) for name, number in spread._asdict().items()}
