"""A solution for people: its tables, grids and notes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import groupby

import numpy as np

from mdpdsl.model.arithmetic import Mask, is_finite, magnitude
from mdpdsl.model.criterion import Constraint
from mdpdsl.model.model import Model
from mdpdsl.report import grids
from mdpdsl.report.columns import Column, choice_columns, shown, stacked, table_of
from mdpdsl.report.document import (
    LONGEST_UNCUT,
    Block,
    Cell,
    Cells,
    Code,
    Figure,
    Options,
    TextTable,
    cut,
    paragraph,
)
from mdpdsl.report.figures import accuracy, bound_figure, figure, figures, with_bounds_explained
from mdpdsl.report.selection import is_chosen, where_note
from mdpdsl.report.views import rules as rules_view
from mdpdsl.report.views.solution.data import of_choices, of_states, rules_of, tied_measures_of
from mdpdsl.report.wording import counted, is_chain, per_unit, under, value_name
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import command
from mdpdsl.solvers.results import Solution, SolverRun

MAX_STEP_COLUMNS = 6
METHODS = {
    "pi": "policy iteration",
    "vi": "value iteration",
    "mpi": "modified policy iteration",
    "lp": "linear program",
}
FEW_RULES = 6
CHEAP_CASES = 100_000
"""Past so many states over all steps, rules are sought only if they are asked for."""


def document(result: Solution, options: Options) -> list[Block]:
    if options.rules:
        return rules_view.document(rules_of(result, options), options)
    return with_bounds_explained(list(_blocks(result, options)))


def _blocks(result: Solution, options: Options) -> Iterator[Block]:
    yield _title(result)
    by_step = result.backwards is not None and not options.first_step
    chosen, gain = is_chosen(result.model, options.where), _only_gain(result)
    numbers = of_states(result)[gain is not None :]
    if gain is not None:
        yield paragraph(f"{value_name(result.model).capitalize()} from every state: ", gain)
    # Under constraints, the policy is the answer. Its biases and occupancies are the working.
    is_brief = bool(result.shadow_prices) and not (options.whole or options.q or result.program)
    numbers = [each for each in numbers if not (is_brief and each.key == "bias")]
    tied = tied_measures_of(result)
    if grids.fits_grid(result.model, options) and not by_step:
        yield from _grids(result, numbers, bool(tied))
    else:
        yield _states(result, numbers, chosen, options, by_step, bool(tied))
        yield from _few_rules(result, options)
    if of_choices(result, options) and not is_brief:
        yield _choices(result, chosen, options, by_step)
    if result.measures:
        yield _measures(result)
    if tied:
        names = f"the measure{'s' if len(tied) > 1 else ''} {listing(tied)}"
        yield paragraph(f"Another choice among the tied actions can change {names}.")
    yield from [*where_note(options), *_notes(result, gain)]
    if result.program:
        yield _program(result.program)
    if result.model.source.counts is not None:
        drawing = command("sweep", "--draws 1000", "(model, draws=1000)")
        advice = f"For that of the data, use {drawing}."
        yield paragraph(f"The error is of the arithmetic only. {advice}")


def _few_rules(result: Solution, options: Options) -> list[Block]:
    """What a table that is cut may hide, if a few lines can say it."""
    model = result.model
    steps = max(1, model.criterion.horizon)
    is_cut = len(model.states) > LONGEST_UNCUT and not options.whole and options.where is None
    is_plain = result.evaluated is None and result.temperature is None and model.has_choices_to_make
    if not (is_cut and is_plain and model.states.variables) or options.first_step:
        return []
    if result.backwards and steps * len(model.states) > CHEAP_CASES:
        return []
    from mdpdsl.analysis.rules import short_rules

    with suppress(MdpError):
        if found := short_rules(result, FEW_RULES):
            return [Code(found.text.splitlines())]
    return []


def _only_gain(result: Solution) -> Figure | None:
    """Under `average`, the gain, if its digits are the same in every state."""
    if result.bias is None:
        return None
    gains = result.bounded.values.at(result.values == result.values)
    ends = [gains.values.argmin(), gains.values.argmax(), gains.low.argmin(), gains.high.argmax()]
    gain = figure(*result.from_the_start)
    return gain if set(figures(*gains.at(ends))) == {gain} else None


def _title(result: Solution) -> Block:
    model, what = result.model, value_name(result.model, plural=True)
    if result.evaluated is not None:
        subject = what.capitalize() + under(result.evaluated)
    elif result.temperature is not None:
        subject = f"Soft {what} at temperature {result.temperature:g}"
    else:
        subject = f"Optimal {what}"
    error = accuracy(model.is_exact, result.error_bound)
    method = ", ".join(METHODS.get(each, each) for each in result.method.split("+"))
    return paragraph(f"{subject}, {model.criterion} ({method}, ", *error, ")")


def _decision(
    result: Solution, state: int, arrows: dict[str, str] | None = None, with_ties: bool = True
) -> str:
    """The optimal actions, or the policy's actions with their probabilities."""
    model, taken = result.model, result.policy.at(state)
    if result.policy.undefined is not None and result.policy.undefined[state]:
        return "-"
    if len(taken) > 1 and (arrows is None or len(set(taken.values())) > 1):
        bounds = result.policy_bounds
        probabilities = (
            figure(p, 0 if bounds is None else bounds[c]) for c, p in result.policy.rows[state]
        )
        return " | ".join(
            f"{(arrows or {}).get(a, a)} {p}" for a, p in zip(taken, probabilities, strict=True)
        )
    actions = list(taken)
    if with_ties and result.evaluated is None and len(taken) == 1:
        actions = [model.action(c) for c in model.choices(state) if result.backup.is_best[c]]
    return ", ".join(actions) if arrows is None else grids.as_arrows(actions, arrows)


