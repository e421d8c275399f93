"""What every format shows of a formula: the pieces that differ in it."""

from collections.abc import Iterator
from typing import Literal

from mdpdsl.report.document import (
    Options,
)
from mdpdsl.report.selection import chosen_states
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.pieces import Piece


def has_bias(result: Formula) -> bool:
    return result.model.criterion.is_average and not result.is_stationary


def as_shown(
    result: Formula, options: Options, format: Literal["document", "record", "sheet"]
) -> Formula:
    """Without the breakpoints at which nothing changes that this format shows."""
    if options.q:
        result.require_backups()
    states = chosen_states(result.model, options).tolist()
    with_bias = has_bias(result) and (options.q or format == "record")

    def shown(piece: Piece) -> Iterator[object]:
        for stage in piece.stages[:1] if format == "sheet" else piece.stages:
            yield [stage.rule[state] for state in states]
        for stage in piece.stages if format == "record" else piece.stages[:1]:
            yield [stage.values[state] for state in states]
            if with_bias:
                yield [stage.next_values[state] for state in states]
            if options.q:
                yield [stage.q(s, choice) for s in states for choice in stage.valued_choices(s)]

    return result.merged(shown)
