"""The result of `solve` or `evaluate`, for people. `solution_data` has it for programs."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Constraint, Model
from mdpdsl.report import grids
from mdpdsl.report.document import (
    LONGEST_UNCUT,
    Block,
    Cell,
    Document,
    Figure,
    Options,
    Table,
    counted,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import accuracy, bound_figure, explained_bounds, figure, figures
from mdpdsl.report.views.solution_data import record, sheet
from mdpdsl.runtime.errors import listing
from mdpdsl.solvers.results import Solution, SolverRun

__all__ = ["document", "record", "sheet"]

MAX_STEP_COLUMNS = 6


def document(result: Solution, options: Options) -> Document:
    blocks: list[Block] = [_title(result)]
    by_step = result.backwards is not None and not options.first_step
    if grids.fits_grid(result.model, options) and not by_step:
        blocks += _grids(result)
    else:
        blocks.append(_states(result, options, by_step))
    if options.q or result.occupancy is not None:
        blocks.append(_choices(result, options))
    if result.measures:
        blocks.append(_measures(result))
    program = [_program(result.program)] if result.program else []
    return [*blocks, *_notes(result), *program, *explained_bounds(blocks)]


def _title(result: Solution) -> Block:
    model = result.model
    what = "gains" if result.bias is not None else "costs" if model.minimise else "values"
    what = "costs per step" if result.bias is not None and model.minimise else what
    if result.evaluated is not None:
        subject = what.capitalize() + f" under the policy {result.evaluated}" * bool(
            result.evaluated
        )
    elif result.temperature is not None:
        subject = f"Soft {what} at temperature {result.temperature:g}"
    else:
        subject = f"Optimal {what}"
    return paragraph(
        f"{subject}, {model.criterion} ({result.method}, ",
        *accuracy(model.is_exact, result.error_bound),
        ")",
    )


def _value_name(result: Solution) -> str:
    if result.bias is not None:
        return "cost per step" if result.model.minimise else "gain"
    return "cost" if result.model.minimise else "value"


def _decision(result: Solution, state: int, arrows: dict[str, str] | None = None) -> str:
    """The optimal actions, or the policy's actions with their probabilities."""
    model, taken = result.model, result.policy.at(state)
    if result.policy.undefined is not None and result.policy.undefined[state]:
        return "-"
    if len(taken) > 1 and (arrows is None or len(set(taken.values())) > 1):
        bounds = result.policy_bounds
        shares = (
            figure(p, 0 if bounds is None else bounds[c]) for c, p in result.policy.rows[state]
        )
        return " | ".join(
            f"{(arrows or {}).get(a, a)} {p}" for a, p in zip(taken, shares, strict=True)
        )
    actions = list(taken)
    if result.evaluated is None and len(taken) == 1:
        actions = [model.action(c) for c in model.choices(state) if result.backup.is_best[c]]
    return ", ".join(actions) if arrows is None else grids.as_arrows(actions, arrows)


def _needs_policy(result: Solution) -> bool:
    """At discount 1, following tied actions at will may never end, unless every step loses."""
    if result.endless is None or np.count_nonzero(result.backup.is_best) == len(result.policy):
        return False
    paid = result.model.reward.mean[result.backup.is_best]
    return not np.all(paid > 0 if result.model.minimise else paid < 0)


def _states(result: Solution, options: Options, by_step: bool) -> Table:
    model = result.model
    rows = rows_to_show(len(model.states), options)
    states = rows.tolist()
    columns: dict[str, Sequence[Cell]] = {"state": model.states.labels(rows)}
    columns[_value_name(result)] = figures(result.values[rows], result.bounds[rows])
    if result.bias is not None and result.bias_bounds is not None:
        columns["bias"] = figures(result.bias[rows], result.bias_bounds[rows])
    if by_step:
        columns |= _folded_steps(result, states)
    else:
        is_set = result.evaluated is None and result.policy.is_deterministic
        decisions = [_decision(result, state) or "(terminal)" for state in states]
        if is_set and _needs_policy(result):
            columns["policy"] = [", ".join(result.policy.at(state)) for state in states]
        columns["best actions" if is_set else "policy"] = decisions
    return Table(list(columns), list(columns.values()), len(model.states) - len(rows))


def _folded_steps(result: Solution, states: Sequence[int]) -> dict[str, Sequence[Cell]]:
    """A column for each stretch of steps with one policy, or for many, one story a state."""
    assert result.backwards is not None
    policies = ([_decision(step, s) or "(terminal)" for s in states] for step in result.backwards())
    stretches, last = [], result.model.criterion.horizon
    for policy, steps in groupby(policies):
        first = last - sum(1 for _ in steps) + 1
        stretches.append((first, last, policy))
        last = first - 1
    stretches.reverse()
    if len(stretches) <= MAX_STEP_COLUMNS:
        return {_steps(first, last): policy for first, last, policy in stretches}

    def story(row: int) -> Iterator[str]:
        for decision, same in groupby(stretches, key=lambda stretch: stretch[2][row]):
            parts = list(same)
            yield f"{_steps(parts[0][0], parts[-1][1]).split()[1]}: {decision}"

    return {"policy by step": ["; ".join(story(row)) for row in range(len(states))]}


def _steps(first: int, last: int) -> str:
    return f"step {first}" if first == last else f"steps {first}-{last}"


