"""A sweep: one row for each point and policy. For people, draws are only summed up."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mdpdsl.analysis.policy_changes import Change, ChangeAtStep
from mdpdsl.analysis.sweep import Sweep
from mdpdsl.analysis.sweep_runs import Run
from mdpdsl.analysis.sweep_summary import entries
from mdpdsl.model.arithmetic import Objects, objects
from mdpdsl.report.columns import Column, table_of, with_bounds
from mdpdsl.report.document import Block, Options, cut, paragraph
from mdpdsl.report.figures import bound_figure, figure, json_number, with_bounds_explained
from mdpdsl.report.views import sweep_summary
from mdpdsl.report.views.sweep_points import json_values, quantity, setting, written
from mdpdsl.report.wording import counted

CHANGES_SHOWN = 2
TIES_SHOWN = 5
NO_START = "The model has no start, so it is uniform over the non-terminal states."


def document(sweep: Sweep, options: Options) -> list[Block]:
    if sweep.draws and not options.best:
        title = f"{sweep.name}: {counted(sweep.draws, 'draw')}, seed {sweep.seed}"
        start = [] if sweep.start_is_given else [paragraph(NO_START)]
        return [paragraph(title), *sweep_summary.document(sweep, options), *start]
    rows, left_out = cut(np.arange(len(sweep.runs)), options)
    runs = [sweep.runs[row] for row in rows]
    columns = _numbers(sweep, runs)
    if any(run.compared_with is not None for run in sweep.runs):
        columns.append(Column("policy changes", [_changes(run) for run in runs]))
    if has_ties := any(run.tied_measures for run in sweep.runs):
        columns.append(Column("tied", [", ".join(run.tied_measures) for run in runs]))
    failed = sum(run.error is not None for run in sweep.runs)
    if failed:
        columns.append(_errors(runs))
    what = f"policy {sweep.policy}" if sweep.policy else "optimum"
    what = f"{len(sweep.policies)} policies" if sweep.compares else what
    title = f"{sweep.name}: {what} at {counted(len(sweep.runs) // len(sweep.policies), 'point')}"
    notes = [f"{failed:,} of the {'runs' if sweep.compares else 'points'} failed."] * (failed > 0)
    bounds = (b for run in sweep.runs for b in (run.start_bound or 0, *run.measure_bounds.values()))
    if bound := max(bounds):
        notes.append(f"Error bound: {bound_figure(bound)}.")
    if has_ties:
        notes.append("Another choice among tied actions can change the measures under 'tied'.")
    if sweep.has_horizon and any(run.changes for run in runs):
        notes.append("Step 1 is the first decision.")
    if not sweep.start_is_given:
        notes.append(NO_START)
    blocks: list[Block] = [paragraph(title), table_of(columns)._replace(left_out=left_out)]
    if notes:
        blocks.append(paragraph(" ".join(notes)))
    if sweep.has_table and sweep.compares:
        blocks += sweep_summary.document(sweep, options)
    return with_bounds_explained([*blocks, *(_best(sweep) if options.best else ())])


def _best(sweep: Sweep) -> Iterator[Block]:
    best = sweep.best
    if broken := sum(run.breaks_constraint for run in sweep.runs):
        yield paragraph(
            f"The policy breaks a constraint at {counted(broken, 'point')}, left out here."
        )
    if len(best) != 1:
        yield paragraph(
            f"{len(best):,} points tie for the best." if best else "No point is the best."
        )
    for run in best[:TIES_SHOWN]:
        point = setting(run.parameters) + (f", policy {run.policy}" if sweep.compares else "")
        value = figure(*run.from_the_start)
        yield paragraph(f"Best: {point}, with {quantity(sweep)} ", value)


def _numbers(sweep: Sweep, runs: Sequence[Run]) -> list[Column]:
    """The parameters, the value and the measures. A point that failed has only its parameters."""
    # The draws of a table have a column for each entry.
    points = [dict(entries("", run.parameters)) if sweep.draws else run.parameters for run in runs]
    if any(point.keys() != points[0].keys() for point in points):
        points = [run.parameters for run in runs]
    columns = [Column(x, [point[x] for point in points], written=written) for x in points[0]]

    def free(key: str) -> str:
        """A parameter or a measure keeps its name."""
        return free(f"{key}_") if key in (*points[0], *sweep.measure_names) else key

    if sweep.draws:
        columns.insert(len(sweep.vary), Column(free("draw"), np.array([run.draw for run in runs])))
    if has_gaps := sweep.compares or sweep.draws:
        columns.append(Column(free("policy"), [run.policy for run in runs]))
    values = objects(None if run.error else run.start_value for run in runs)
    bounds = objects(run.start_bound for run in runs)
    columns.append(Column("start_value", values, bounds, quantity(sweep), "start_bound"))
    if has_gaps:
        gaps, bounds = objects(run.gap for run in runs), objects(run.gap_bound for run in runs)
        columns.append(Column(free("gap"), gaps, bounds, "gap to the optimum", may_tie=True))
    for name in sweep.measure_names:
        values = objects(run.measures.get(name) for run in runs)
        bounds = objects(run.measure_bounds.get(name) for run in runs)
        columns.append(Column(name, values, bounds, bound_key=f"measure_bounds.{name}"))
    return columns


def _errors(runs: Sequence[Run]) -> Column:
    return Column("error", [run.error or "" for run in runs])


def _broken(runs: Sequence[Run]) -> Iterator[Column]:
    if (marks := np.array([run.breaks_constraint for run in runs], int)).any():
        yield Column("breaks_constraint", marks)


def _changes(run: Run) -> str:
    named = list(map(_change, run.changes[:CHANGES_SHOWN]))
    if more := run.changed_decisions - len(named):
        named.append(f"{more:,} more")
    return "; ".join(named)


def _change(change: Change | ChangeAtStep) -> str:
    when = f" at step {change.step}" if isinstance(change, ChangeAtStep) else ""
    return f"{change.state}{when}: {_either(change.before)} → {_either(change.after)}"


def _either(actions: Sequence[str]) -> str:
    if len(actions) > 3:
        return f"{actions[0]} or {len(actions) - 1:,} others"
    return " or ".join(actions) or "terminal"


def sheet(sweep: Sweep, options: Options) -> Iterator[Column]:
    runs = sweep.runs
    if sweep.draws and not options.best:
        yield from with_bounds([*_numbers(sweep, runs), _errors(runs), *_broken(runs)])
        return

    def if_compared(counts: Iterable[int]) -> Objects:
        pairs = zip(runs, counts, strict=True)
        return objects(None if run.compared_with is None else count for run, count in pairs)

    bounds = Column("error_bound", objects(run.error_bound for run in runs))
    changed = Column("changed_states", if_compared(run.changed_states for run in runs))
    yield from with_bounds([*_numbers(sweep, runs), bounds, changed, _errors(runs)])
    yield from _broken(runs) if sweep.compares else ()
    if sweep.has_horizon:
        yield Column("changed_decisions", if_compared(run.changed_decisions for run in runs))
        steps = (run.changes[0][-1] if run.changes else None for run in runs)
        yield Column("first_changed_step", objects(steps))
    if any(run.tied_measures for run in runs):
        yield Column("tied_measures", [" ".join(run.tied_measures) for run in runs])
    if options.best:
        best = set(map(id, sweep.best))
        yield Column("best", np.array([id(run) in best for run in runs], int))


def record(sweep: Sweep, options: Options) -> dict[str, Any]:
    data = sweep_summary.record(sweep) if sweep.samples else {}
    data["runs"] = list(map(_run_record, sweep.runs))
    return data | {"best": list(map(_run_record, sweep.best))} if options.best else data


def _run_record(run: Run) -> dict[str, Any]:
    point = {"parameters": json_values(run.parameters)}
    point |= {key: value for key in ("draw", "policy") if (value := getattr(run, key))}
    if run.error:
        return point | {"start_value": None, "error": run.error}
    if run.policy:
        point |= {"gap": json_number(run.gap), "gap_bound": json_number(run.gap_bound)}
        point |= {"breaks_constraint": True} if run.breaks_constraint else {}
    return point | {
        "start_value": json_number(run.start_value),
        "start_bound": json_number(run.start_bound),
        "error_bound": json_number(run.error_bound),
        "measures": {name: json_number(amount) for name, amount in run.measures.items()},
        "measure_bounds": {name: json_number(bound) for name, bound in run.measure_bounds.items()},
        **({"tied_measures": list(run.tied_measures)} if run.tied_measures else {}),
        "compared_with": run.compared_with,
        "changed_states": run.changed_states,
        "changed_decisions": run.changed_decisions,
        "changes": [change._asdict() for change in run.changes],
    }