def _needs_policy(result: Solution) -> bool:
    """At discount 1, following tied actions at will may never end, unless every step loses."""
    if result.endless is None or np.count_nonzero(result.backup.is_best) == len(result.policy):
        return False
    paid = result.model.reward.mean[result.backup.is_best]
    return not np.all(paid > 0 if result.model.minimise else paid < 0)


def _states(
    result: Solution, numbers: list[Column], chosen: Mask, options: Options, by_step: bool,
    ties_matter: bool,
) -> TextTable:  # fmt: skip
    model = result.model
    rows, left_out = cut(np.flatnonzero(chosen), options)
    states = rows.tolist()
    columns: Cells = {"state": model.states.labels(rows)}
    columns |= shown(numbers, rows)
    if by_step and not is_chain(model):
        columns |= _folded_steps(result, states, with_ties=not ties_matter)
    elif not is_chain(model):
        is_set = result.evaluated is None and result.policy.is_deterministic
        decisions = [_decision(result, state) or _idle(result.model, state) for state in states]
        if is_set and (ties_matter or _needs_policy(result)):
            columns["policy"] = [", ".join(result.policy.at(state)) for state in states]
        columns["best actions" if is_set else "policy"] = decisions
    return TextTable.of(columns, left_out)


def _folded_steps(result: Solution, states: Sequence[int], with_ties: bool) -> Cells:
    """A column for each interval of steps with one policy, or if those are many, one for all."""
    assert result.backwards is not None
    policies = (
        [_decision(step, s, None, with_ties) or _idle(step.model, s) for s in states]
        for step in result.backwards()
    )
    intervals, last = [], result.model.criterion.horizon
    for policy, steps in groupby(policies):
        first = last - sum(1 for _ in steps) + 1
        intervals.append((first, last, policy))
        last = first - 1
    intervals.reverse()
    if len(intervals) <= MAX_STEP_COLUMNS:
        return {_steps(first, last): policy for first, last, policy in intervals}

    def schedule(row: int) -> Iterator[str]:
        for decision, same in groupby(intervals, key=lambda interval: interval[2][row]):
            parts = list(same)
            yield f"{_steps(parts[0][0], parts[-1][1]).split()[1]}: {decision}"

    return {"policy by step": ["; ".join(schedule(row)) for row in range(len(states))]}


def _steps(first: int, last: int) -> str:
    return f"step {first}" if first == last else f"steps {first}-{last}"


