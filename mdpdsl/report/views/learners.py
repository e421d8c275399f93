"""The result of `compare_learners`: a row for each learner."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.learning.results import Curve, Learners, Learning
from mdpdsl.learning.statistics import Band
from mdpdsl.report.columns import Column, table_of
from mdpdsl.report.document import Block, Cell, Options, cut, paragraph
from mdpdsl.report.figures import figure, json_number
from mdpdsl.report.views import weights
from mdpdsl.report.views.learning import can_end
from mdpdsl.report.views.samples import (
    DIGITS,
    band_columns,
    curve_record,
    estimate,
    mean_loss,
    run_length,
)
from mdpdsl.report.wording import under
from mdpdsl.runtime.errors import listing
from mdpdsl.runtime.options import Option

FEW = 3


def curve_of(result: Learning) -> Curve:
    assert result.curve
    return result.curve


def has_one_model(result: Learners) -> bool:
    """Not so if a parameter is varied. Returns and optima then differ between the learners."""
    return len({id(each.model) for each in result.learners.values()}) == 1


def shared_settings(result: Learners) -> str:
    """The settings that all learners have alike."""
    first, *others = (each.learner for each in result.learners.values())
    return first.written(
        name
        for name, value in first.settings.items()
        if name not in result.varied and all(o.settings.get(name) == value for o in others)
    )


def document(result: Learners, options: Options) -> list[Block]:
    first = next(iter(result.learners.values()))
    setting = ", ".join(filter(None, [shared_settings(result), str(result.model.criterion)]))
    title = f"Each learner{under(first.policy_name, 'for')} has {run_length(first)}"
    rows, left_out = cut(np.arange(len(result.learners)), options)
    names = Column("learner", list(result.learners)).at(rows)
    columns = [names, *_scores([result[name] for name in names.values])]
    return [
        *_lead(result, first),
        paragraph(f"{title}: {setting}, seed {result.seed}"),
        paragraph(f"Mean {curve_of(first).quantity}, while learning:"),
        table_of(columns)._replace(left_out=left_out),
        *map(paragraph, _notes(result, first)),
    ]


def _scores(listed: list[Learning]) -> Iterator[Column]:
    first, curves = listed[0], list(map(curve_of, listed))
    yield from band_columns("whole run", [each.overall for each in curves], first.runs, DIGITS)
    yield from band_columns("last fifth", [each.late for each in curves], first.runs, DIGITS, " ±")
    if not first.comparison:
        return
    errors = [each.comparison.rms_errors.at(-1) for each in listed if each.comparison]
    yield from band_columns("final RMS error", errors, first.runs, DIGITS, "  ±")
    if first.comparison.run_losses:
        yield Column("optimal runs", list(map(_optimal_runs, listed)))
        # A softmax policy is never quite optimal, so the count alone says little of it.
        if any(each.learner.is_softmax for each in listed):
            yield Column("mean loss", list(map(mean_loss, listed)))
    elif not first.learner.predicts:
        yield Column("loss", list(map(_loss, listed)))


def _lead(result: Learners, first: Learning) -> Iterator[Block]:
    """Who did better while learning, if the intervals are apart, and whose policy is optimal."""
    learners, parts = result.learners, list[Cell]()
    kind, curves = curve_of(first).kind, {name: curve_of(x) for name, x in learners.items()}
    is_alike = kind != "return" or has_one_model(result)
    if len(curves) > 1 and kind != "action" and is_alike:
        parts = _ahead("Late in learning", {name: x.late for name, x in curves.items()}, first)
        whole = {name: each.overall for name, each in curves.items()}
        parts = parts or _ahead("Over the whole run", whole, first)
    greedy = {name: each for name, each in learners.items() if not each.learner.is_softmax}
    is_judged = first.comparison and first.comparison.run_losses and first.model.has_choices_to_make
    if 0 < len(greedy) <= FEW and is_judged:
        counts = [f"{_optimal_runs(each)} runs of {name}" for name, each in greedy.items()]
        parts.append(f"The final greedy policy is optimal in {', and '.join(counts)}.")
    if parts:
        yield paragraph(*parts[:-1], str(parts[-1]).rstrip())


def _ahead(when: str, means: dict[str, Band[float]], first: Learning) -> list[Cell]:
    """The best, and the next that it is clearly ahead of."""
    if not np.isfinite([*means.values()]).all():
        return []
    curve = curve_of(first)
    sign = first.model.sign if curve.kind == "return" else -1
    best, *others = sorted(means, key=lambda name: -sign * means[name].mean)
    for name in others:
        ahead, behind = means[best], means[name]
        if abs(ahead.mean - behind.mean) > ahead.margin + behind.margin:
            verb = "has shorter episodes than" if curve.kind == "steps" else "beats"
            claim = f"{when}, {best} {verb} {name}. Mean {curve.quantity}: "
            return [claim, estimate(ahead)[0], " against ", estimate(behind)[0], ". "]
    return []


def _optimal_runs(result: Learning) -> Cell:
    losses = result.comparison.run_losses if result.comparison else []
    return f"{losses.count(0)} of {len(losses)}" if losses else "unknown"


def _loss(result: Learning) -> Cell:
    assert result.comparison
    loss, bound = result.comparison.policy_loss, result.comparison.loss_bound or 0
    return "unknown" if loss is None else figure(loss, bound if loss else 0, significant=3)


def _is_right_too_soon(result: Learning) -> bool:
    if result.comparison is None or result.converged or result.learner.is_softmax or result.linear:
        return False
    return result.policy_loss == 0 or 0 in result.comparison.run_losses


def _notes(result: Learners, first: Learning) -> Iterator[str]:
    if first.runs > 1:
        yield "± is for the mean of the runs, at 95% confidence."
    kinds = dict.fromkeys(each.learner.policy_word for each in result.learners.values())
    policy = f"final {' or '.join(kinds)} policy"
    if first.comparison and (judged := len(first.comparison.run_losses)):
        some = f" The first {judged} are judged." * (judged < first.runs)
        yield f"A run is optimal if its {policy} loses nothing from the start.{some}"
    elif first.comparison and not first.learner.predicts:
        yield f"The loss is that of the {policy} from the start, against the optimum."
        losses = [each.policy_loss for each in result.learners.values()]
        if np.inf in losses and first.model.criterion.is_total:
            yield "It is inf where that policy may never end."
    # A greedy policy needs only the order of the estimates, which may be right by luck.
    if early := [name for name, each in result.learners.items() if _is_right_too_soon(each)]:
        yield f"Not converged, though a greedy policy loses nothing: {listing(early)}."
    if not has_one_model(result) and curve_of(first).kind == "return":
        yield f"Each return is in its own model's rewards. {Option.CURVE:steps} does not use them."
    if lost := [name for name, x in result.learners.items() if x.linear and x.linear.has_diverged]:
        yield f"The weights diverge: {listing(lost)}."
    shared = shared_settings(result).split(", ")
    defaults = {
        each.learner.name(
            name
            for name in each.learner.settings
            if name not in result.varied and each.learner.written([name]) not in shared
        )
        for each in result.learners.values()
    }
    if own := sorted(name for name in defaults if "(" in name):
        yield f"Further settings: {'; '.join(own)}."
    if cut := [each for each in result.learners.values() if each.cut_short and can_end(each.model)]:
        most = max(each.cut_short / each.episodes for each in cut)
        yield f"The step limit cut up to {100 * most:.3g}% of a learner's episodes short."
    yield from dict.fromkeys(
        note for each in result.learners.values() for note in [each.cause, *each.notes] if note
    )


def sheet(result: Learners, options: Options) -> Iterator[Column]:
    """A row for each point of the plot."""
    each = list(result.learners.values())
    curves = list(map(curve_of, each))
    rows = np.arange(len(each)).repeat([1 if result.against else len(c.places) for c in curves])
    yield Column("learner", list(result.learners)).at(rows)
    yield Column("algorithm", [one.learner.algorithm for one in each]).at(rows)
    for name in result.varied:
        yield Column(name, [str(one.learner.settings.get(name, "")) for one in each]).at(rows)
    if not result.against:
        yield Column(each[0].budget.unit, np.concatenate([curve.places for curve in curves]))
    bands = [curve.overall if result.against else curve.points for curve in curves]
    yield Column("mean", np.hstack([band.mean for band in bands]))
    yield Column("margin", np.hstack([band.margin for band in bands]))


def record(result: Learners, options: Options) -> dict[str, Any]:
    first = next(iter(result.learners.values()))
    return {
        "criterion": result.model.criterion.kind,
        "objective": result.model.reward_word,
        "seed": result.seed,
        "runs": first.runs,
        "learners": [_learner(name, each) for name, each in result.learners.items()],
    }


def _learner(name: str, result: Learning) -> dict[str, Any]:
    error = result.comparison.rms_errors.at(-1) if result.comparison else Band(np.nan, np.nan)
    return {
        "name": name,
        "algorithm": result.learner.algorithm,
        "settings": {name: str(value) for name, value in result.learner.settings.items()},
        **{name: getattr(result, name) for name in ("steps", "episodes", "cut_short", "converged")},
        "rms_error": json_number(error.mean),
        "rms_error_margin": json_number(error.margin),
        "policy_loss": json_number(result.policy_loss),
        "run_losses": result.comparison.run_losses if result.comparison else [],
        "curve": curve_record(result),
        "notes": [*filter(None, [result.cause]), *result.notes],
    } | (weights.record(result, result.linear) if result.linear else {})
