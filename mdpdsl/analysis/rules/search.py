"""Find a short decision list that takes an allowed action in every case.

This is sequential covering (Rivest 1987): each rule settles as many of the remaining cases as it
can without an error. A condition grows test by test, by Quinlan's information gain.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, product
from typing import NamedTuple

import numpy as np

from mdpdsl.analysis.rules.terms import Vocabulary
from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.transitions import offsets, runs

SAMPLE = 2500
"""Rules are fitted to so many cases, and then to those that they get wrong, until none is left."""
TRIAL = 20
"""Cases for each rule that is allowed, in a first and cheaper try."""
PART = 100_000
"""Cases that are checked at a time, since each takes a hundred bytes or so meanwhile."""
CANDIDATES = 6
READABLE = 20
"""A longer list is not worth the time to make it a little shorter."""
FRESH_FITS = 6
"""After so many, a long list keeps its first rules. That is faster, but gives a few more lines."""
RELATIONS = {"<=": np.less_equal, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal}


class Test(NamedTuple):
    term: int
    relation: str
    value: int


class Form(NamedTuple):
    """An argument is a constant, plus the term times the sign."""

    term: int = 0
    sign: int = 0


class Response(NamedTuple):
    """An action's name, by its place, and its arguments, which are each a form and its constant."""

    verb: int
    forms: tuple[Form, ...]
    constants: tuple[int, ...]

    @property
    def variety(self) -> int:
        return sum(form.sign != 0 for form in self.forms)


class Rule(NamedTuple):
    tests: tuple[Test, ...]
    response: Response

    @property
    def last_term(self) -> int:
        return max([0, *(t.term for t in self.tests), *(f.term for f in self.response.forms)])


@dataclass(frozen=True, eq=False)
class Cases:
    """Each case is a state at a time. `allowed` lists the actions of each case in turn."""

    words: Vocabulary
    states: Indices
    times: Indices
    needs_rule: Mask
    """A state with one action needs no line, but a line that it matches must suit it."""
    counts: Indices
    allowed: Indices

    def __len__(self) -> int:
        return len(self.states)

    def some(self, cases: Indices) -> Cases:
        states, times, counts = (each[cases] for each in (self.states, self.times, self.counts))
        allowed = self.allowed[runs(self.first[cases], counts)]
        return Cases(self.words, states, times, self.needs_rule[cases], counts, allowed)

    def parts(self) -> Iterator[Cases]:
        for low in range(0, len(self), PART):
            yield self.some(np.arange(low, min(low + PART, len(self))))

    @cached_property
    def first(self) -> Indices:
        return offsets(self.counts)

    @cached_property
    def owner(self) -> Indices:
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def _columns(self) -> dict[int, Array]:
        return {}

    def column(self, term: int) -> Indices:
        if term not in self._columns:
            self._columns[term] = self.words.terms[term].at(self.states, self.times)
        return self._columns[term]

    def meeting(self, tests: Sequence[Test]) -> Mask:
        holds = np.ones(len(self), bool)
        for term, relation, value in tests:
            holds &= RELATIONS[relation](self.column(term), value)
        return holds

    def constants(self, place: int, form: Form, pairs: Array | slice) -> Indices:
        """The constant that each allowed action needs, for its argument to have this form."""
        given = self.words.actions.arguments[place][self.allowed[pairs]]
        if form.sign:
            given = given - form.sign * self.column(form.term)[self.owner[pairs]]
        return np.asarray(given)

    def suits(self, response: Response) -> Mask:
        fits = self.words.actions.verb[self.allowed] == response.verb
        for place, (form, constant) in enumerate(zip(*response[1:], strict=True)):
            fits &= self.constants(place, form, slice(None)) == constant
        return np.bincount(self.owner[fits], minlength=len(self)) > 0

    def decider(self, rules: Sequence[Rule]) -> Indices:
        """The first rule that each case meets, or the number of rules."""
        meets = [self.meeting(rule.tests) for rule in rules]
        return np.asarray(np.argmax([*meets, np.ones(len(self), bool)], axis=0))

    def wrong(self, rules: Sequence[Rule]) -> Mask:
        left, wrong = np.ones(len(self), bool), np.zeros(len(self), bool)
        for tests, response in rules:
            matched = left & self.meeting(tests)
            wrong |= matched & ~self.suits(response)
            left &= ~matched
        return wrong | (left & self.needs_rule)