def _grids(result: Solution, numbers: list[Column], ties_matter: bool) -> Iterator[Block]:
    model = result.model
    for title, cells in shown(numbers).items():
        if title == "bias":
            yield paragraph("Bias:")
        yield grids.as_grid(model, cells)
    arrows, states = grids.arrows_for(model), range(model.states.combinations)
    yield from grids.as_policy_grid(model, [_decision(result, state, arrows) for state in states])
    may_not_end = result.evaluated is None and _needs_policy(result)
    if may_not_end or ties_matter:
        endless = "Not every way through the ties ends. This policy attains the values:"
        yield paragraph(endless if may_not_end else "The measures are those of this policy:")
        chosen = [grids.as_arrows(result.policy.at(state), arrows) for state in states]
        yield from grids.as_policy_grid(model, chosen)


def _choices(result: Solution, chosen: Mask, options: Options, by_step: bool) -> TextTable:
    """Those of the first step. Occupancies that are not added up over the steps go by step."""
    by_step &= result.model.depends_on_time and result.occupancy is not None
    steps = result.steps if by_step else [result]
    tables = [_listed(step, chosen, options) for step in steps]
    columns = stacked("step", tables, first=1) if by_step else tables[0]
    if is_chain(result.model):
        columns = [column for column in columns if column.key != "action"]
    return table_of(columns, options)


def _listed(step: Solution, chosen: Mask, options: Options) -> list[Column]:
    model = step.model
    is_listed = chosen[model.state_of]
    if not options.q and step.occupancy is not None:
        is_listed &= step.occupancy[: len(is_listed)] != 0
    choices = np.flatnonzero(is_listed)
    numbers = (column.at(choices) for column in of_choices(step, options))
    return [*choice_columns(model, choices), *numbers]


def _measures(result: Solution) -> TextTable:
    constraints, names = result.model.constraints, list(result.measures)
    amounts = [
        figure(amount, bound) if amount == amount else "no limit"
        for amount, bound in result.bounded.measures.values()
    ]
    header = per_unit(result.model) if result.model.criterion.is_average else "from the start"
    columns: Cells = {"measure": names, header: amounts}
    if constraints:
        columns["constraint"] = [
            ", ".join(verdict(each, result) for each in constraints if each.measure == name)
            for name in names
        ]
    if result.shadow_prices:
        columns["shadow price"] = [_shadow_price(result, name) for name in names]
    return TextTable.of(columns)


def _shadow_price(result: Solution, name: str) -> Cell:
    if name in result.shadow_price_ranges:
        low, high = map(figure, result.shadow_price_ranges[name])
        return f"{low} to {high}"
    if name not in result.shadow_prices:
        return ""
    return figure(*result.bounded.shadow_prices[name])


def verdict(constraint: Constraint, result: Solution) -> str:
    text = str(constraint).removeprefix(f"{constraint.measure} ")
    if result.evaluated is None:
        return text
    amount, error = result.bounded.measures[constraint.measure]
    excess = (Fraction(amount) if magnitude(amount) < np.inf else amount) - constraint.bound
    excess = excess if constraint.relation == "<=" else -excess
    # A policy that is meant to sit on the bound has its probabilities rounded.
    rounding = 0 if result.model.is_exact else 1e-12 * magnitude(constraint.bound)
    if -error < excess <= error + rounding:
        return f"{text} (on the bound, to within {bound_figure(magnitude(excess) + error)})"
    return f"{text} ({'met' if excess <= 0 else 'not met'})"


def _notes(result: Solution, gain: Figure | None) -> Iterator[Block]:
    model, start = result.model, figure(*result.from_the_start)
    if gain is not None:
        if not result.shadow_prices:
            yield paragraph(
                f"A bias is the extra total {model.reward_word} of starting in that state."
            )
    elif model.start_is_given:
        yield paragraph(f"{value_name(model).capitalize()} from the start: ", start)
    elif result.measures or result.occupancy is not None:
        yield paragraph(
            "With no `start`, episodes begin uniformly among the states that are not terminal. "
            f"The {value_name(model)} from there is ", start, ".",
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


def _named(model: Model, marked: Mask) -> str:
    states = np.flatnonzero(marked)
    names = listing(model.states.labels(states[:8])) + (", ..." if len(states) > 8 else "")
    return f"{counted(len(states), 'state')}: {names}"


def _idle(model: Model, state: int) -> str:
    return "(terminal)" if is_finite(model.terminal_values[state]) else "(no feasible action)"
