"""The result of `check`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.report.columns import Column
from mdpdsl.report.document import Block, Options, paragraph
from mdpdsl.report.wording import counted, cut_note
from mdpdsl.solvers.results import Summary

COUNTS = ("states", "terminal_states", "choices", "transitions", "stored_transitions")


def document(result: Summary, options: Options) -> Iterator[Block]:
    states = counted(result.states, "state")
    if result.terminal_states:
        states += f" ({result.terminal_states:,} terminal)"
    model, transitions = result.model, counted(result.transitions, "transition")
    if model.transitions.is_factored or model.may_lack_edges:
        transitions = f"{'about' if model.transitions.is_factored else 'at least'} {transitions}"
    if result.stored_transitions < result.transitions:
        transitions += f" ({result.stored_transitions:,} stored)"
    sizes = f"{states}, {counted(result.choices, 'choice')}, {transitions}"
    sizes += " at time 0" if model.depends_on_time else ""
    yield paragraph(f"{model.name} is valid: {sizes}; {model.criterion}.")
    if model.may_lack_edges:
        yield paragraph(f"The counts are of what is listed: {cut_note(model)}.")
    if result.variables is not None:
        yield paragraph(_verdict(result))


def _verdict(result: Summary) -> str:
    subject = ",".join(result.variables or ())
    if result.difference is None:
        scope = ", in all transitions that are listed" if result.model.cut_mass else ""
        return f"{subject} is a Markov state{scope}."
    first, second, action, reason = result.difference
    under = f"under {action} " if action else ""
    return f"{subject} is not a Markov state: {first} and {second} look alike, but {under}{reason}."


def sheet(result: Summary, options: Options) -> Iterator[Column]:
    yield from (Column(name, np.array([getattr(result, name)])) for name in COUNTS)
    if result.variables is not None:
        yield Column("markov", [_verdict(result)])


def record(result: Summary, options: Options) -> dict[str, Any]:
    data: dict[str, Any] = {"valid": True, "criterion": result.model.criterion.kind}
    data |= {name: getattr(result, name) for name in COUNTS} | {"warnings": result.warnings}
    data["factored"] = result.model.transitions.is_factored
    if result.model.cut_mass:
        data["cut_mass"] = result.model.cut_mass
    if result.variables is not None:
        witness = result.difference and result.difference._asdict()
        data |= {"variables": result.variables, "markov": result.is_markov, "difference": witness}
    return data
