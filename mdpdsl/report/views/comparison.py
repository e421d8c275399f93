"""Several policies: one row for each."""

from typing import Any

import numpy as np

from mdpdsl.analysis.comparison import PolicyComparison
from mdpdsl.model.arithmetic import objects
from mdpdsl.report.columns import Column, shown
from mdpdsl.report.document import Block, Options, TextTable, paragraph
from mdpdsl.report.figures import figure, json_number, with_bounds_explained
from mdpdsl.report.views.solution.text import verdict
from mdpdsl.report.wording import value_name


def sheet(result: PolicyComparison, options: Options) -> list[Column]:
    model, found = result.model, list(result.policies.values())

    def column(key: str, pairs: Any, title: str = "", bound_key: str = "") -> Column:
        values, bounds = zip(*pairs, strict=True)
        return Column(key, objects(values), np.array(bounds, float), title, bound_key)

    starts = ((each.start_value, each.start_bound) for each in found)
    columns = [
        Column("policy", list(result.policies)),
        column("start_value", starts, value_name(model), "start_bound"),
    ]
    if result.optimum:
        gaps = zip(result.gaps.values(), result.gap_bounds.values(), strict=True)
        columns.append(column("gap", gaps, "gap to the optimum"))
    taken = {"policy", "start_value", "start_bound", "gap", "gap_bound", value_name(model)}
    taken |= {"constraints"} if model.constraints else set()
    for name in model.measures:
        amounts = ((each.measures[name], each.measure_bounds[name]) for each in found)
        key = f"measure.{name}" if name in taken else name
        columns.append(column(key, amounts, bound_key=f"measure_bounds.{name}"))
    return columns


def document(result: PolicyComparison, options: Options) -> list[Block]:
    model, optimum = result.model, result.optimum
    columns = shown(sheet(result, options))
    if model.constraints:
        columns["constraints"] = [
            ", ".join(f"{limit.measure} {verdict(limit, each)}" for limit in model.constraints)
            for each in result.policies.values()
        ]
    start = "the start" if model.start_is_given else "a uniform start"
    title = paragraph(f"Policies from {start}, {model.criterion}")
    if optimum:
        best = figure(optimum.start_value, optimum.start_bound)
        note = paragraph(f"Optimal {value_name(model)}: ", best)
    else:
        note = paragraph(f"There is no optimum to compare with: {result.no_optimum}.")
    return with_bounds_explained([title, TextTable.of(columns), note])


def record(result: PolicyComparison, options: Options) -> dict[str, Any]:
    model, optimum = result.model, result.optimum
    return {
        "criterion": model.criterion.kind,
        "objective": model.reward_word,
        "start": "given" if model.start_is_given else "uniform",
        "optimal_value": json_number(optimum.start_value) if optimum else None,
        "optimal_bound": json_number(optimum.start_bound) if optimum else None,
        "policies": [
            {
                "policy": name,
                "start_value": json_number(each.start_value),
                "start_bound": json_number(each.start_bound),
                "gap": json_number(result.gaps.get(name)),
                "gap_bound": json_number(result.gap_bounds.get(name)),
                "measures": {key: json_number(x) for key, x in each.measures.items()},
                "measure_bounds": {key: json_number(x) for key, x in each.measure_bounds.items()},
            }
            for name, each in result.policies.items()
        ],
    }
