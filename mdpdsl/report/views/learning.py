"""The result of `learn`: what was learned, beside the exact answer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mdpdsl.learning.results import Comparison, Learning
from mdpdsl.learning.simulator import models_of
from mdpdsl.model.model import Model
from mdpdsl.report import grids
from mdpdsl.report.columns import Column, by_action, records, shown
from mdpdsl.report.document import (
    LONGEST_UNCUT,
    Block,
    Cell,
    Cells,
    Options,
    TextTable,
    cut,
    paragraph,
)
from mdpdsl.report.figures import accuracy, figure, json_number, json_numbers
from mdpdsl.report.views import weights
from mdpdsl.report.views.samples import (
    DIGITS,
    curve_record,
    entry_columns,
    estimate,
    margin_column,
    margins,
    mean_loss,
    run_length,
    state_columns,
)
from mdpdsl.report.wording import cost_or, counted, under
from mdpdsl.runtime.errors import listing
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.checks import steps_of

FEW_ESTIMATES = 12
COUNTS = ("seed", "runs", "steps", "episodes", "cut_short")


def document(result: Learning, options: Options) -> list[Block]:
    """How the learner did comes first, and how it was run comes last."""
    subject = f"{result.learner.name()}{under(result.policy_name, 'for')}"
    how = f"{subject}, {result.model.criterion}: {run_length(result)}, seed {result.seed}"
    ending = map(paragraph, [*result.notes, how])
    return [*_learned(result, options), *_experience(result), *ending]


def _learned(result: Learning, options: Options) -> Iterator[Block]:
    model, predicts, count = result.model, result.learner.predicts, len(result.estimates)
    is_asked = options.whole or options.q
    if linear := result.linear:
        yield from [paragraph(*weights.verdict(result, linear)), *_gain(result)]
        yield from weights.blocks(result, linear, options)
        if count > FEW_ESTIMATES and not is_asked:
            yield paragraph(f"Add {Option.ALL} to list what they give in each state.")
            return
    else:
        yield from [*map(paragraph, filter(None, [_verdict(result), result.cause])), *_gain(result)]
    if result.comparison and not predicts:
        yield _loss(result, result.comparison)
    if result.runs > 1:
        means = "Learned numbers are means over the runs, "
        means += "and ± is for those means, at 95% confidence."
        if result.learner.is_softmax:
            means += " The policy has the mean of the runs' probabilities."
        elif not predicts:
            means += " A learned value is the mean of each run's own; greedy is for the mean Q."
        yield paragraph(means)
    if model.criterion.horizon:
        yield paragraph("At the first decision:")
    yield from _grids(result) if grids.fits_grid(model, options) else [_states(result, options)]
    if not predicts and (is_asked or count <= LONGEST_UNCUT):
        yield _q(result, options)
    elif not predicts:
        yield paragraph(f"Add {Option.Q} to list the {count:,} values of Q.")
    if result.comparison:
        yield _largest_error(result, result.comparison)


def _verdict(result: Learning) -> str:
    if result.comparison is None:
        return "Nothing was compared, so it is not known whether this has converged."
    letter, in_a_run = result.learner.letter, " in a typical run" if result.runs > 1 else ""
    if count := result.comparison.unconverged:
        share = f"{count:,} of the {int(result.is_reachable.sum()):,} estimates of {letter}"
        return f"Not converged: {share} {'is' if count == 1 else 'are'} over 5% off{in_a_run}."
    policy = f"the {result.learner.policy_word} policy"
    loses = f", but {policy} is not optimal" if result.policy_loss else ""
    return f"Every estimate of {letter} is within 5%{in_a_run}{loses}."


def _gain(result: Learning) -> Iterator[Block]:
    if not result.gain:
        return
    parts = ["Learned gain: ", *estimate(result.gain, DIGITS)]
    if known := result.comparison:
        parts += [", where the exact one is ", figure(*known.solution.from_the_start)]
        parts.append(
            ". The estimates are of the bias, shifted by a constant to match the exact one"
        )
    yield paragraph(*parts, ".")


def _decisions(result: Learning, states: Sequence[int]) -> dict[str, list[list[str]]]:
    model, policy, comparison = result.model, result.policy, result.comparison
    if result.learner.predicts or policy is None:
        return {}
    decisions = {}
    if not result.learner.is_softmax:
        decisions["greedy"] = [list(policy.at(state)) for state in states]
    if comparison:
        is_best = comparison.solution.backup.is_best
        decisions["optimal"] = [
            [model.action(c) for c in model.choices(state) if is_best[c]] for state in states
        ]
    return decisions


def _chances(result: Learning, state: int, most: int, arrows: Mapping[str, str]) -> str:
    """The likeliest actions of a softmax policy, each with its probability."""
    assert result.policy is not None
    ranked = sorted(result.policy.at(state).items(), key=lambda each: -each[1])
    shares = [f"{arrows.get(action, action)} {figure(p, 0, DIGITS)}" for action, p in ranked[:most]]
    return " | ".join([*shares, "..."] if len(ranked) > most > 1 else shares)


def _values(result: Learning, with_margins: bool = False) -> Iterator[Column]:
    word = "bias" if result.gain else cost_or(result.model, "value")
    yield Column(f"learned {word}", result.values, significant=DIGITS)
    if with_margins:
        yield margin_column(result.value_margins)
    if result.comparison:
        yield Column(f"exact {word}", *result.comparison.values, significant=DIGITS)


def _states(result: Learning, options: Options) -> TextTable:
    model = result.model
    states, left_out = cut(np.arange(len(model.states)), options)
    columns: Cells = {"state": model.states.labels(states)}
    columns |= shown(_values(result, with_margins=result.runs > 1), states)
    idle = ["(terminal)" if is_end else "-" for is_end in model.is_end[states]]
    if result.learner.is_softmax:
        chances = (_chances(result, state, 4, {}) for state in states)
        columns["softmax policy"] = [each or no for each, no in zip(chances, idle, strict=True)]
    for name, decisions in _decisions(result, states.tolist()).items():
        columns[name] = [listing(each, 4) or no for each, no in zip(decisions, idle, strict=True)]
    # It is the first decision that counts, and a terminal state needs no remark.
    entries = np.arange(len(model.states)) if result.learner.predicts else model.first_choice[:-1]
    is_reachable = result.is_reachable.take(entries, mode="clip") | model.is_terminal
    if not is_reachable.all():
        columns[""] = ["" if each else "cannot be reached" for each in is_reachable[states]]
    return TextTable.of(columns, left_out)


def _grids(result: Learning) -> Iterator[Block]:
    model = result.model
    states, arrows = range(model.states.combinations), grids.arrows_for(model)
    for name, cells in shown(_values(result)).items():
        yield paragraph(f"{str(name).capitalize()}{'es' if result.gain else 's'}:")
        yield grids.as_grid(model, cells)
    if result.learner.is_softmax:
        yield paragraph("The softmax policy's likeliest actions, with their probabilities:")
        yield from grids.as_policy_grid(model, [_chances(result, s, 1, arrows) for s in states])
    for name, decisions in _decisions(result, states).items():
        yield paragraph(f"{name.capitalize()} actions:")
        yield from grids.as_policy_grid(
            model, [grids.as_arrows(each, arrows) for each in decisions]
        )


def _estimates(result: Learning) -> list[Column]:
    """The numbers of each estimate. The titles are for Q, as V is shown with the states."""
    name = "value" if result.learner.predicts else "q"
    columns = [
        Column(name, result.estimates, title="learned Q"),
        Column("margin", result.margins),
    ]
    if known := result.comparison:
        columns.append(
            Column(f"exact_{name}", known.exact, known.exact_bounds, "exact Q", "exact_bound")
        )
    columns.append(Column("visits", result.visits, title="tries"))
    if result.learner.is_softmax and result.policy is not None:
        weights = np.concatenate([then.weights for then in steps_of(result.policy)])
        columns.append(Column("probability", weights))
    return columns


def _q(result: Learning, options: Options) -> TextTable:
    pairs, left_out = cut(np.arange(len(result.estimates)), options)
    learned, _, *others = (each._replace(significant=DIGITS) for each in _estimates(result))
    margin = [margin_column(result.margins)] if result.runs > 1 else []
    columns = shown(entry_columns(result, pairs)) | shown([learned, *margin, *others], pairs)
    return TextTable.of(columns, left_out)


def _largest_error(result: Learning, comparison: Comparison) -> Block:
    letter, noun = ("V", "state") if result.learner.predicts else ("Q", "pair")
    scope = f"the {counted(int(result.is_reachable.sum()), noun)} that can be reached"
    parts: list[Cell] = [f"Largest error of {letter}, over {scope}: "]
    bound = comparison.exact_bounds[result.is_reachable & np.isfinite(comparison.exact)]
    parts.append(figure(comparison.max_error, bound.max(initial=0), significant=3))
    if result.runs > 1:
        parts += [" for the mean of the runs, and ", *estimate(comparison.largest_errors.at(-1))]
        parts.append(" for one run")
    return paragraph(*parts, ".")


def _loss(result: Learning, comparison: Comparison) -> Block:
    policy = f"the {result.learner.policy_word} policy"
    if (loss := comparison.policy_loss) is None:
        parts: list[Cell] = [f"The exact value of {policy} is out of reach"]
    else:
        best = figure(*comparison.solution.from_the_start)
        error = comparison.loss_bound or 0.0
        parts = [f"Loss of {policy} from the start: "]
        parts.append(figure(loss, error if loss else 0, significant=3))
        if error and not loss:
            parts += [" (", *accuracy(False, error), ")"]
        parts += [", against an optimum of ", best]
        if result.learner.is_softmax and comparison.policy_value is not None:
            value = figure(comparison.policy_value, comparison.policy_value_bound or 0)
            parts += [f". Its exact {cost_or(result.model, 'value')} is ", value]
    if (losses := comparison.run_losses) and result.learner.is_softmax:
        parts += [f". On their own, the first {len(losses)} runs lose ", mean_loss(result)]
        parts.append(" on average")
    elif losses:
        parts.append(
            f". On their own, {losses.count(0)} of the first {len(losses)} runs lose nothing"
        )
    return paragraph(*parts, ".")


def can_end(model: Model) -> bool:
    return bool(model.is_terminal.any()) or model.criterion.has_horizon


def _experience(result: Learning) -> Iterator[Block]:
    untried = result.never_tried
    heading = "States never visited" if result.learner.predicts else "Pairs never tried"
    columns = shown(entry_columns(result, untried[:4])).values()
    names = "; ".join(" ".join(map(str, row)) for row in zip(*columns, strict=True))
    more = "; ..." if len(untried) > 4 else ""
    if len(untried) and not result.linear:
        yield paragraph(f"{heading}: {len(untried):,} ({names}{more}).")
    if not result.episodes:
        return
    episodes, short = (f"{x:,.1f}".removesuffix(".0") for x in (result.episodes, result.cut_short))
    limit = counted(result.budget.max_steps, "step")
    parts: list[Cell] = [f"Episodes in a run: {episodes}; the limit of {limit} cut {short} short."]
    if not can_end(result.model):
        parts = [f"The task never ends, so it is begun again every {limit}: {episodes} episodes."]
    if not np.isnan(result.late_return.mean):
        parts.append(f" Mean {cost_or(result.model, 'return')} while learning, in the last fifth")
        parts += [", up to any cut: " if result.cut_short else ": "]
        parts += [*estimate(result.late_return), "."]
    yield paragraph(*parts)
    if curve := result.curve:
        parts = [f"Mean {curve.quantity}: ", *estimate(curve.overall), " in the whole run, and "]
        yield paragraph(*parts, *estimate(curve.late), " in its last fifth.")


def sheet(result: Learning, options: Options) -> list[Column]:
    """A row for each estimate, apart from those of terminal states."""
    entries = np.arange(len(result.estimates))
    if result.learner.predicts:
        entries = entries[~np.concatenate([then.is_terminal for then in models_of(result.model)])]
    return [*entry_columns(result, entries), *(each.at(entries) for each in _estimates(result))]


def record(result: Learning, options: Options) -> dict[str, Any]:
    model, comparison, predicts = result.model, result.comparison, result.learner.predicts
    states = [*state_columns(result), Column("value_margin", result.value_margins)]
    if comparison:
        states.append(Column("exact_value", comparison.values.values))
        states.append(Column("exact_bound", comparison.values.bounds))
    if comparison and not predicts:
        states.append(Column("exact_q", by_action(model, comparison.exact)))
        states.append(Column("exact_q_bounds", by_action(model, comparison.exact_bounds)))
    data: dict[str, Any] = {
        "criterion": model.criterion.kind,
        "objective": model.reward_word,
        "algorithm": result.learner.algorithm,
        "settings": {name: str(value) for name, value in result.learner.settings.items()},
        **{name: getattr(result, name) for name in COUNTS},
        "states": records(states),
        "converged": result.converged,
        "max_q_error": result.max_q_error,
        "max_value_error": result.max_error if predicts else None,
        "policy_loss": json_number(result.policy_loss),
        "never_tried": records(entry_columns(result, result.never_tried)),
        "episode_returns": json_numbers(result.episode_returns),
        "episode_return_margins": margins(result.returns),
        "late_return": json_number(result.late_return.mean),
        "curve": curve_record(result),
        "notes": [*filter(None, [result.cause]), *result.notes],
    }
    if result.linear:
        data |= weights.record(result, result.linear)
    if result.gain:
        data["gain"] = json_number(result.gain.mean)
    if comparison:
        data["policy_loss_bound"] = json_number(comparison.loss_bound)
        data["policy_value"] = json_number(comparison.policy_value)
        data["policy_value_bound"] = json_number(comparison.policy_value_bound)
        data["run_losses"] = [json_number(loss) for loss in comparison.run_losses]
        data["errors"] = {
            f"after_{result.budget.unit}s": result.checkpoints.tolist(),
            "largest": json_numbers(comparison.largest_errors.mean),
            "largest_margins": margins(comparison.largest_errors),
            "rms": json_numbers(comparison.rms_errors.mean),
            "rms_margins": margins(comparison.rms_errors),
        }
    return data
