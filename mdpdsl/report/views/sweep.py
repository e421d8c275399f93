"""A sweep: one row for each point."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from mdpdsl.analysis.policy_changes import Change, ChangeAtStep
from mdpdsl.analysis.sweep import Sweep
from mdpdsl.analysis.sweep_runs import Run
from mdpdsl.model.arithmetic import Objects, as_written, objects, rational
from mdpdsl.report.columns import Column, shown, with_bounds
from mdpdsl.report.document import Block, Figure, Options, TextTable, paragraph
from mdpdsl.report.figures import bound_figure, explained_bounds, figure, json_number
from mdpdsl.report.selection import cut
from mdpdsl.report.wording import counted

CHANGES_SHOWN = 2
TIES_SHOWN = 5


def quantity(sweep: Sweep) -> str:
    if sweep.is_gain:
        unit = "unit of time" if sweep.is_timed else "step"
        return f"{'cost' if sweep.minimise else 'reward'} per {unit}"
    return "start cost" if sweep.minimise else "start value"


def is_number(value: Any) -> bool:
    return type(value) in (int, float, Fraction) and abs(value) < 1e300


def written(value: Any) -> str:
    """A parameter's value, as the caller would type it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        pairs = (f"{written(key)}: {written(entry)}" for key, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, bool):
        return str(value).lower()
    return Figure(as_written(rational(value))) if is_number(value) else str(value)


def document(sweep: Sweep, options: Options) -> list[Block]:
    rows, left_out = cut(np.arange(len(sweep.runs)), options)
    runs = [sweep.runs[row] for row in rows]
    columns = _numbers(sweep, runs)
    if any(run.compared_with is not None for run in sweep.runs):
        columns.append(Column("policy changes", [_changes(run) for run in runs]))
    if has_ties := any(run.tied_measures for run in sweep.runs):
        columns.append(Column("tied", [", ".join(run.tied_measures) for run in runs]))
    failed = sum(run.error is not None for run in sweep.runs)
    if failed:
        columns.append(Column("error", [run.error or "" for run in runs]))
    what = f"policy {sweep.policy}" if sweep.policy else "optimum"
    title = f"{sweep.name}: {what} at {counted(len(sweep.runs), 'point')}"
    notes = [f"{failed:,} of the points failed."] if failed else []
    bounds = (b for run in sweep.runs for b in (run.start_bound or 0, *run.measure_bounds.values()))
    if bound := max(bounds):
        notes.append(f"Error bound: {bound_figure(bound)}.")
    if has_ties:
        notes.append("Another choice among tied actions can change the measures under 'tied'.")
    if sweep.has_horizon and any(run.changes for run in runs):
        notes.append("Step 1 is the first decision.")
    if not sweep.start_is_given:
        notes.append("The model has no start, so it is uniform over the non-terminal states.")
    # A parameter may have the name of another column, so they cannot share one dict.
    titles, cells = zip(*(shown([column]).popitem() for column in columns), strict=True)
    table = TextTable(titles, cells, left_out)
    blocks: list[Block] = [paragraph(title), table]
    if notes:
        blocks.append(paragraph(" ".join(notes)))
    return [*blocks, *(_best(sweep) if options.best else ()), *explained_bounds(blocks)]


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
        point = ", ".join(f"{name}={written(value)}" for name, value in run.parameters.items())
        value = figure(*run.from_the_start)
        yield paragraph(f"Best: {point}, with {quantity(sweep)} ", value)


def _numbers(sweep: Sweep, runs: Sequence[Run]) -> list[Column]:
    """The parameters, the value and the measures. A point that failed has only its parameters."""
    columns = [
        Column(name, [run.parameters[name] for run in runs], written=written) for name in sweep.vary
    ]
    values = objects(None if run.error else run.start_value for run in runs)
    bounds = objects(run.start_bound for run in runs)
    columns.append(Column("start_value", values, bounds, quantity(sweep), "start_bound"))
    for name in sweep.measure_names:
        values = objects(run.measures.get(name) for run in runs)
        bounds = objects(run.measure_bounds.get(name) for run in runs)
        columns.append(Column(name, values, bounds, bound_key=f"measure_bounds.{name}"))
    return columns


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

    def if_compared(counts: Iterable[int]) -> Objects:
        pairs = zip(runs, counts, strict=True)
        return objects(None if run.compared_with is None else count for run, count in pairs)

    yield from with_bounds(
        [
            *_numbers(sweep, runs),
            Column("error_bound", objects(run.error_bound for run in runs)),
            Column("changed_states", if_compared(run.changed_states for run in runs)),
            Column("error", [run.error or "" for run in runs]),
        ]
    )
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
    data = {"runs": list(map(_run_record, sweep.runs))}
    return data | {"best": list(map(_run_record, sweep.best))} if options.best else data


def _run_record(run: Run) -> dict[str, Any]:
    parameters = {name: _json_value(value) for name, value in run.parameters.items()}
    if run.error:
        return {"parameters": parameters, "start_value": None, "error": run.error}
    return {
        "parameters": parameters,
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


def _json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {str(key): _json_value(entry) for key, entry in value.items()}
    if is_number(value):
        return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(value)
    return value if isinstance(value, bool) else str(value)