def _grids(result: Solution) -> Iterator[Block]:
    model = result.model
    yield grids.as_grid(model, figures(result.values, result.bounds))
    if result.bias is not None and result.bias_bounds is not None:
        yield paragraph("Bias:")
        yield grids.as_grid(model, figures(result.bias, result.bias_bounds))
    arrows, states = grids.arrows_for(model), range(model.states.combinations)
    yield grids.as_policy_grid(model, [_decision(result, state, arrows) for state in states])
    if result.evaluated is None and _needs_policy(result):
        yield paragraph("Not every way through the ties ends. This policy attains the values:")
        chosen = [grids.as_arrows(result.policy.at(state), arrows) for state in states]
        yield grids.as_policy_grid(model, chosen)


def _choices(result: Solution, options: Options) -> Table:
    model = result.model
    listed = np.arange(len(model.action_of))
    if not options.q and result.occupancy is not None:
        listed = np.flatnonzero(result.occupancy != 0)
    choices = listed[rows_to_show(len(listed), options)]
    columns: dict[str, Sequence[Cell]] = {
        "state": model.states.labels(model.state_of[choices]),
        "action": [model.action(choice) for choice in choices.tolist()],
    }
    if options.q:
        backup = result.backup
        columns["Q"] = figures(backup.q[choices], backup.bounds[choices])
        advantages = figures(backup.advantage[choices], backup.advantage_bounds[choices])
        columns["advantage"] = [Figure("tie") if a[0] == "±" else a for a in advantages]
    if result.occupancy is not None:
        bounds = 0 if result.occupancy_bounds is None else result.occupancy_bounds[choices]
        columns["occupancy"] = figures(result.occupancy[choices], bounds)
    return Table(list(columns), list(columns.values()), len(listed) - len(choices))


def _measures(result: Solution) -> Table:
    constraints, names = result.model.constraints, list(result.measures)
    amounts = [
        figure(amount, result.measure_bounds[name]) if amount == amount else "no limit"
        for name, amount in result.measures.items()
    ]
    columns: dict[str, Sequence[Cell]] = {"measure": names, "from the start": amounts}
    if constraints:
        columns["constraint"] = [
            ", ".join(_verdict(each, result) for each in constraints if each.measure == name)
            for name in names
        ]
    if result.shadow_prices:
        columns["shadow price"] = [_shadow_price(result, name) for name in names]
    return Table(list(columns), list(columns.values()))


def _shadow_price(result: Solution, name: str) -> Cell:
    if name in result.shadow_price_ranges:
        low, high = map(figure, result.shadow_price_ranges[name])
        return f"{low} to {high}"
    if name not in result.shadow_prices:
        return ""
    return figure(result.shadow_prices[name], result.shadow_price_bounds[name])


def _verdict(constraint: Constraint, result: Solution) -> str:
    text = str(constraint).removeprefix(f"{constraint.measure} ")
    if result.evaluated is None:
        return text
    amount, error = result.measures[constraint.measure], result.measure_bounds[constraint.measure]
    excess = (Fraction(amount) if abs(amount) < np.inf else amount) - constraint.bound
    excess = excess if constraint.relation == "<=" else -excess
    # A policy that is meant to sit on the bound has its probabilities rounded.
    rounding = 0 if result.model.is_exact else 1e-12 * abs(constraint.bound)
    if -error < excess <= error + rounding:
        return f"{text} (on the bound, to within {bound_figure(abs(excess) + error)})"
    return f"{text} ({'met' if excess <= 0 else 'not met'})"


def _notes(result: Solution) -> Iterator[Block]:
    model, start = result.model, figure(result.start_value, result.start_bound)
    if model.start_is_given:
        yield paragraph(f"{_value_name(result).capitalize()} from the start: ", start)
    elif result.measures or result.occupancy is not None:
        yield paragraph(
            "With no `start`, episodes begin uniformly among the states that are not terminal. "
            f"The {_value_name(result)} from there is ", start, ".",
        )  # fmt: skip
    if model.constraints and result.evaluated is None:
        yield paragraph("Under constraints, the policy is optimal from the start only.")
        if result.shadow_price_ranges:
            yield paragraph(
                "A shadow price is a range where it is not known more closely, or at a kink, "
                "where loosening the bound gains less than tightening it loses."
            )
        if result.is_borderline:
            yield paragraph(
                "The constraints can be met only just, if at all. This is the optimum if they may "
                "be missed by the error bounds of the measures. The strict one may be worse."
            )
        mixed = np.flatnonzero(result.policy.rows.lengths > 1)
        if len(model.states) > LONGEST_UNCUT and not result.backwards:
            for state in mixed[:8].tolist():
                yield paragraph(
                    f"It is random in {model.states[state]}: {_decision(result, state)}"
                )
    if (undefined := result.policy.undefined) is not None and undefined.any():
        reason = "The start cannot reach them so early"
        if model.steps_known is None:
            reason = "The policy never gets there from the start, and has no legal way on from them"
        yield paragraph(f"No value is given for {_named(model, undefined)}. {reason}.")
    if result.endless is not None and result.endless.any():
        yield paragraph(f"The policy may never end from {_named(model, result.endless)}")


def _program(run: SolverRun) -> Block:
    size = f"{counted(run.variables, 'variable')} and {counted(run.constraints, 'constraint')}"
    steps = "" if run.iterations is None else f" in {counted(run.iterations, 'iteration')}"
    status = "" if run.status == "optimal" else f", with the status {run.status}"
    return paragraph(f"{run.solver} solved a linear program of {size}{steps}{status}.")


def _named(model: Model, marked: Array) -> str:
    states = np.flatnonzero(marked)
    names = listing(model.states.labels(states[:8])) + ", ..." * (len(states) > 8)
    return f"{counted(len(states), 'state')}: {names}"
