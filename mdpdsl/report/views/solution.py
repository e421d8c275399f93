"""The result of `solve` or `evaluate`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import compress, groupby, pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.model.criterion import Constraint
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.states import label_of
from mdpdsl.model.transitions import offsets
from mdpdsl.report import grids
from mdpdsl.report.document import (
    LONGEST_UNCUT,
    Block,
    Cell,
    Code,
    Column,
    Columns,
    Figure,
    Labels,
    Options,
    Sheet,
    Table,
    paragraph,
)
from mdpdsl.report.figures import (
    accuracy,
    bound_figure,
    explained_bounds,
    fields,
    figure,
    figures,
    json_number,
    json_numbers,
    records,
    shown,
)
from mdpdsl.report.selection import chosen_states, cut, is_chosen, where_note
from mdpdsl.report.views import rules as rules_view
from mdpdsl.report.wording import counted, has_choices, is_chain, under, value_name
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.solvers.results import Solution, SolverRun

if TYPE_CHECKING:
    from mdpdsl.analysis.rules import Rules

MAX_STEP_COLUMNS = 6
FEW_RULES = 6
CHEAP_CASES = 100_000
"""Past so many states or choices, over all steps, rules that were not asked for try less hard."""
TAKES_WHERE = True


def _of_states(result: Solution) -> list[Column]:
    """The numbers of each state, in every format."""
    value = Column("value", result.values, result.bounds, value_name(result.model), "error_bound")
    return (
        [value] if result.bias is None else [value, Column("bias", result.bias, result.bias_bounds)]
    )


def _of_choices(result: Solution, options: Options) -> list[Column]:
    """The numbers of each state and action, in every format."""
    columns = []
    if options.q:
        columns.append(Column("q", result.backup.q, result.backup.bounds, "Q"))
        columns.append(Column("advantage", result.backup.advantage, result.backup.advantage_bounds))
    if result.occupancy is not None:
        columns.append(Column("occupancy", result.occupancy, result.occupancy_bounds))
    return columns


def document(result: Solution, options: Options) -> list[Block]:
    if options.rules:
        return rules_view.document(_rules(result, options), options)
    blocks: list[Block] = [_title(result)]
    by_step = result.backwards is not None and not options.first_step
    chosen, gain = is_chosen(result.model, options.where), _only_gain(result)
    numbers = _of_states(result)[gain is not None :]
    if grids.fits_grid(result.model, options) and not by_step:
        blocks += _grids(result, numbers)
    else:
        blocks.append(_states(result, numbers, chosen, options, by_step))
        blocks += _few_rules(result, options)
    if _of_choices(result, options):
        blocks.append(_choices(result, chosen, options))
    if result.measures:
        blocks.append(_measures(result))
    program = [_program(result.program)] if result.program else []
    notes = [*where_note(options), *_notes(result, gain), *program]
    return [*blocks, *notes, *explained_bounds(blocks)]


def _rules(result: Solution, options: Options) -> "Rules":
    from mdpdsl.analysis.rules import rules

    if options.q or options.first_step or options.where is not None:
        raise MdpError("rules cover every state and step, so they are shown alone")
    return rules(result)


def _few_rules(result: Solution, options: Options) -> list[Block]:
    """What a table that is cut may hide, if a few lines can say it."""
    model = result.model
    steps = max(1, model.criterion.horizon)
    is_cut = len(model.states) > LONGEST_UNCUT and not options.whole and options.where is None
    is_plain = result.evaluated is None and result.temperature is None and has_choices(model)
    if not (is_cut and is_plain and model.states.variables) or options.first_step:
        return []
    if result.backwards and steps * len(model.states) > CHEAP_CASES:
        return []
    from mdpdsl.analysis.rules import short_rules

    use_ties = steps * len(model.action_of) <= CHEAP_CASES
    with suppress(MdpError):
        if found := short_rules(result, FEW_RULES, use_ties):
            return [Code(found.text.splitlines())]
    return []


def _only_gain(result: Solution) -> Figure | None:
    """Under `average`, the gain, if its digits are the same in every state."""
    if result.bias is None:
        return None
    known = result.values == result.values
    gains, bounds = result.values[known], result.bounds[known]
    ends = [gains.argmin(), gains.argmax()]
    if not result.model.is_exact:
        ends += [(gains - bounds).argmin(), (gains + bounds).argmax()]
    gain = figure(result.start_value, result.start_bound)
    return gain if set(figures(gains[ends], bounds[ends])) == {gain} else None


def _title(result: Solution) -> Block:
    model, what = result.model, value_name(result.model, plural=True)
    if result.evaluated is not None:
        subject = what.capitalize() + under(result.evaluated)
    elif result.temperature is not None:
        subject = f"Soft {what} at temperature {result.temperature:g}"
    else:
        subject = f"Optimal {what}"
    error = accuracy(model.is_exact, result.error_bound)
    return paragraph(f"{subject}, {model.criterion} ({result.method}, ", *error, ")")


def _decision(result: Solution, state: int, arrows: dict[str, str] | None = None) -> str:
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
    if result.evaluated is None and len(taken) == 1:
        actions = [model.action(c) for c in model.choices(state) if result.backup.is_best[c]]
    return ", ".join(actions) if arrows is None else grids.as_arrows(actions, arrows)


def _needs_policy(result: Solution) -> bool:
    """At discount 1, following tied actions at will may never end, unless every step loses."""
    if result.endless is None or np.count_nonzero(result.backup.is_best) == len(result.policy):
        return False
    paid = result.model.reward.mean[result.backup.is_best]
    return not np.all(paid > 0 if result.model.minimise else paid < 0)


def _states(
    result: Solution, numbers: list[Column], chosen: Array, options: Options, by_step: bool
) -> Table:
    model = result.model
    rows, left_out = cut(np.flatnonzero(chosen), options)
    states = rows.tolist()
    columns: Columns = {"state": model.states.labels(rows)}
    columns |= shown(numbers, rows)
    if by_step and not is_chain(model):
        columns |= _folded_steps(result, states)
    elif not is_chain(model):
        is_set = result.evaluated is None and result.policy.is_deterministic
        decisions = [_decision(result, state) or "(terminal)" for state in states]
        if is_set and _needs_policy(result):
            columns["policy"] = [", ".join(result.policy.at(state)) for state in states]
        columns["best actions" if is_set else "policy"] = decisions
    return Table.of(columns, left_out)


def _folded_steps(result: Solution, states: Sequence[int]) -> Columns:
    """A column for each interval of steps with one policy, or if those are many, one for all."""
    assert result.backwards is not None
    policies = ([_decision(step, s) or "(terminal)" for s in states] for step in result.backwards())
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


def _grids(result: Solution, numbers: list[Column]) -> Iterator[Block]:
    model = result.model
    for title, cells in shown(numbers).items():
        yield from [paragraph("Bias:")] * (title == "bias")
        yield grids.as_grid(model, cells)
    arrows, states = grids.arrows_for(model), range(model.states.combinations)
    yield grids.as_policy_grid(model, [_decision(result, state, arrows) for state in states])
    if result.evaluated is None and _needs_policy(result):
        yield paragraph("Not every way through the ties ends. This policy attains the values:")
        chosen = [grids.as_arrows(result.policy.at(state), arrows) for state in states]
        yield grids.as_policy_grid(model, chosen)


def _choices(result: Solution, chosen: Array, options: Options) -> Table:
    model = result.model
    listed = chosen[model.state_of]
    if not options.q and result.occupancy is not None:
        listed &= result.occupancy != 0
    choices, left_out = cut(np.flatnonzero(listed), options)
    columns: Columns = {
        "state": model.states.labels(model.state_of[choices]),
        "action": [model.action(choice) for choice in choices.tolist()],
    }
    if is_chain(model):
        del columns["action"]
    columns |= shown(_of_choices(result, options), choices)
    if options.q:
        columns["advantage"] = [Figure("tie") if a[0] == "±" else a for a in columns["advantage"]]
    return Table.of(columns, left_out)


def _measures(result: Solution) -> Table:
    constraints, names = result.model.constraints, list(result.measures)
    amounts = [
        figure(amount, result.measure_bounds[name]) if amount == amount else "no limit"
        for name, amount in result.measures.items()
    ]
    columns: Columns = {"measure": names, "from the start": amounts}
    if constraints:
        columns["constraint"] = [
            ", ".join(verdict(each, result) for each in constraints if each.measure == name)
            for name in names
        ]
    if result.shadow_prices:
        columns["shadow price"] = [_shadow_price(result, name) for name in names]
    return Table.of(columns)


def _shadow_price(result: Solution, name: str) -> Cell:
    if name in result.shadow_price_ranges:
        low, high = map(figure, result.shadow_price_ranges[name])
        return f"{low} to {high}"
    if name not in result.shadow_prices:
        return ""
    return figure(result.shadow_prices[name], result.shadow_price_bounds[name])


def verdict(constraint: Constraint, result: Solution) -> str:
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


def _notes(result: Solution, gain: Figure | None) -> Iterator[Block]:
    model, start = result.model, figure(result.start_value, result.start_bound)
    if gain is not None:
        yield paragraph(f"{value_name(model).capitalize()} from every state: ", gain)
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


def _named(model: Model, marked: Array) -> str:
    states = np.flatnonzero(marked)
    names = listing(model.states.labels(states[:8])) + ", ..." * (len(states) > 8)
    return f"{counted(len(states), 'state')}: {names}"


def record(result: Solution, options: Options) -> dict[str, Any]:
    model = result.model
    labels = Labels(model.states, chosen_states(model, options))
    data: dict[str, Any] = {
        "criterion": result.criterion,
        "objective": "cost" if model.minimise else "reward",
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": result.error_bound,
        "start_value": json_number(result.start_value),
        "start_bound": result.start_bound,
        "start": "given" if model.start_is_given else "uniform",
        "states": _state_records(result, labels, options),
    }
    if result.policy.undefined is not None:
        data["no_value"] = model.states.labels(np.flatnonzero(result.policy.undefined))
    if result.temperature is not None:
        data["temperature"] = result.temperature
    if result.endless is not None:
        data["never_ends"] = model.states.labels(np.flatnonzero(result.endless))
    for key in ("measures", "measure_bounds", "shadow_prices", "shadow_price_bounds"):
        if amounts := getattr(result, key):
            data[key] = {name: json_number(amount) for name, amount in amounts.items()}
    if ranges := result.shadow_price_ranges:
        data["shadow_price_ranges"] = {
            name: list(map(json_number, ranges[name])) for name in ranges
        }
    if options.rules:
        data |= rules_view.record(_rules(result, Options()), options)
    if result.is_borderline:
        data["borderline"] = True
    if result.program:
        data["program"] = result.program._asdict()
    if result.backwards and not options.first_step:
        steps = enumerate(result.steps, 1)
        data["steps"] = [
            {"step": n, "states": _state_records(step, labels, options)} for n, step in steps
        ]
    return data


def _names(model: Model, choices: Array) -> list[str]:
    return objects(model.actions)[model.action_of[choices]].tolist()  # type: ignore[no-any-return]


def _by_state(model: Model, choices: Array, items: list[Any]) -> list[list[Any]]:
    """Split a list that goes with these choices."""
    start = np.searchsorted(choices, model.first_choice).tolist()
    return [items[low:high] for low, high in pairwise(start)]


def _by_action(model: Model, choices: Array, numbers: Array) -> list[dict[str, Any]]:
    pairs = list(zip(_names(model, choices), json_numbers(numbers), strict=True))
    return list(map(dict, _by_state(model, choices, pairs)))


def _for_each_state(model: Model, choices: Array, form: Callable[[list[str]], Any]) -> list[Any]:
    """`form` of the actions of each state's choices. Most have one, and share the result."""
    counts = np.bincount(model.state_of[choices], minlength=len(model.states))
    start, is_single = offsets(counts), counts == 1
    formed = np.empty(len(counts), object)
    singles = objects(form([action]) for action in model.actions)
    formed[is_single] = singles[model.action_of[choices[start[:-1][is_single]]]]
    names = _names(model, choices[np.repeat(~is_single, counts)])
    bounds = pairwise(offsets(counts[~is_single]).tolist())
    formed[~is_single] = objects(form(names[low:high]) for low, high in bounds)
    return formed.tolist()


