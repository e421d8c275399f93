"""Text that is read against a model that is already built: a condition, or one more policy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.columns import Column, RowError
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.policies import compile_policy
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.compiler.state_space.space import Space
from mdpdsl.compiler.state_space.structure import arrow_terms
from mdpdsl.language import read_program, syntax
from mdpdsl.language.checks import check_declarations
from mdpdsl.language.names import TIMED, NameChecker
from mdpdsl.language.parser import parse_declarations, tidy
from mdpdsl.language.program import Program
from mdpdsl.model.actions import NUMBER
from mdpdsl.model.arithmetic import Array, Mask
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, by_block, from_rule
from mdpdsl.model.source import Fault, Settings
from mdpdsl.runtime.errors import MdpError, SourceText, located_in, raise_together
from mdpdsl.runtime.options import Option

STATE = "state"
"""In a model without variables, a condition has this name for the state's label."""


def states_where(model: Model, condition: str) -> Mask:
    """Marks the states that meet a condition, which is written as in a `states where` line."""
    if not isinstance(condition, str):
        raise MdpError(f'{Option.WHERE} takes a condition as text, such as "stock < 5"')
    program = model.source.program
    with _blaming(f"in `{condition[:200]}`"):
        match parse_declarations(tidy(f"states where {condition}")):
            case [syntax.StatesWhere() as line] if program and model.states.variables:
                return _by_variables(model, program, line)
            case [syntax.StatesWhere() as line]:
                return _by_label(model, program, line.condition)
        raise MdpError("it is not one condition")


def _by_variables(model: Model, program: Program, line: syntax.StatesWhere) -> Mask:
    states = model.states
    try:
        _check_names(program, line)
    except MdpError as error:
        word = error.message.removesuffix(" is not defined")
        if any(word in v.values for v in states.variables if not isinstance(v.values, range)):
            error.hint = f'this value is a string: write "{word}"'
        elif error.hint == TIMED:
            error.hint = (
                f"this picks states, at every step; {Option.FORMAT:csv} has a row for each step"
            )
        raise
    space = Space(Globals(program, model.settings), 1)
    keys = space.keys([Column(each.position) for each in states.variables], states.combinations)
    holds = space.holds(space.scope().condition(line.condition), keys)
    return np.append(holds, np.zeros(len(states.named), bool))


def _by_label(model: Model, program: Program | None, condition: syntax.Expression) -> Mask:
    """A label that is a number counts as one, if all do but those of terminal states."""
    settings = model.settings if program else Settings()
    program = program or _stand_in(model)
    checker = NameChecker(program)
    checker.expression(condition, frozenset([STATE]))
    for error in checker.errors:
        error.hint = (
            f'this model has no variables, so name its states: {STATE} == "{model.states[0]}"'
        )
    raise_together(checker.errors)
    labels: list[Any] = list(map(str, model.states))
    asked = np.arange(len(labels))
    is_number = np.array([bool(NUMBER.fullmatch(label)) for label in labels])
    if (is_number | model.is_terminal).all():
        asked = asked[is_number]
        labels = [Fraction(labels[state]) for state in asked.tolist()]
    state, holds = graph.Node(), np.zeros(len(model.states), bool)
    node = Scope(Globals(program, settings), {STATE: state}).condition(condition)
    try:
        column = graph.evaluate([node], {state: Column.of(labels)})[0].require()
    except RowError as failure:
        failure.error.context = f"in state {model.states[int(asked[failure.row])]}"
        raise failure.error from None
    holds[asked] = column.spread(len(asked)) != 0
    return holds


def written_policy(model: Model, text: str, name: str) -> Policy:
    """The policy of a `policy` block, as if the block stood in the model's own text."""
    program, weights = model.source.program, None
    if program is None:
        program = _stand_in(model)
        names = Globals(program, Settings(arithmetic=model.settings.arithmetic))
        weights = partial(compile_policy, names, arrow_terms(names))
    source = SourceText(name, tidy(text))
    with located_in(source):
        declarations = parse_declarations(source.text)
        if [type(each) for each in declarations] != [syntax.Policy]:
            raise MdpError(f"{name} must hold one `policy` block, and nothing else")
        (block,) = declarations
        assert isinstance(block, syntax.Policy)
        # The block's name is never used, so it may be any.
        faults = check_declarations(_with(program, block))
        raise_together([fault for fault in faults if fault.span != block.span])
        reads_time = _check_names(program, block)
        if reads_time and not model.criterion.horizon:
            raise MdpError("only a model with a horizon has a time", block.span)

    def rule(time: int, step: Model) -> tuple[Array, Fault]:
        # Its errors then point into the block's own file.
        read = Model(step.process, replace(step.source, file=source), step.timeline, step.time)
        return (weights or by_block)(block, time, read)

    return from_rule(model, rule, reads_time)


def _stand_in(model: Model) -> Program:
    """For a model without a text: one state, with an arrow for each of the model's actions."""
    program = read_program("state --> state", model.name)
    (arrow,) = program.all(syntax.Arrow)
    arrows = [arrow._replace(action=str(action)) for action in model.actions]
    return _with(program, *arrows or [arrow])


def _with(program: Program, *added: syntax.Declaration) -> Program:
    """These take the place of the program's own declarations of their kind."""
    return replace(program, declarations=program.declarations | {type(added[0]): list(added)})


def _check_names(program: Program, added: syntax.Declaration) -> bool:
    """The result is whether anything then reads the time."""
    checker = NameChecker(_with(program, added))
    checker.check_program()
    raise_together(checker.errors)
    return checker.clock is not None


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """An error's span may lie in either text, so the place is named in words."""
    try:
        yield
    except MdpError as error:
        raise MdpError(
            f"{place}: {error.message}", hint=error.hint, context=error.context
        ) from None
