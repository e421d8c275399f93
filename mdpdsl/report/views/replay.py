"""The result of `learn --replay`: each update, and the estimates that they leave."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.learning.results import Replay
from mdpdsl.model.arithmetic import Array, Indices, Number
from mdpdsl.report import notation
from mdpdsl.report.columns import Column, choice_columns, records, shown, state_column, table_of
from mdpdsl.report.document import (
    Block,
    Cells,
    Equations,
    Line,
    Math,
    Options,
    TextTable,
    cut,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import figure, figures, json_numbers
from mdpdsl.report.notation import chained, equation, negated, product, total
from mdpdsl.report.views.approximation import weight_names
from mdpdsl.report.views.samples import entry_columns, state_columns
from mdpdsl.report.wording import counted
from mdpdsl.runtime.errors import listing

MAX_TERMS = 6
"""A target with more rewards than this is given only as its sum."""


def document(result: Replay, options: Options) -> Iterator[Block]:
    learner, model = result.learner, result.model
    moved, left_out = cut(np.unique(result.updates["entry"]), options)
    rows = counted(len(result.rows), "row")
    yield paragraph(f"{learner.name()}, {model.criterion}: {rows} replayed")
    yield from map(paragraph, [*result.notes, _rule(result)])
    if options.whole:
        columns = sheet(result, options)
        yield table_of(
            [each for each in columns if each.key != "action" or model.has_choices_to_make]
        )
    lines = _means(result, moved) if "batch" in learner.settings else _arithmetic(result, options)
    yield Equations(list(lines))
    yield paragraph(f"At the end, with every other {_noun(result)} as it began:")
    yield TextTable.of(_final(result, moved), left_out)
    yield from _greedy(result, options)


def _noun(result: Replay) -> str:
    return "estimate" if result.weights is None else "weight"


def _has_traces(result: Replay) -> bool:
    """A feature is what its weight's trace would be, if λ were 0."""
    return "lambda" in result.learner.settings or result.weights is not None


def _final(result: Replay, listed: Indices) -> Cells:
    if result.weights is None:
        final = Column(result.learner.letter, result.estimates, result.bounds)
        return shown([*entry_columns(result, listed), final.at(listed)])
    names = weight_names(len(result.weights), result.learner.actions)
    return {"weight": [names[each] for each in listed], "value": figures(result.weights[listed])}


def _rule(result: Replay) -> str:
    settings = result.learner.settings
    update = f"Each line is one update of {result.learner.letter}"
    if "batch" in settings:
        return (
            "Repeated with a small alpha, the updates converge to where each V is the mean of its "
            "targets. Those equations are solved, and these are the means there."
        )
    if result.weights is not None:
        factor = "feature times ρ" if _has_ratios(result) else "feature"
        factor = "trace" if "lambda" in settings else factor
        return f"Each weight moves by alpha × δ × its {factor}, where that is not 0."
    if "lambda" in settings:
        return f"{update}: new = old + alpha × delta × trace, for each estimate that has a trace."
    weighted = {
        "weighted": " Alpha is the weight over the sum of that estimate's weights.",
        "ordinary": " The target is the return times its weight.",
    }
    how = weighted.get(settings.get("importance", ""), "")
    how = " The change is weighted by ρ." if _is_weighted(result) else how
    return f"{update}: new = old + alpha × (target − old).{how}"


def _has_ratios(result: Replay) -> bool:
    """Whether the updates are weighted by ρ. A target that is a mean or a maximum needs none."""
    name, settings = result.learner.algorithm, result.learner.settings
    is_needless = name == "q-learning" or (name == "expected-sarsa" and settings.get("n", 1) == 1)
    return "behaviour" in settings and not is_needless


def _is_weighted(result: Replay) -> bool:
    return _has_ratios(result) and result.learner.algorithm != "monte-carlo"


def sheet(result: Replay, options: Options) -> list[Column]:
    """Each update, beside the row that it learns from."""
    model, updates, settings = result.model, result.updates, result.learner.settings
    rows = [result.rows[index] for index in updates["step"].tolist()]
    columns = [
        Column("row", updates["step"] + 1),
        *choice_columns(model, np.array([choice for _, choice, *_ in rows], int)),
        Column(model.reward_word, np.array([reward for *_, reward, _ in rows])),
        state_column(model.states, np.array([row[-1] for row in rows], int), "next"),
    ]
    amounts = ["old", "target", "alpha", "new"]
    if "batch" in settings:
        amounts = ["target"]
    elif _has_traces(result):
        names = (_name(result, entry).text for entry in updates["entry"].tolist())
        columns.append(Column(_noun(result), list(names)))
        amounts = ["old", "delta", "trace", "alpha", "new"]
    elif "behaviour" in settings:
        amounts = ["weight", *amounts]
    fields = {"delta": "error", "trace": "weight"}
    return [*columns, *(Column(key, updates[fields.get(key, key)]) for key in amounts)]


