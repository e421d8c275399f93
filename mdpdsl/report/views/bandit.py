"""The result of `bandit`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.learning.bandits.results import BanditResult
from mdpdsl.report.columns import Column, table_of
from mdpdsl.report.document import Block, Figure, Options, paragraph
from mdpdsl.report.figures import SIGNIFICANT, json_numbers
from mdpdsl.report.views.samples import band_columns, margins
from mdpdsl.report.wording import counted

CURVES = ("reward", "optimal", "regret")


def document(result: BanditResult, options: Options) -> list[Block]:
    each, word = list(result.strategies.values()), result.model.reward_word
    length = f"{counted(result.runs, 'run')} of {counted(result.steps, 'pull')}"
    alpha = f", step size {result.alpha}" if result.alpha else ""
    scores = {
        f"mean {word}": [one.mean_reward for one in each],
        "% optimal at the end": [one.optimal.at(-1).times(100) for one in each],
        "total regret": [one.regret.at(-1) for one in each],
    }
    columns = [Column("strategy", list(result.strategies))]
    for title, bands in scores.items():
        columns += band_columns(title, bands, result.runs, SIGNIFICANT)
    pulls = [
        Column("arm", list(result.arms)),
        Column(f"mean {word}", result.means, result.mean_bounds, significant=4),
        *(Column(one.name, one.pulls, written=lambda n: Figure(f"{n:.1f}")) for one in each),
    ]
    confidence = "; ± is at 95% confidence" if result.runs > 1 else ""
    ranked = ". The arms differ from run to run, so they go by rank, and their means are averages"
    aside = ranked if result.model.source.hidden else ""
    return [
        paragraph(f"{length}{alpha}, seed {result.seed}", confidence),
        table_of(columns),
        paragraph(f"Pulls of each arm, averaged over the runs{aside}:"),
        table_of(pulls, options),
    ]


def sheet(result: BanditResult, options: Options) -> Iterator[Column]:
    """A row for each strategy and step."""
    each = result.strategies.values()
    yield Column("strategy", [one.name for one in each for _ in range(result.steps)])
    yield Column("step", np.tile(np.arange(1, result.steps + 1), len(each)))
    for curve in CURVES:
        mean, margin = np.concatenate([getattr(one, curve) for one in each], axis=1)
        yield from (Column(curve, mean), Column(f"{curve}_margin", margin))


def record(result: BanditResult, options: Options) -> dict[str, Any]:
    return {
        "objective": result.model.reward_word,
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
