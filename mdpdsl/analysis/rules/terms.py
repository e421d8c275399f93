"""What rules can speak of: the variables, their sums and differences, and the time."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import combinations
from math import isfinite, lcm
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.language.vocabulary import DIRECTIONS
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask, objects
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.states import Place, label_of

LARGEST = 2**50
"""Numbers are held as whole multiples of one unit, and sums of them must fit a machine word."""
MAX_PAIRED = 5
"""Among more numbers than this, only whole arrays are added up."""
BARE_LABEL = re.compile(r"\w+|-[0-9]+|\(-?\w+(,-?\w+)+\)")


class Term(NamedTuple):
    """A sum of columns with signs. A column of names holds places among its `names`."""

    text: str
    parts: tuple[tuple[int, Array], ...]
    names: Sequence[str] | None = None
    is_clock: bool = False
    ranked: Sequence[Any] = ()
    """Numbers with no common unit, in rising order. The column then holds places among them."""

    @property
    def can_be_added(self) -> bool:
        return self.names is None and not self.ranked

    def at(self, states: Indices, times: Indices) -> Indices:
        index = times if self.is_clock else states
        return np.asarray(sum(sign * column[index] for sign, column in self.parts))


class Step(NamedTuple):
    """As little as rules need of one decision, since a long horizon has many."""

    model: Model
    taken: Mask
    allowed: Mask
    """The choices that a rule may take."""
    undefined: Mask | None
    mixing: Policy | None
    """The policy, only if it is random."""
    policy_bounds: Doubles | None


def is_number(value: Any) -> bool:
    return type(value) in (int, Fraction) and abs(value) < LARGEST


class Vocabulary:
    """The terms of a model, simplest first, and how its values are written."""

    def __init__(self, steps: Sequence[Model]) -> None:
        model = steps[0]
        self.known = list({action: None for step in steps for action in step.actions})
        self.numbers = {action: number for number, action in enumerate(self.known)}
        program = model.source.program
        self.model, self.has_variables = model, bool(program and model.states.variables)
        self.declared = {
            *(program.value_names if program else ()),
            *(DIRECTIONS if model.source.grid else ()),
        }
        lists = [v.values for v in model.states.variables if not isinstance(v.values, range)]
        lists += [action.arguments for action in self.known]
        self.units = lcm(*{x.denominator for each in lists for x in each if is_number(x)})
        self.units = self.units if self.units < 10**6 else 1
        variables = model.states.variables if self.has_variables else ()
        plain = [term for variable in variables for term in self._terms(*variable)]
        self.terms = [*plain, *_sums([term for term in plain if term.can_be_added])]
        if len(steps) > 1 and plain:
            clock = np.arange(len(steps)) * self.units
            self.terms.insert(len(plain), Term("time", ((1, clock),), is_clock=True))

    @cached_property
    def actions(self) -> "Actions":
        return Actions(self)

    def action_of(self, step: Model) -> Indices:
        """For each choice, the place of its action among those of all steps."""
        return np.array([self.numbers[action] for action in step.actions], int)[step.action_of]

    def whole(self, value: Any) -> int | None:
        """A number in units, if it can be held so."""
        scaled = value * self.units if is_number(value) else LARGEST
        return int(scaled) if abs(scaled) < LARGEST and scaled % 1 == 0 else None

    def number(self, whole: int) -> str:
        return label_of(Fraction(whole, self.units))

    def literal(self, value: Any) -> str:
        if isinstance(value, Place):
            return f"place{value.written}"
        if isinstance(value, tuple):
            return f"[{', '.join(map(self.literal, value))}]"
        is_string = isinstance(value, str) and value not in self.declared
        return f'"{value}"' if is_string else label_of(value)

    def action(self, index: int) -> str:
        action = self.known[index]
        if action.parameters and self.model.source.program:
            return f"{action.name}({', '.join(map(self.literal, action.arguments))})"
        return _label(action)

    def state(self, index: int) -> str:
        label = self.model.states[index]
        return str(label) if self.has_variables and not re.search("[#:]", label) else _label(label)

    def _terms(self, name: str, values: Sequence[Any], position: Indices) -> Iterator[Term]:
        if isinstance(values, range) and None not in map(self.whole, (values[0], values[-1])):
            yield Term(
                name, ((1, (values.start + values.step * position.astype(int)) * self.units),)
            )
            return
        used, codes = np.unique(position, return_inverse=True)
        values = [values[each] for each in used.tolist()]
        if all(isinstance(value, Place) for value in values):
            for part, column in zip(Place._fields, np.array(values).T, strict=True):
                yield Term(f"{part}({name})", ((1, column[codes] * self.units),))
        elif None not in (wholes := list(map(self.whole, values))):
            yield Term(name, ((1, np.array(wholes)[codes]),))
        elif all(is_number(x) or (isinstance(x, float) and isfinite(x)) for x in values):
            ranked, ranks = np.unique(objects(values), return_inverse=True)
            yield Term(name, ((1, ranks[codes]),), ranked=ranked.tolist())
        else:
            yield Term(name, ((1, codes),), list(map(self.literal, values)))


class Actions:
    """The model's actions as whole numbers. An argument that is no number is a place in a list."""

    def __init__(self, words: Vocabulary) -> None:
        actions = words.known
        names = list(dict.fromkeys(action.name for action in actions))
        self.names, self.verb = names, np.array([names.index(a.name) for a in actions])
        width = max(len(action.arguments) for action in actions)
        self.arguments = np.zeros((width, len(actions)), np.int64)
        self.literals: list[list[list[str] | None]] = []
        for verb in range(len(names)):
            own = np.flatnonzero(self.verb == verb)
            self.literals.append([])
            for place, values in enumerate(zip(*(actions[a].arguments for a in own), strict=True)):
                wholes, texts = list(map(words.whole, values)), None
                if None in wholes:
                    listed, codes = np.unique(list(map(words.literal, values)), return_inverse=True)
                    wholes, texts = codes.tolist(), listed.tolist()
                self.arguments[place, own] = np.array(wholes)
                self.literals[verb].append(texts)


