"""What `learn` says of weights, beside the point that they tend to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.learning.results import Learning, Weights
from mdpdsl.learning.training import CONVERGED
from mdpdsl.report.columns import Column, table_of
from mdpdsl.report.document import Block, Cell, Options, paragraph
from mdpdsl.report.figures import figure, json_numbers
from mdpdsl.report.views.approximation import TITLES, weight_names
from mdpdsl.report.views.samples import DIGITS, margin_column, margins, mean_loss
from mdpdsl.runtime.options import Option


def verdict(result: Learning, weights: Weights) -> list[Cell]:
    largest, limit = figure(float(abs(weights.final.mean).max()), significant=3), weights.limit
    if limit and limit.stable is False:
        cause = "TD is unstable here, so the weights diverge however small the steps are."
        if not weights.history.mean.any():
            return [cause, f" These began at the fixed point, so move them with {Option.INITIAL}."]
        return [cause, " The largest is now ", largest, "."]
    if weights.has_diverged:
        return ["The weights diverged: the largest is ", largest, ". A smaller alpha may help."]
    if limit:
        counts = limit.state_weights > 0
        shares, truth = limit.state_weights[counts], limit.true_values[counts]
        own, best = (
            figure(float(np.sqrt(shares @ (each[counts] - truth) ** 2)), 0, DIGITS)
            for each in (weights.values, limit.values)
        )
        where = f", over the states as they are visited. {TITLES[limit.method]} has "
        gap = shares @ (weights.values - limit.values)[counts] ** 2
        is_near = gap <= CONVERGED**2 * (shares @ limit.values[counts] ** 2) or not truth.any()
        state = "." if is_near else ". The run is still over 5% from that."
        return ["The RMS error of V is ", own, where, best, state]
    known = result.comparison
    if not known or known.policy_value is None:
        return ["Nothing was compared, so it is not known how good these weights are."]
    own = figure(known.policy_value, known.policy_value_bound or 0)
    lead = f"The {result.learner.policy_word} policy has an exact {result.model.value_word} of "
    caveat = ". The optimum, which need not be within reach of these features, is "
    parts: list[Cell] = [lead, own, caveat, figure(*known.solution.from_the_start), "."]
    if known.run_losses:
        parts += [" That is the mean of the runs. On its own, a run loses ", mean_loss(result)]
        parts.append(" on average.")
    return parts


def blocks(result: Learning, weights: Weights, options: Options) -> Iterator[Block]:
    mean, margin = weights.final
    columns = [
        Column("weight", weight_names(len(mean), result.learner.actions)),
        Column("learned", mean, significant=DIGITS),
        *([margin_column(margin)] if result.runs > 1 else []),
    ]
    if limit := weights.limit:
        title = "fixed point" if limit.method == "td" else "best fit"
        columns.append(Column(title, *limit.fitted, significant=DIGITS))
    yield table_of(columns, options)
    if limit and limit.free:
        yield paragraph("Other weights fit as well. Those beside the learned have the least norm.")


def record(result: Learning, weights: Weights) -> dict[str, Any]:
    limit = weights.limit
    return {
        "weights": json_numbers(weights.final.mean),
        "weight_margins": margins(weights.final),
        "limit_weights": limit and json_numbers(limit.weights),
        "stable": limit and limit.stable,
        "diverged": weights.has_diverged,
    }
