"""The result of `simulate`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.learning.results import Episode, Simulation
from mdpdsl.model import Model
from mdpdsl.output.document import (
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
from mdpdsl.output.figures import figure, figures, in_full, records
from mdpdsl.output.views.samples import (
    Columns,
    estimate,
    gain_word,
    named_policy,
    or_none,
    table,
    wholes,
)


def document(result: Simulation, options: Options) -> Document:
    model, episode = result.model, result.episode
    policy = f" under {named_policy(result.policy_name)}" * bool(result.policy_name)
    title = f"{counted(result.episodes, 'episode')}{policy}, {model.criterion}, seed {result.seed}"
    blocks: list[Block] = [paragraph(title)]
    amount = gain_word(model, "return")
    if model.criterion.kind == "average":
        amount = f"{gain_word(model, 'reward')} per step"
    mean = estimate(result.mean_return)
    spread = " (95% confidence)" if len(mean) > 1 else ", the same in every episode"
    summary: list[Cell] = [f"Mean {amount}: ", *mean, spread]
    if episode:
        times = rows_to_show(len(episode.states), options)
        blocks.append(_steps(model, episode, times, figures))
        summary = [f"{amount.capitalize()}: ", figure(result.mean_return.mean)]
    if result.exact is not None:
        summary += [". The exact mean is ", figure(result.exact)]
    blocks.append(paragraph(*summary, "."))
    limit = f"the limit of {counted(result.max_steps, 'step')}"
    if not episode:
        length = figure(result.mean_length, significant=4)
        cut = f"{result.cut_short:,}" if result.cut_short else "none"
        blocks.append(paragraph("Mean length: ", length, f" steps; {limit} cut {cut} short."))
    elif result.cut_short:
        blocks.append(paragraph(f"The episode was cut short by {limit}."))
    if result.cut_short and model.criterion.kind != "average":
        blocks.append(paragraph(*_what_is_missing(result)))
    return [*blocks, *map(paragraph, result.notes)]


def _what_is_missing(result: Simulation) -> list[Cell]:
    weight = float(result.model.criterion.discount) ** result.max_steps
    if weight > 1e-6:
        return ["A return leaves out all that would follow the cut: raise --max-steps to count it."]
    return ["What would follow the cut is left out, but the discount has made it negligible."]


def _steps(
    model: Model, episode: Episode, times: Array, written: Callable[[Array], Sequence[Cell]]
) -> Table:
    """The last row has the state in which the episode stopped, and no action."""
    acted = times[:-1]
    columns: Columns = {
        "t": wholes(times),
        "state": model.states.labels(episode.states[times]),
        "action": [*map(model.action, episode.choices[acted].tolist()), ""],
        gain_word(model, "reward"): [*written(episode.rewards[acted]), ""],
        "return": written(episode.returns[times]),
    }
    return table(columns, len(episode.states) - len(times))


def sheet(result: Simulation, options: Options) -> Table:
    if episode := result.episode:
        return _steps(result.model, episode, np.arange(len(episode.states)), in_full)
    return table({k: ["" if v is None else Figure(v)] for k, v in _summary(result).items()})


def _summary(result: Simulation) -> dict[str, Any]:
    return {
        "seed": result.seed,
        "episodes": result.episodes,
        "mean_return": result.mean_return.mean,
        "margin": or_none(result.mean_return.margin),
        "exact": or_none(result.exact),
        "mean_length": result.mean_length,
        "max_steps": result.max_steps,
        "cut_short": result.cut_short,
    }


def record(result: Simulation, options: Options) -> dict[str, Any]:
    model, episode = result.model, result.episode
    data = {
        "criterion": model.criterion.kind,
        "objective": gain_word(model, "reward"),
        "policy": result.policy_name,
        **_summary(result),
        "notes": result.notes,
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
