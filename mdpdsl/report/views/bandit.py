"""The result of `bandit`."""

from typing import Any

import numpy as np

from mdpdsl.learning.results import BanditResult
from mdpdsl.learning.statistics import Band
from mdpdsl.report.document import (
    Cell,
    Document,
    Figure,
    Options,
    Table,
    counted,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import figure, in_full, json_numbers
from mdpdsl.report.views.samples import (
    Columns,
    estimate,
    gain_word,
    margin_cells,
    margins,
    table,
    wholes,
)

CURVES = ("reward", "optimal", "regret")


def document(result: BanditResult, options: Options) -> Document:
    each, word = list(result.strategies.values()), gain_word(result.model, "reward")
    length = f"{counted(result.runs, 'run')} of {counted(result.steps, 'pull')}"
    alpha = f", step size {result.alpha}" * bool(result.alpha)
    scores = {
        f"mean {word}": [one.mean_reward for one in each],
        "% optimal at the end": [one.optimal.at(-1).times(100) for one in each],
        "total regret": [one.regret.at(-1) for one in each],
    }
    headers: list[Cell] = ["strategy"]
    columns: list[list[Cell]] = [list(result.strategies)]
    for name, bands in scores.items():
        headers += [name, "±"][: min(result.runs, 2)]
        columns += _with_margins(bands)[: result.runs]
    arms = rows_to_show(len(result.arms), options)
    pulls: Columns = {"arm": [result.arms[arm] for arm in arms.tolist()]}
    means = zip(result.means[arms].tolist(), result.mean_bounds[arms].tolist(), strict=True)
    pulls[f"mean {word}"] = [figure(mean, bound, significant=4) for mean, bound in means]
    pulls |= {one.name: [Figure(f"{count:.1f}") for count in one.pulls[arms]] for one in each}
    ranked = ". The arms differ from run to run, so they go by rank, and their means are averages"
    ranked *= bool(result.model.hidden)
    return [
        paragraph(
            f"{length}{alpha}, seed {result.seed}", "; ± is at 95% confidence" * (result.runs > 1)
        ),
        Table(headers, columns),
        paragraph(f"Pulls of each arm, averaged over the runs{ranked}:"),
        table(pulls, len(result.arms) - len(arms)),
    ]


def _with_margins(bands: list[Band[float]]) -> list[list[Cell]]:
    """Runs that are all alike give no interval."""
    written = [estimate(band) for band in bands]
    return [[parts[0] for parts in written], [parts[2] if parts[1:] else "" for parts in written]]


def sheet(result: BanditResult, options: Options) -> Table:
    """A row for each strategy and step."""
    each = result.strategies.values()
    columns: Columns = {
        "strategy": [one.name for one in each for _ in range(result.steps)],
        "step": wholes(np.arange(1, result.steps + 1)) * len(each),
    }
    for curve in CURVES:
        mean, margin = np.concatenate([getattr(one, curve) for one in each], axis=1)
        columns |= {curve: in_full(mean), f"{curve}_margin": margin_cells(margin)}
    return table(columns)


def record(result: BanditResult, options: Options) -> dict[str, Any]:
    return {
        "objective": gain_word(result.model, "reward"),
        "seed": result.seed,
        "runs": result.runs,
        "steps": result.steps,
        "means": dict(zip(map(str, result.arms), json_numbers(result.means), strict=True)),
        "strategies": [
            {
                "name": one.name,
                **{curve: json_numbers(getattr(one, curve).mean) for curve in CURVES},
                **{f"{curve}_margins": margins(getattr(one, curve)) for curve in CURVES},
                "pulls": dict(zip(map(str, result.arms), json_numbers(one.pulls), strict=True)),
            }
            for one in result.strategies.values()
        ],
    }
