"""The result of `simulate`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.learning.simulation_results import Episode, Simulation
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import objects
from mdpdsl.model.bounded import Amount
from mdpdsl.model.model import Model
from mdpdsl.report.columns import Column, records, state_column, table_of
from mdpdsl.report.document import Block, Cell, Options, paragraph
from mdpdsl.report.figures import figure, json_number
from mdpdsl.report.views.samples import DIGITS, estimate
from mdpdsl.report.wording import cost_or, counted, per_unit, under
from mdpdsl.runtime.errors import MdpError


def document(result: Simulation, options: Options) -> Iterator[Block]:
    model, episode = result.model, result.episode
    episodes = counted(result.episodes, "episode") + under(result.policy_name)
    yield paragraph(f"{episodes}, {model.criterion}, seed {result.seed}")
    if episode:
        yield table_of(_steps(model, episode), options)
    yield paragraph(*_mean(result), ".")
    limit = f"the limit of {counted(result.max_steps, 'step')}"
    if model.timing and model.criterion.kind == "discounted":
        limit = f"the discount or {limit}"
    if not episode:
        length = estimate(Band(result.mean_length, result.length_margin))
        cut = f"{result.cut_short:,}" if result.cut_short else "none"
        time = [", in a time of ", *estimate(result.mean_time)] if result.mean_time else []
        yield paragraph("Mean length: ", *length, " steps", *time, f"; {limit} cut {cut} short.")
    elif result.cut_short:
        yield paragraph(f"The episode was cut short by {limit}.")
    yield from [*_quantiles(result), *_measures(result), *map(paragraph, _notes(result))]


def _quantiles(result: Simulation) -> Iterator[Block]:
    if not result.quantiles:
        return
    shares, values, lows, highs = np.array(result.quantiles).T
    amount, kept = cost_or(result.model, "return"), len(result.returns)
    if result.model.criterion.is_average:
        unit = f" {per_unit(result.model)}," if result.model.timing else ""
        amount = f"mean {result.model.reward_word}{unit} of {counted(result.max_steps, 'step')}"
    amounts = {"in the sample": values}
    heading = f"Quantiles of the {amount}"
    if kept < result.episodes:
        heading += f", in the first {kept:,} episodes"
    if np.isnan(lows).any():
        yield paragraph(f"{heading}, up to the cut, and so without intervals:")
    else:
        yield paragraph(f"{heading}, with intervals of at least 95% confidence:")
        amounts |= {"from": lows, "to": highs}
    columns = (Column(title, each, significant=DIGITS) for title, each in amounts.items())
    yield table_of([Column("quantile", shares), *columns])


def _measures(result: Simulation) -> Iterator[Block]:
    for name, band in result.measures.items():
        is_biased, parts = name in result.biased_measures, estimate(band)
        label = " (95% confidence)" if len(parts) > 1 else ", in this sample"
        parts = [f"Mean of the measure {name}{_scope(result, is_biased)}: ", *parts, label]
        if exact := result.solution:
            value = figure(*exact.bounded.measures[name])
            parts += [f". Its exact {_whole(result, is_biased, 'value')} is ", value]
        yield paragraph(*parts, ".")
    if result.measures and result.episode:
        yield paragraph(
            "A step adds a measure's mean for its state and action, not what was drawn."
        )


def _mean(result: Simulation) -> list[Cell]:
    model, is_biased = result.model, result.is_biased
    amount = model.reward_word if model.criterion.is_average else cost_or(model, "return")
    amount += _scope(result, is_biased)
    parts = estimate(result.mean_return)
    if result.episode:
        parts = [f"{amount.capitalize()}: ", *parts]
    else:
        spread = " (95% confidence)" if len(parts) > 1 else ", the same in every episode"
        parts = [f"Mean {amount}: ", *parts, ", in this sample" if is_biased else spread]
    if result.exact is not None:
        value = figure(result.exact, result.exact_bound or 0)
        parts += [f". The exact {_whole(result, is_biased, 'mean')} is ", value]
    return parts


def _scope(result: Simulation, is_biased: bool) -> str:
    """What a sample is of. A biased one is not of the quantity that has the exact value."""
    if not result.model.criterion.is_average:
        return " up to the cut" if is_biased else ""
    steps = counted(result.max_steps, "step")
    return f" {per_unit(result.model)}" + (f" in the first {steps}" if is_biased else "")


def _whole(result: Simulation, is_biased: bool, otherwise: str) -> str:
    if not is_biased:
        return otherwise
    return "value in the long run" if result.model.criterion.is_average else "value with no cut"


def _notes(result: Simulation) -> Iterator[str]:
    model, exact = result.model, result.solution
    reward = f"the {model.reward_word if model.criterion.is_average else cost_or(model, 'return')}"
    biased = [f"the measure {name}" for name in result.biased_measures]
    if biased := [reward, *biased] if result.is_biased else biased:
        cause = "The start" if model.criterion.is_average else "What the cut leaves out"
        scope, there = (f" to {' and '.join(biased)}", " there") if model.measures else ("", "")
        outcome = "" if result.episode else f", so no confidence interval is given{there}"
        yield f"{cause} may matter{scope}{outcome}. A higher step limit makes it matter less."
    elif result.cut_short and not model.criterion.is_average:
        yield "What would follow the cut is left out, but it is negligible."
    if exact and _is_far(result.mean_return, exact.from_the_start):
        yield "The sample is far from the exact mean: it may have missed a rare outcome."
    for name, band in result.measures.items():
        if exact and _is_far(band, exact.bounded.measures[name]):
            yield f"The sample of {name} is far from its value: it may have missed a rare outcome."
    yield from result.notes


def _is_far(band: Band[float], exact: Amount) -> bool:
    mean = float(exact.value)
    return abs(band.mean - mean) > 2 * band.margin + 1e-6 * abs(mean) + exact.bound


def _steps(model: Model, episode: Episode) -> list[Column]:
    """The last row has the state in which the episode stopped, and no action."""
    actions = [model.at_step(t).action(choice) for t, choice in enumerate(episode.choices.tolist())]
    return [
        Column("t", np.arange(len(episode.states))),
        *([Column("time", episode.times)] if model.timing else []),
        state_column(model.states, episode.states),
        Column("action", [*actions, ""]),
        Column(model.reward_word, objects([*episode.rewards.tolist(), None])),
        Column("return", episode.returns),
    ]


def sheet(result: Simulation, options: Options) -> list[Column]:
    if result.episode:
        return _steps(result.model, result.episode)
    if kept := len(result.returns):
        if kept < result.episodes:
            message = f"a row for each episode is kept only for the first {kept:,}"
            raise MdpError(message, hint="ask for fewer episodes, or for the summary")
        return [
            Column("episode", np.arange(1, kept + 1)),
            Column("return", result.returns),
            Column("length", result.lengths),
            *([Column("time", result.times)] if result.model.timing else []),
            Column("cut_short", result.is_cut.astype(int)),
            *(Column(f"measure_{name}", amounts) for name, amounts in result.amounts.items()),
        ]
    numbers = _summary(result) | {"biased": int(result.is_biased)}
    return [Column(name, objects([each])) for name, each in numbers.items()]


def _summary(result: Simulation) -> dict[str, Any]:
    return {
        "seed": result.seed,
        "episodes": result.episodes,
        "mean_return": result.mean_return.mean,
        "margin": json_number(result.mean_return.margin),
        "exact": json_number(result.exact),
        "mean_length": result.mean_length,
        **({"mean_time": result.mean_time.mean} if result.mean_time else {}),
        "max_steps": result.max_steps,
        "cut_short": result.cut_short,
        "biased": result.is_biased,
        "exact_bound": json_number(result.exact_bound),
    }


def _measure(result: Simulation, name: str) -> dict[str, Any]:
    exact = result.solution
    return {
        "mean": result.measures[name].mean,
        "margin": json_number(result.measures[name].margin),
        "biased": name in result.biased_measures,
        "exact": json_number(exact.measures[name]) if exact else None,
        "exact_bound": json_number(exact.measure_bounds[name]) if exact else None,
    }


def record(result: Simulation, options: Options) -> dict[str, Any]:
    model, episode = result.model, result.episode
    data = {
        "criterion": model.criterion.kind,
        "objective": model.reward_word,
        "policy": result.policy_name,
        **_summary(result),
        "quantiles": [
            {name: json_number(number) for name, number in each._asdict().items()}
            for each in result.quantiles
        ],
        "quantile_episodes": len(result.returns),
        "measures": {name: _measure(result, name) for name in result.measures},
        "notes": list(_notes(result)),
    }
    if episode:
        _, *states, actions, rewards, returns = _steps(model, episode)
        actions = actions._replace(values=[*actions.values[:-1], None])
        data["steps"] = records([*states, actions, rewards._replace(key="reward"), returns])
    return data