def _best_actions(result: Solution, form: Callable[[list[str]], Any]) -> list[Any]:
    return _for_each_state(result.model, np.flatnonzero(result.backup.is_best), form)


def _state_records(result: Solution, labels: Labels, options: Options) -> list[dict[str, Any]]:
    model = result.model
    columns: dict[str, list[Any]] = {}
    columns |= {key: json_numbers(numbers) for key, numbers in fields(_of_states(result)).items()}
    if result.evaluated is None:
        columns["actions"] = _best_actions(result, list)
    policy = result.policy
    if policy.is_deterministic and len(policy.choices):
        sure = json_number(policy.probabilities.item(0))
        columns["policy"] = _for_each_state(model, policy.choices, lambda a: dict.fromkeys(a, sure))
    else:
        columns["policy"] = _by_action(model, policy.choices, policy.probabilities)
    if result.policy_bounds is not None:
        columns["policy_bound"] = _by_action(
            model, policy.choices, result.policy_bounds[policy.choices]
        )
    for key, numbers in fields(_of_choices(result, options)).items():
        columns[key] = _by_action(model, np.arange(len(numbers)), numbers)
    states = labels.indices
    if len(states) < len(model.states):
        columns = {key: [each[s] for s in states.tolist()] for key, each in columns.items()}
    rows = records({"state": labels, **columns})
    return rows if policy.undefined is None else list(compress(rows, ~policy.undefined[states]))


