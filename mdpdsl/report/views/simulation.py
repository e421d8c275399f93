"""The result of `simulate`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mdpdsl.learning.results import Episode, Simulation
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import objects
from mdpdsl.model.model import Model
from mdpdsl.report.document import (
    Block,
    Cell,
    Column,
    Figure,
    Options,
    Sheet,
    Table,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import fields, figure, json_number, records, shown
from mdpdsl.report.views.samples import estimate
from mdpdsl.report.wording import cost_or, counted, under


def document(result: Simulation, options: Options) -> list[Block]:
    model, episode = result.model, result.episode
    policy = under(result.policy_name)
    title = f"{counted(result.episodes, 'episode')}{policy}, {model.criterion}, seed {result.seed}"
    blocks: list[Block] = [paragraph(title)]
    if episode:
        times = rows_to_show(len(episode.states), options)
        blocks.append(
            Table.of(shown(_steps(model, episode), times), len(episode.states) - len(times))
        )
    blocks.append(paragraph(*_mean(result), "."))
    limit = f"the limit of {counted(result.max_steps, 'step')}"
    if not episode:
        length = estimate(Band(result.mean_length, result.length_margin))
        cut = f"{result.cut_short:,}" if result.cut_short else "none"
        blocks.append(paragraph("Mean length: ", *length, f" steps; {limit} cut {cut} short."))
    elif result.cut_short:
        blocks.append(paragraph(f"The episode was cut short by {limit}."))
    return [*blocks, *map(paragraph, _notes(result))]


def _mean(result: Simulation) -> list[Cell]:
    amount, exact = cost_or(result.model, "return"), "value" if result.is_biased else "mean"
    if result.model.criterion.is_average:
        amount = f"{result.model.reward_word} per step"
        amount += f" in the first {counted(result.max_steps, 'step')}" * result.is_biased
    elif result.is_biased:
        amount += " up to the cut"
    parts = estimate(result.mean_return)
    if result.episode:
        parts = [f"{amount.capitalize()}: ", *parts]
    else:
        spread = " (95% confidence)" if len(parts) > 1 else ", the same in every episode"
        parts = [f"Mean {amount}: ", *parts, ", in this sample" if result.is_biased else spread]
    if result.exact is not None:
        parts += [f". The exact {exact} is ", figure(result.exact, result.exact_bound or 0)]
    return parts


def _notes(result: Simulation) -> Iterator[str]:
    (mean, margin), exact, bound = result.mean_return, result.exact, result.exact_bound or 0
    if result.is_biased:
        cause = "The start" if result.model.criterion.is_average else "What the cut leaves out"
        outcome = "" if result.episode else ", so no confidence interval is given"
        yield f"{cause} may matter{outcome}. A higher step limit makes it matter less."
    elif result.cut_short and not result.model.criterion.is_average:
        yield "What would follow the cut is left out, but it is negligible."
    if exact is not None and abs(mean - exact) > 2 * margin + 1e-6 * abs(exact) + bound:
        yield "The sample is far from the exact mean: it may have missed a rare outcome."
    yield from result.notes


def _steps(model: Model, episode: Episode) -> list[Column]:
    """The last row has the state in which the episode stopped, and no action."""
    return [
        Column("t", np.arange(len(episode.states))),
        Column("state", objects(model.states.labels(episode.states))),
        Column("action", objects([*map(model.action, episode.choices.tolist()), ""])),
        Column(model.reward_word, objects([*episode.rewards.tolist(), ""])),
        Column("return", episode.returns),
    ]


def sheet(result: Simulation, options: Options) -> Sheet:
    if result.episode:
        return fields(_steps(result.model, result.episode)).items()
    numbers = _summary(result) | {"biased": int(result.is_biased)}
    return [(name, ["" if each is None else Figure(each)]) for name, each in numbers.items()]


def _summary(result: Simulation) -> dict[str, Any]:
    return {
        "seed": result.seed,
        "episodes": result.episodes,
        "mean_return": result.mean_return.mean,
        "margin": json_number(result.mean_return.margin),
        "exact": json_number(result.exact),
        "mean_length": result.mean_length,
        "max_steps": result.max_steps,
        "cut_short": result.cut_short,
        "biased": result.is_biased,
        "exact_bound": json_number(result.exact_bound),
    }


def record(result: Simulation, options: Options) -> dict[str, Any]:
    model, episode = result.model, result.episode
    data = {
        "criterion": model.criterion.kind,
        "objective": model.reward_word,
        "policy": result.policy_name,
        **_summary(result),
        "notes": list(_notes(result)),
    }
    if episode:
        columns: dict[str, Sequence[Any]] = {
            "state": model.states.labels(episode.states),
            "action": [*map(model.action, episode.choices.tolist()), None],
            "reward": [*episode.rewards.tolist(), None],
            "return": episode.returns.tolist(),
        }
        data["steps"] = records(columns)
    return data
