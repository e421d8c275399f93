"""The result of `approximate`: the weights, their errors, and the fit beside the true values."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Any

import numpy as np

from mdpdsl.report.columns import Column, for_each_state, records, state_column, table_of
from mdpdsl.report.document import Block, Cell, Options, paragraph
from mdpdsl.report.figures import figure, json_number, json_numbers
from mdpdsl.report.selection import chosen_states, where_note
from mdpdsl.report.wording import cost_or, under
from mdpdsl.solvers.approximate.api import Approximation

TAKES_WHERE = True
UNPROVEN = 1e-6
"""A solver's weights are shown to this share of themselves."""
TITLES = {"td": "TD's fixed point", "projection": "The least-squares fit"}


def title(result: Approximation) -> str:
    if result.method == "lp":
        return "The approximate linear program"
    visited = f", as {result.behaviour_name} visits the states" if result.behaviour_name else ""
    return TITLES[result.method] + under(result.policy_name, "for") + visited


def weight_names(count: int, actions: Sequence[str] = ()) -> list[str]:
    """As in the book, they are numbered from 1. Each of the `actions` has an equal share."""
    if len(actions) < 2:
        return [f"w{number + 1}" for number in range(count)]
    return [f"w{k + 1} for {actions[k * len(actions) // count]}" for k in range(count)]


def stability(result: Approximation) -> str:
    if result.stable is None and result.model.criterion.is_average:
        return "Whether differential TD converges there depends on its two step sizes."
    if result.stable is None:
        return "TD is too near the edge of stability to tell whether it converges."
    if result.stable:
        return "TD is stable: with small enough steps, it converges there."
    return "TD is unstable: its weights diverge from that point, however small the steps are."


def document(result: Approximation, options: Options) -> list[Block]:
    weights, bounds = result.fitted
    is_proven = not np.isnan(bounds).any()
    listed = [
        Column("weight", weight_names(len(weights))),
        Column("value", weights, bounds if is_proven else UNPROVEN * abs(weights)),
    ]
    states = [each for each in sheet(result, options) if each.key != "share"]
    return [
        paragraph(f"{title(result)}, {result.model.criterion}"),
        *[paragraph(stability(result))] * (result.method == "td"),
        table_of(listed, options),
        *_remarks(result, is_proven),
        table_of(states, options),
        *where_note(options),
    ]


def _remarks(result: Approximation, is_proven: bool) -> Iterator[Block]:
    (squared, bound), model = result.squared_error, result.model
    root = sqrt(squared)
    typical: list[Cell] = ["Mean squared error: ", figure(squared)]
    if not model.is_exact:
        typical = ["RMS error: ", figure(root, min(sqrt(bound), bound / (root or 1e-300)))]
    is_missed = (result.state_weights == 0) & ~model.is_terminal
    where = ", in the states that are visited" if is_missed.any() else ""
    yield paragraph(*typical, f". Largest error{where}: ", figure(*result.worst_error), ".")
    if loss := result.loss:
        side = "below" if model.minimise else "above"
        claim: list[Cell] = [f"The fit lies {side} the optimum, or on it, in every state. "]
        if result.gain_bound is not None:
            claim = [f"It bounds the gain from {side} by ", figure(result.gain_bound), ". "]
        amount = figure(*loss) if loss.value and abs(float(loss.value)) >= loss.bound else "nothing"
        yield paragraph(*claim, "Its greedy policy loses ", amount, " from the start.")
    if not is_proven:
        yield paragraph("These weights are a solver's own, with no proven bound.")
    if result.free:
        yield paragraph("Other weights give the same fit. These have the least norm.")
    if model.criterion.is_average and result.method != "projection":
        yield paragraph(
            "A bias is fixed only up to a constant, so the fit is level with the truth."
        )


def sheet(result: Approximation, options: Options) -> list[Column]:
    model = result.model
    word = "bias" if model.criterion.is_average else cost_or(model, "value")
    states = chosen_states(model, options)
    columns = [
        Column("value", *result.estimates, "fit"),
        Column("true_value", *result.exact, f"true {word}"),
        Column("error", *result.errors),
        Column("share", result.state_weights),
    ]
    if policy := result.policy:
        actions = for_each_state(model, policy.choices, ", ".join)
        columns.append(Column("action", actions, title="greedy"))
    return [state_column(model.states, states), *(each.at(states) for each in columns)]


def record(result: Approximation, options: Options) -> dict[str, Any]:
    data = {
        "method": result.method,
        "criterion": result.model.criterion.kind,
        "weights": json_numbers(result.weights),
        "weight_bounds": json_numbers(result.weight_bounds),
        "free": result.free,
        "mean_squared_error": json_number(result.mean_squared_error),
        "largest_error": json_number(result.largest_error),
    }
    if result.method == "lp":
        data["policy_loss"] = json_number(result.policy_loss)
        data["gain_bound"] = json_number(result.gain_bound)
    else:
        data["stable"] = result.stable
    return data | {"states": records(sheet(result, options))}