def _label(text: str) -> str:
    """A bare `when` could make a saved rule look like its table's header."""
    return str(text) if BARE_LABEL.fullmatch(text) and text != "when" else f'"{text}"'


def _sums(numbers: list[Term]) -> Iterator[Term]:
    """Such as the inventory position: the stock and all that is due, less the backlog."""
    groups: dict[str, list[Term]] = {}
    for term in numbers:
        groups.setdefault(term.text.partition("[")[0], []).append(term)
    totals = []
    for name, members in groups.items():
        if len(members) > 1:
            is_flat = "," not in members[0].text
            yield (total := _sum(members, f"sum({name})" if is_flat else ""))
        totals.append(total if len(members) > 1 else members[0])
    paired = numbers if len(numbers) <= MAX_PAIRED else totals if len(totals) <= MAX_PAIRED else []
    for first, second in combinations(paired, 2):
        yield _sum([first, second])
        yield _difference(first, second)
    if len(numbers) > 2 and len(totals) > 1:
        yield _sum(totals)
        for last in totals if len(totals) <= MAX_PAIRED else ():
            yield _difference(_sum([each for each in totals if each is not last]), last)
    for some in combinations(numbers, 3) if 3 < len(numbers) <= MAX_PAIRED else ():
        yield _sum(some)


def _sum(terms: Sequence[Term], text: str = "") -> Term:
    parts = tuple(part for term in terms for part in term.parts)
    return Term(text or " + ".join(term.text for term in terms), parts)


def _difference(first: Term, second: Term) -> Term:
    parts = (*first.parts, *((-sign, column) for sign, column in second.parts))
    return Term(f"{first.text} - {bracketed(second.text)}", parts)


def bracketed(text: str) -> str:
    return f"({text})" if " " in text else text
