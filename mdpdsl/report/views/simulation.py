"""The result of `simulate`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mdpdsl.learning.results import Episode, Simulation
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.report.document import (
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
from mdpdsl.report.figures import figure, figures, in_full, records
from mdpdsl.report.views.samples import (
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
    if episode:
        blocks.append(_steps(model, episode, rows_to_show(len(episode.states), options), figures))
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
    amount, exact = gain_word(result.model, "return"), "value" if result.is_biased else "mean"
    if result.model.criterion.kind == "average":
        amount = f"{gain_word(result.model, 'reward')} per step"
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
        cause = (
            "The start" if result.model.criterion.kind == "average" else "What the cut leaves out"
        )
        outcome = "" if result.episode else ", so no confidence interval is given"
        yield f"{cause} may matter{outcome}. A higher step limit makes it matter less."
    elif result.cut_short and result.model.criterion.kind != "average":
        yield "What would follow the cut is left out, but it is negligible."
    if exact is not None and abs(mean - exact) > 2 * margin + 1e-6 * abs(exact) + bound:
        yield "The sample is far from the exact mean: it may have missed a rare outcome."
    yield from result.notes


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
    cells = _summary(result) | {"biased": int(result.is_biased)}
    return table({name: ["" if cell is None else Figure(cell)] for name, cell in cells.items()})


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
        "biased": result.is_biased,
        "exact_bound": or_none(result.exact_bound),
    }


def record(result: Simulation, options: Options) -> dict[str, Any]:
    model, episode = result.model, result.episode
    data = {
        "criterion": model.criterion.kind,
        "objective": gain_word(model, "reward"),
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