def sheet(result: Solution, options: Options) -> Sheet:
    """A row for each state; with Q-values or occupancies, for each choice; and for each step."""
    if options.rules:
        return rules_view.sheet(_rules(result, options), options)
    model = result.model
    if result.backwards is None or options.first_step:
        columns = _step_sheet(result, options)
    else:
        steps = [_step_sheet(step, options) for step in result.steps]
        columns = {"step": np.repeat(np.arange(len(steps)) + 1, [len(s["state"]) for s in steps])}
        columns |= {key: np.concatenate([step[key] for step in steps]) for key in steps[0]}
    if options.where is not None:
        kept = is_chosen(model, options.where)[columns["state"]]
        columns = {key: cells[kept] for key, cells in columns.items()}
    return [(k, Labels(model.states, c) if k == "state" else c) for k, c in columns.items()]


def _step_sheet(result: Solution, options: Options) -> dict[str, Array]:
    model = result.model
    columns = {"state": np.arange(len(model.states))} | fields(_of_states(result))
    if _of_choices(result, options):
        columns = _by_choice(result, columns | _variables(model), options)
    else:
        columns["policy"] = objects(_policy_cells(result.policy))
        if result.policy.undefined is not None:
            columns["policy"][result.policy.undefined] = ""
        if result.evaluated is None:
            columns["actions"] = objects(_best_actions(result, " | ".join))
        columns |= _variables(model)
    # The bounds come last, so that each other column keeps its place whether or not they apply.
    last = [key for key in columns if key.endswith("_bound") and not key.startswith("state.")]
    return {key: columns[key] for key in sorted(columns, key=last.__contains__)}


