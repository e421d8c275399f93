"""Write any model as `.mdp` text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from mdpdsl.compiler import parameter_named
from mdpdsl.compiler.evaluation.values import Keyed, Word
from mdpdsl.interop.export import require_numbers
from mdpdsl.language import syntax
from mdpdsl.language.parser import tidy
from mdpdsl.language.program import Program
from mdpdsl.model.arithmetic import TINY_ERROR, Array, Mask, Number, as_written, rational
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Draw, Law, Noise
from mdpdsl.model.policy import Policy, by_block, given_policy
from mdpdsl.model.process import Timing
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError

MAX_OUTCOMES_WITH_SOURCE = 200_000
"""A model with more outcomes than this is better off with its own text."""
MAX_OUTCOMES = 3_000_000
"""More would not fit in a file that `load` takes."""
MAX_DENOMINATOR = 10**12


class NoArrows(MdpError):
    """Arrows cannot say this, though other text may."""


def dumps(model: Model) -> str:
    """Write a model as `.mdp` text, with its states, law, criterion, measures and policies.

    The text lists arrows. A model that arrows cannot hold, or only at great length, is given as
    its own text, with the parameters and the criterion that it was loaded with.

    Parameters
    ----------
    model : Model
        Each of its states must be terminal or have a feasible action.

    Returns
    -------
    str
        Text that `parse` reads as the same model.

    Examples
    --------
    >>> import mdpdsl
    >>> print(mdpdsl.dumps(mdpdsl.from_arrays([[[1]]], [2], 0.9, states=["s"], actions=["stay"])))
    discount 0.9
    <BLANKLINE>
    s --stay--> s reward 2
    <BLANKLINE>
    """
    require_numbers(model, "text")
    model.require_finite_values("text")
    try:
        if model.source.hidden or model.steps_known is not None or model.depends_on_time:
            raise NoArrows("a list of arrows holds one step, with all of its states and numbers")
        if model.source.program and (model.cut or model.transitions.least_probability < TINY_ERROR):
            raise NoArrows("a list of arrows cannot hold the far tail of a draw")
        if model.timing and model.source.program:
            raise NoArrows("a list of arrows cannot hold all that flows")
        if model.source.features and not model.source.is_reduced:
            raise NoArrows("the features are kept as they were written")
        return "\n".join(_arrow_text(model)) + "\n"
    except NoArrows:
        if not model.source.program or model.source.is_reduced:
            raise
        return _own_text(model)


def _arrow_text(model: Model) -> Iterator[str]:
    size = model.transitions.entries(model.row_of)
    most = MAX_OUTCOMES_WITH_SOURCE if model.source.program else MAX_OUTCOMES
    _require_at_most(size, most)
    model = _in_fractions(model)
    states = [_label(state) for state in model.states]
    actions = [_label(action) for action in model.actions]
    kind, discount, horizon, rate = model.criterion
    if kind == "average":
        yield "average"
    elif rate is not None:
        yield f"discount rate {_number(rate)}"
    elif kind != "horizon" or discount != 1:
        named = "" if model.source.discount_name == "γ" else f"{model.source.discount_name} = "
        yield f"discount {named}{_number(discount)}"
    if horizon:
        yield f"horizon {horizon}"
    if (model.is_terminal[:-1] > model.is_terminal[1:]).any():
        yield f"states {', '.join(map(_listed, states))}"
    if model.start_is_given:
        possible = np.flatnonzero(model.start != 0).tolist()
        yield "start " + _alternatives([(states[s], model.start[s]) for s in possible])
    yield from _values("terminal", states, model.is_terminal, model.terminal_values)
    yield from _values("final", states, model.final_values != 0, model.final_values)
    yield ""
    yield from _arrows(model, states, actions, most)
    for constraint in model.constraints:
        yield f"constraint {constraint}"
    for name, block in model.policies.items():
        given_policy(model, name)
        yield f"\npolicy {_label(name)}:"
        rows = Policy.from_weights(model, by_block(block, 0, model)[0]).rows
        for state in np.flatnonzero(rows.lengths).tolist():
            taken = [(actions[model.action_of[choice]], p) for choice, p in rows[state]]
            yield f"    {states[state]}: {_alternatives(taken)}"


def _require_at_most(size: int, most: int) -> None:
    if size > most:
        hint = "to_arrays takes larger models"
        raise NoArrows(f"the text would list more than {most:,} outcomes", hint=hint)


def _in_fractions(model: Model) -> Model:
    """So that 1/3 stays 1/3. Doubles that were given as doubles are shorter as they were."""
    exact = model.exact_if_small(2 * MAX_OUTCOMES_WITH_SOURCE)
    if model.source.program or not exact.is_exact:
        return exact
    probabilities = exact.transitions.listed.probability
    return exact if all(each.denominator <= MAX_DENOMINATOR for each in probabilities) else model


def _arrows(model: Model, states: list[str], actions: list[str], most: int) -> Iterator[str]:
    outcomes, timing, work = model.outcomes, model.timing, 0

    def counting(law: Law) -> Law:
        nonlocal work
        _require_at_most(work := work + len(law), 5 * most)
        return law

    law_of = outcomes.walk(simplify=counting, durations=timing and timing.law)
    laws = list(map(law_of, range(len(model.action_of))))
    _require_at_most(sum(map(len, laws)), most)
    measures = {name: payoff.mean.tolist() for name, payoff in model.measures.items()}
    choices = zip(model.state_of.tolist(), model.action_of.tolist(), laws, strict=True)
    for choice, (state, action, law) in enumerate(choices):
        if choice % 10_000 == 0:
            progress.report("writing arrows", choice / len(laws))
        sure = outcomes.sure_reward.item(choice)
        # The first arrow says everything, even if it is 0, so that every name is declared.
        counted = "".join(
            f" measure {name} = {_number(means[choice])}"
            for name, means in measures.items()
            if means[choice] or choice == 0
        )
        pays = any(sure + reward or draw for _, reward, draw, _ in law)
        pays |= choice == 0 and model.minimise
        written = [
            states[target]
            + _chance(timing, choice, probability if len(law) > 1 else None, duration)
            + (f" {model.reward_word} {_amount(sure + reward, draw)}" if pays else "")
            + counted
            for (target, reward, draw, duration), probability in law.items()
        ]
        yield f"{states[state]} --{actions[action]}--> " + "\n    | ".join(written)


def _chance(timing: Timing | None, choice: int, share: Number | None, duration: Number) -> str:
    """An only outcome has no share."""
    if timing and timing.is_race[choice]:
        return f" rate {_number((share or 1) * timing.rate.values.item(choice))}"
    chance = "" if share is None else f" prob {_number(share)}"
    return f"{chance} duration {_number(duration)}" if timing else chance


def _amount(mean: Number, draws: Sequence[Draw]) -> str:
    if not draws:
        return _number(mean)
    if len(draws) > 1:
        raise NoArrows("an arrow has only one continuous draw")
    noise, first, second = draws[0]
    if noise is Noise.NORMAL:
        return f"~ normal({_number(mean)}, {_number(second)})"
    name = noise.name.lower()
    if mean != noise.mean(first, second):
        raise NoArrows(f"an arrow cannot add to a draw from {name}")
    return f"~ {name}({_number(first)}, {_number(second)})"


def _values(word: str, states: list[str], marked: Mask, values: Array) -> Iterator[str]:
    """One line for each run of states with the same value, which keeps their order."""
    for value, run in groupby(np.flatnonzero(marked).tolist(), values.item):
        worth = f" value {_number(value)}" if value else ""
        yield f"{word} {', '.join(_listed(states[state]) for state in run)}{worth}"


def _alternatives(probabilities: Sequence[tuple[str, Number]]) -> str:
    if len(probabilities) == 1:
        return _listed(probabilities[0][0])
    return "\n        | ".join(
        f"{_listed(name)} prob {_number(probability)}" for name, probability in probabilities
    )


@lru_cache(maxsize=4096, typed=True)
def _number(number: Number) -> str:
    if isinstance(number, float):
        return repr(float(number) + 0.0).removesuffix(".0")
    return as_written(number)


def _label(name: str) -> str:
    if re.fullmatch(r"[^\W\d]\w*|[0-9]+", name) and tidy(name) == name + "\n":
        return name
    quoted = f'"{name}"'
    if not name.strip() or re.search('["“”\n]', name) or tidy(quoted) != quoted + "\n":
        raise NoArrows(f"the name {name!r} cannot be written in quotes", hint="rename it")
    return quoted


def _listed(label: str) -> str:
    """Outside an arrow, these words would begin another kind of line."""
    return f'"{label}"' if label in ("when", "where", "reachable", "value") else label


def _own_text(model: Model) -> str:
    """The model's text, with the lines that its settings replaced written anew at the end."""
    settings, (kind, discount, horizon, rate) = model.settings, model.criterion
    program, name = model.source.program, model.source.discount_name
    assert program
    given = {parameter_named(key, model.parameters): v for key, v in settings.params.items()}
    lines: list[str] = []
    replaced: list[Any] = []
    if name in given or settings.discount is not None or settings.horizon or settings.average:
        replaced += [*program.all(syntax.Discount), *program.all(syntax.Horizon)]
        replaced += program.all(syntax.Average)
        if name in model.parameters:
            given[name] = model.parameters[name]
        if kind == "average":
            lines.append("average")
        elif given.get(name) is not None and rational(given[name]) == discount:
            lines.append(f"discount {name}")
        if horizon:
            lines.append(f"horizon {horizon}")
    if (line := program.one(syntax.DiscountRate)) and (rate is None or program.rate_name in given):
        replaced.append(line)
        lines += [] if rate is None else [f"discount rate {program.rate_name}"]
        if program.rate_name in model.parameters:
            given.setdefault(program.rate_name, model.parameters[program.rate_name])
    replaced += [line for line in program.all(syntax.Parameter) if line.name.text in given]
    lines[:0] = [f"param {key} = {_expression(value, program)}" for key, value in given.items()]
    text = program.source.text
    for start, end in sorted({line.span for line in replaced}, reverse=True):
        text = text[:start] + text[end:].removeprefix("\n")
    return "\n\n".join(filter(None, [text.strip("\n"), "\n".join(lines)])) + "\n"


def _expression(value: Any, program: Program, is_item: bool = False) -> str:
    """A parameter as the caller gave it: a string is an expression, but in a list it is text."""
    if isinstance(value, Keyed):
        value = dict(zip(value.indices, value, strict=True))
    if isinstance(value, Mapping):
        keys = (k if k in program.value_names else _expression(k, program, True) for k in value)
        entries = (_expression(item, program, is_item=True) for item in value.values())
        return f"{{{', '.join(map('{}: {}'.format, keys, entries))}}}"
    if isinstance(value, Word):
        return value
    if isinstance(value, str):
        return f'"{value}"' if is_item else value.strip()
    if isinstance(value, range) and value.step == 1:
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, list | tuple | range | np.ndarray):
        return f"[{', '.join(_expression(item, program, is_item=True) for item in value)}]"
    return as_written(rational(value))