def _name(result: Replay, entry: int) -> Math:
    if result.weights is not None:
        return notation.subscripted(notation.letter("w"), int(entry) + 1)
    of = notation.of_state if result.learner.predicts else notation.of_choice
    return of(notation.letter(result.learner.letter), result.model, entry)


def _number(number: Number, bound: float = 0) -> Math:
    text = figure(number, bound)
    if text.startswith("±"):
        return Math(text, text.replace("±", r"\pm "))
    above, *below = map(notation.numeral, text.removeprefix("-").split("/"))
    term = notation.kept(notation.quotient(above, *below) if below else above)
    return negated(term) if text.startswith("-") else term


def _is_short(update: Any) -> bool:
    return bool(update["last"] - update["step"] < MAX_TERMS)


def _return(result: Replay, update: Any) -> Math:
    """The rewards, and the discounted estimate or terminal value that follows them."""
    if not _is_short(update):
        return _number(update["target"])
    model, count = result.model, int(update["last"] - update["step"] + 1)
    rows = result.rows[update["step"] : update["last"] + 1]
    *_, stop = rows[-1]
    later = model.terminal_values[stop] if model.is_terminal[stop] else update["later"]
    amounts = [reward for *_, reward, _ in rows] + ([later] if later or count == 1 else [])
    if model.discount == 1:
        return total(map(_number, amounts))
    gamma = _number(model.discount)
    return total(
        product([notation.power(gamma, steps), _bracketed(amount)]) if steps else _number(amount)
        for steps, amount in enumerate(amounts)
    )


def _bracketed(number: Number) -> Math:
    term = _number(number)
    return notation.bracketed(term) if term.is_negative else term


def _arithmetic(result: Replay, options: Options) -> Iterator[Line]:
    settings, explained = result.learner.settings, -1
    for update in result.updates[rows_to_show(len(result.updates), options)]:
        old, alpha, weight = (_number(update[name]) for name in ("old", "alpha", "weight"))
        if _has_traces(result):
            if update["step"] != explained:
                explained, delta = update["step"], _number(update["error"])
                own = _number(update["target"] - update["error"])
                name = notation.subscripted(notation.letter("δ"), int(explained) + 1)
                yield equation(name, total([_return(result, update), negated(own)]), delta)
            change = product([alpha, delta, weight])
        else:
            target = _return(result, update)
            if settings.get("importance") == "ordinary" and _is_short(update):
                target = product([weight, target])
            factors = [alpha, weight] if _is_weighted(result) else [alpha]
            change = product([*factors, total([target, negated(old)])])
        right = chained(total([old, change]), "=", _number(update["new"]))
        yield equation(_name(result, update["entry"]), right, relation="←")


def _means(result: Replay, states: Array) -> Iterator[Line]:
    for state in states.tolist():
        targets = result.updates["target"][result.updates["entry"] == state].tolist()
        terms = map(_number, targets if len(targets) <= 2 * MAX_TERMS else [sum(targets)])
        mean = notation.quotient(total(terms), notation.numeral(str(len(targets))))
        value = _number(result.estimates[state], result.bounds[state])
        yield equation(_name(result, state), chained(mean, "=", value) if targets[1:] else value)


def _greedy(result: Replay, options: Options) -> Iterator[Block]:
    if result.learner.predicts or result.policy is None or not result.model.has_choices_to_make:
        return
    met = np.unique([row[0] for row in result.rows] + [row[3] for row in result.rows])
    states, left_out = cut(met[~result.model.is_terminal[met]], options)
    actions = [listing(list(result.policy.at(state))) for state in states.tolist()]
    yield paragraph("The greedy policy in the states of these rows, with every tie:")
    yield TextTable.of({"state": result.model.states.labels(states), "greedy": actions}, left_out)


def record(result: Replay, options: Options) -> dict[str, Any]:
    columns = [c._replace(key="reward") if c.key == "cost" else c for c in sheet(result, options)]
    return {
        "algorithm": result.learner.algorithm,
        "updates": records(columns),
        "states": records(state_columns(result)),
        "notes": result.notes,
    } | ({} if result.weights is None else {"weights": json_numbers(result.weights)})