def _variables(model: Model) -> dict[str, Array]:
    """A column for each variable, to sort and filter by."""
    columns = {}
    for name, values, position in model.states.variables if len(model.states.variables) > 1 else ():
        used, codes = np.unique(position, return_inverse=True)
        kinds = ((Figure if isinstance(values[i], Real) else str, values[i]) for i in used.tolist())
        cells = objects(kind(label_of(value)) for kind, value in kinds)
        columns[f"state.{name}"] = np.append(cells[codes], objects([""] * len(model.states.named)))
    return columns


def _policy_cells(policy: Policy) -> list[str]:
    if policy.is_deterministic:
        return _for_each_state(policy.model, policy.choices, "".join)
    pairs = zip(
        _names(policy.model, policy.choices), json_numbers(policy.probabilities), strict=True
    )
    taken = [f"{action} prob {p}" for action, p in pairs]
    return list(map(" | ".join, _by_state(policy.model, policy.choices, taken)))


def _by_choice(result: Solution, of_states: dict[str, Array], options: Options) -> dict[str, Array]:
    """A terminal state keeps one row, without an action."""
    model, policy = result.model, result.policy
    choices = np.arange(len(model.action_of)) if options.q else policy.choices
    start = np.searchsorted(choices, model.first_choice)
    repeats, gaps = np.maximum(1, np.diff(start)), start[:-1][model.is_terminal]
    columns = {key: np.repeat(cells, repeats) for key, cells in of_states.items()}
    columns["action"] = np.insert(objects(_names(model, choices)), gaps, "")
    weights = policy.weights
    if policy.undefined is not None:
        weights = np.where(policy.undefined[model.state_of], np.nan, weights)
    numbers = fields([Column("probability", weights), *_of_choices(result, options)], choices)
    return columns | {key: np.insert(each, gaps, np.nan) for key, each in numbers.items()}
