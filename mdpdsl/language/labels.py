"""Check the states that a model of arrows names."""

import re
from collections.abc import Iterator
from itertools import islice

from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, ModelWarning, Span, did_you_mean

MAX_SUGGESTIONS = 2000
NUMBERS = re.compile(r"-?\d+")


def check_states(program: Program) -> Iterator[MdpError]:
    return islice(_faults(program), MAX_ERRORS)


def _faults(program: Program) -> Iterator[MdpError]:
    arrows = program.all(syntax.Arrow)
    listed = [state for line in program.all(syntax.StateList) for state in line.states]
    terminal = [state for line in program.all(syntax.TerminalList) for state in line.states]
    final = [state for line in program.all(syntax.FinalList) for state in line.states]
    for states in (listed, terminal, final):
        yield from _repeats(states)
    ends, sources = {state.text for state in terminal}, {arrow.source.text for arrow in arrows}
    known = program.arrow_states
    paid = [line.state for line in program.all(syntax.StateReward)]
    targets = [outcome.target for outcome in program.outcomes]
    targets += [each.target for line in program.all(syntax.StartList) for each in line.outcomes]
    mentioned = (*(arrow.source for arrow in arrows), *targets, *terminal, *final, *paid)
    unknown = {s.text: s for s in reversed(mentioned) if s.text not in known}
    for text, span in reversed(unknown.values()):
        hint = did_you_mean(text, islice(known, MAX_SUGGESTIONS))
        if listed:
            yield MdpError(f"the state {text} is not among the listed `states`", span, hint=hint)
        else:
            yield _dead_end(text, span, hint)
    for text, span in listed:
        if text not in sources and text not in ends:
            yield _dead_end(text, span)
    for arrow in arrows:
        if arrow.source.text in ends:
            hint = "an episode ends there: remove this arrow, or the state from `terminal`"
            message = f"{arrow.source.text} is terminal, so no arrow can leave it"
            yield MdpError(message, arrow.source.span, hint=hint)
    for text, span in (*paid, *final):
        if text in ends:
            hint = f"write `terminal {text} value AMOUNT`"
            yield MdpError(f"{text} is terminal, so it is worth only its value", span, hint=hint)


def _dead_end(state: str, span: Span, hint: str = "") -> MdpError:
    hint = hint or f"give it an arrow, or end there with `terminal {state}`"
    return MdpError(f"the state {state} has no arrow, and is not terminal", span, hint=hint)


def misspelt_sources(program: Program) -> Iterator[ModelWarning]:
    """A slip in an arrow's source makes a new state, which takes the arrow from the right one."""
    start, arrows = program.one(syntax.StartList), program.all(syntax.Arrow)
    if not start or program.all(syntax.StateList):
        return
    entered = {outcome.target.text: None for outcome in start.outcomes}
    entered |= {
        outcome.target.text: None
        for arrow in arrows
        for outcome in arrow.outcomes
        if outcome.target.text != arrow.source.text
    }
    strays = {a.source.text: a.source for a in reversed(arrows) if a.source.text not in entered}
    for text, span in islice(reversed(strays.values()), MAX_ERRORS):
        # Names that differ in their numbers, such as s1 and s2, are alike on purpose.
        digits = NUMBERS.findall(text)
        alike = (s for s in islice(entered, MAX_SUGGESTIONS) if NUMBERS.findall(s) == digits)
        if hint := did_you_mean(text, alike):
            line = program.source.line_of(span)
            yield ModelWarning(f"line {line}: no arrow leads to the state {text}; {hint}", True)


def _repeats(states: list[syntax.Name]) -> Iterator[MdpError]:
    seen: set[str] = set()
    for text, span in states:
        if text in seen:
            yield MdpError(f"the state {text} is listed twice", span)
        seen.add(text)