def decision_list(cases: Cases, most: int) -> list[Rule] | None:
    """At most so many rules that are right in every case, if the search finds them."""
    generator = np.random.default_rng(0)

    def few(total: int, most: int) -> Indices:
        return np.arange(total) if total <= most else generator.choice(total, most, replace=False)

    sample = np.sort(few(len(cases), SAMPLE))
    # Where even a few cases need too many rules, the search is given up early.
    trial = sample[:: max(1, SAMPLE // (TRIAL * max(1, most)))]
    if len(cases) > SAMPLE > 2 * len(trial) and _is_hopeless(cases.some(trial), most):
        return None
    settled: list[Rule] = []
    rest, fits = cases, count(1)
    while (rules := _shortest(rest.some(sample), most - len(settled))) is not None:
        wrong = np.flatnonzero(np.concatenate([part.wrong(rules) for part in rest.parts()]))
        if not len(wrong):
            return list(_with_constants(settled + rules, cases))
        sample = np.union1d(sample, wrong[few(len(wrong), len(sample) // 2)])
        if next(fits) > FRESH_FITS and len(rules) > READABLE:
            right = rules[: rest.some(wrong).decider(rules).min()]
            is_left = np.concatenate([part.decider(right) == len(right) for part in rest.parts()])
            settled, rest = settled + right, rest.some(np.flatnonzero(is_left))
            sample = offsets(is_left)[sample[is_left[sample]]]
            sample = np.union1d(sample, few(len(rest), max(0, SAMPLE - len(sample))))
    return None


def _is_hopeless(cases: Cases, most: int) -> bool:
    """Only one list is tried, with room for the lines that a good last line would save."""
    search = Search(cases, len(cases.words.terms))
    return bool(cases.needs_rule.any()) and search.covering(None, most + most // 2) is None


def _with_constants(rules: Sequence[Rule], cases: Cases) -> Iterator[Rule]:
    """An argument that is the same wherever its rule decides is written as that number."""
    seen: dict[tuple[int, Form], set[int]] = defaultdict(set)
    for part in cases.parts():
        left = np.ones(len(part), bool)
        for number, (tests, response) in enumerate(rules):
            decided = left & part.meeting(tests)
            left &= ~decided
            for form in (form for form in response.forms if form.sign):
                seen[number, form].update(np.unique(part.column(form.term)[decided])[:2].tolist())
    for number, (tests, (verb, forms, constants)) in enumerate(rules):
        arguments = []
        for form, constant in zip(forms, constants, strict=True):
            if len(values := seen[number, form]) == 1:
                form, constant = Form(), constant + form.sign * min(values)
            arguments.append((form, constant))
        forms, constants = tuple(f for f, _ in arguments), tuple(c for _, c in arguments)
        yield Rule(tests, Response(verb, forms, constants))


def _shortest(cases: Cases, most: int) -> list[Rule] | None:
    """Some sum fits a few cases by chance, so sums are used only where they save much."""
    plain = sum(len(term.parts) == 1 for term in cases.words.terms)
    best = Search(cases, len(cases.words.terms)).shortest(most)
    if best is None or len(best) > READABLE or all(rule.last_term < plain for rule in best):
        return best
    return Search(cases, plain).shortest(min(most, len(best) * 4 // 3)) or best


class Search:
    """It uses so many of the terms, from the first."""

    def __init__(self, cases: Cases, count: int) -> None:
        terms = cases.words.terms[:count]
        self.cases = cases
        found = [np.unique(cases.column(t), return_inverse=True) for t in range(count)]
        sizes = np.array([len(values) for values, _ in found])
        self.first = offsets(sizes)
        # The values of all terms lie in one list of levels, so that one count serves them all.
        self.values = np.concatenate([values for values, _ in found])
        self.levels = np.stack([level for _, level in found], 1) + self.first[:-1]
        self.term_of = np.repeat(np.arange(len(sizes)), sizes)
        is_number = np.array([term.names is None for term in terms])[self.term_of]
        self.is_test = np.stack([is_number, is_number, np.ones_like(is_number), ~is_number], 1)
        self.numbers = [t for t, term in enumerate(terms) if term.can_be_added]

    def shortest(self, most: int) -> list[Rule] | None:
        """Try the likeliest responses as the last line, and also leave that open."""
        best, lasts = None, list(self._responses(self.cases.needs_rule))
        plain = [each for each in lasts if not each.variety]
        for last in dict.fromkeys([*plain[:2], *lasts[:1], None]):
            rules = self.covering(last, most if best is None else len(best))
            if rules is not None and (best is None or _length(rules) < _length(best)):
                best = rules
            if (most if best is None else len(best)) > READABLE:
                break
        return best

    def covering(self, last: Response | None, most: int) -> list[Rule] | None:
        cases, rules = self.cases, list[Rule]()
        left = np.ones(len(cases), bool)
        wanted = cases.needs_rule if last is None else ~cases.suits(last)
        while (left & wanted).any():
            # Some rules may turn out to be needless, so a list may grow a little too long.
            if len(rules) > most + most // 4:
                return None
            found: list[tuple[int, Rule]] = []
            for response, suited in self._responses(left & wanted).items():
                if all(suited >= settled for settled, _ in found):
                    found.append(self._rule(response, left, wanted))
            _, rule = max(found, key=lambda each: (each[0], -len(each[1].tests)))
            rules.append(rule)
            left &= ~cases.meeting(rule.tests)
        if last is not None and left.any():
            rules.append(Rule((), last))
        rules = self._pruned(rules)
        return rules if len(rules) <= most else None

    def _pruned(self, rules: list[Rule]) -> list[Rule]:
        """Without the rules whose cases the later ones get right too."""
        cases, kept = self.cases, []
        decider, is_right = cases.decider(rules), ~cases.needs_rule
        for number, rule in reversed(list(enumerate(rules))):
            if not is_right[decider == number].all():
                kept.append(rule)
                is_right = np.where(cases.meeting(rule.tests), cases.suits(rule.response), is_right)
        return kept[::-1]

    def _responses(self, wanted: Mask) -> dict[Response, int]:
        """Those that suit the most of these cases, and how many. Of equals, the simplest first."""
        cases, found = self.cases, list[tuple[int, Response]]()
        pairs = np.flatnonzero(wanted[cases.owner])
        verbs = cases.words.actions.verb[cases.allowed[pairs]]
        for verb in np.unique(verbs).tolist():
            found += self._responses_by(verb, pairs[verbs == verb])
        found.sort(key=lambda each: (-each[0], each[1].variety))
        plain = [response for _, response in found if not response.variety]
        varied = [response for _, response in found if response.variety]
        kept = {*plain[:CANDIDATES], *varied[: CANDIDATES // 2]}
        return {response: count for count, response in found if response in kept}

    def _responses_by(self, verb: int, pairs: Indices) -> Iterator[tuple[int, Response]]:
        cases, literals = self.cases, self.cases.words.actions.literals[verb]
        if not literals:
            yield len(pairs), Response(verb, (), ())
            return
        choices = [
            [Form()] + ([] if texts else self._forms(place, pairs)[: 4 // len(literals) or 1])
            for place, texts in enumerate(literals[:CANDIDATES])
        ]
        for forms in product(*choices, *[[Form()]] * (len(literals) - len(choices))):
            constants = np.stack([cases.constants(*each, pairs) for each in enumerate(forms)])
            constants = constants[:, np.lexsort(constants)]
            first = np.flatnonzero(np.append(True, np.diff(constants).any(axis=0)))
            counts = np.diff(first, append=len(pairs))
            for each in np.argsort(-counts, kind="stable")[:CANDIDATES].tolist():
                response = Response(verb, forms, tuple(constants[:, first[each]].tolist()))
                # Any two points lie on a line, so it takes more for a pattern.
                if not response.variety or counts[each] > 2:
                    yield int(counts[each]), response

    def _forms(self, place: int, pairs: Indices) -> list[Form]:
        """The terms that explain an argument best: those that leave it most often the same."""

        def commonest(form: Form) -> int:
            constants = self.cases.constants(place, form, pairs)
            return int(np.unique(constants, return_counts=True)[1].max())

        forms = [Form(term, sign) for term in self.numbers for sign in (-1, 1)]
        return sorted(forms, key=commonest, reverse=True)

    def _rule(self, response: Response, left: Mask, wanted: Mask) -> tuple[int, Rule]:
        """How many wanted cases a wide rule with this response settles, and that rule."""
        cases, suits = self.cases, self.cases.suits(response)
        good, bad = left & wanted & suits, left & ~suits
        tests: list[Test] = []
        options: list[list[Test]] = []
        inside = left
        while (inside & bad).any():
            kept, missed = self._counts(inside & good), self._counts(inside & bad)
            if (pure := np.where(missed == 0, kept, 0)).any():
                options.append([*tests, self._test(pure)])
            goods, bads = np.count_nonzero(inside & good), np.count_nonzero(inside & bad)
            with np.errstate(all="ignore"):
                gain = kept * np.log(kept / (kept + missed) * (goods + bads) / goods)
            tests.append(self._test(np.where((kept > 0) & (missed < bads), gain, -np.inf)))
            inside = inside & cases.meeting(tests[-1:])
        tests = max([*options, tests], key=lambda t: np.count_nonzero(good & cases.meeting(t)))
        tests = self._widened(tests, good, bad)
        return int(np.count_nonzero(good & cases.meeting(tests))), Rule(tuple(tests), response)

    def _widened(self, tests: list[Test], good: Mask, bad: Mask) -> list[Test]:
        """Drop each test, or replace it by the widest that the others leave safe."""
        for test in tests if len(tests) > 1 else ():
            others = [each for each in tests if each is not test]
            inside = self.cases.meeting(others)
            if (inside & bad).any():
                pure = np.where(self._counts(inside & bad) == 0, self._counts(inside & good), 0)
                others.append(self._test(pure))
            tests = others
        return tests

    def _counts(self, marked: Mask) -> Indices:
        """For each level and relation, how many of the marked cases pass that test."""
        equal = np.bincount(self.levels[marked].ravel(), minlength=len(self.values))
        total = np.count_nonzero(marked)
        below = equal.cumsum() - total * self.term_of
        counts = np.stack([below, total - below + equal, equal, total - equal], 1)
        return np.where(self.is_test, counts, 0)

    def _test(self, scores: Array) -> Test:
        """The best test. Of equals, that on the simplest term, and then the narrowest."""
        levels, relations = np.nonzero(scores == scores.max())
        width = np.where(relations == 1, -levels, levels)
        best = np.lexsort((width, relations, self.term_of[levels]))[0]
        level, relation = levels[best], list(RELATIONS)[relations[best]]
        return Test(int(self.term_of[level]), relation, int(self.values[level]))


def _length(rules: Sequence[Rule]) -> tuple[int, int]:
    return len(rules), sum(len(rule.tests) for rule in rules)
