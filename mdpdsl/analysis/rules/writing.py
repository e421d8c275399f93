"""Rules as lines of a `policy` block."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from math import floor, log10
from typing import NamedTuple

import numpy as np

from mdpdsl.analysis.rules.search import Cases, Form, Rule, Test
from mdpdsl.analysis.rules.terms import Step, Term, Vocabulary, bracketed
from mdpdsl.model.arithmetic import Indices, Number
from mdpdsl.model.states import label_of

OTHERWISE = "otherwise"
Shares = dict[int, Fraction]
"""The probability of each action."""


class Line(NamedTuple):
    """What stands before and after the colon."""

    when: str
    action: str

    def __str__(self) -> str:
        return f"{self.when}: {self.action}"


def block(name: str, lines: Sequence[Line]) -> str:
    return "\n".join([f"policy {name}:", *(f"    {line}" for line in lines)])


def line_of(rule: Rule, cases: Cases) -> Line:
    words, actions = cases.words, cases.words.actions
    verb, forms, constants = rule.response
    arguments = [
        texts[constant] if texts else _argument(form, constant, words)
        for texts, form, constant in zip(actions.literals[verb], forms, constants, strict=True)
    ]
    action = actions.names[verb] + (f"({', '.join(arguments)})" if arguments else "")
    conditions = [
        text
        for term in sorted({test.term for test in rule.tests})
        for text in _conditions(words.terms[term], [t for t in rule.tests if t.term == term], words)
    ]
    return Line(f"when {' and '.join(conditions)}" if conditions else OTHERWISE, action)


def _argument(form: Form, constant: int, words: Vocabulary) -> str:
    if not form.sign:
        return words.number(constant)
    term = words.terms[form.term].text
    if not constant:
        return term if form.sign > 0 else f"-{bracketed(term)}"
    if form.sign < 0:
        return f"{words.number(constant)} - {bracketed(term)}"
    return f"{term} {'-' if constant < 0 else '+'} {words.number(abs(constant))}"


def _conditions(term: Term, tests: Sequence[Test], words: Vocabulary) -> Iterator[str]:
    name = term.text
    if term.names is not None:
        for _, relation, value in tests:
            if (word := term.names[value]) in ("true", "false"):
                yield name if (word == "true") == (relation == "==") else f"not {name}"
            else:
                yield f"{name} {relation} {word}"
        return
    low = max((t.value for t in tests if t.relation != "<="), default=None)
    high = min((t.value for t in tests if t.relation != ">="), default=None)
    if values := term.ranked:
        # A double is not the number that it prints as, so it is told by thresholds around it.
        above = low and _between(values[low - 1], values[low])
        below = high is not None and high + 1 < len(values) and _between(*values[high : high + 2])
        if below:
            yield f"{above} < {name} < {below}" if above else f"{name} < {below}"
        elif above:
            yield f"{name} > {above}"
    elif low is not None and high is not None:
        ends = words.number(low), words.number(high)
        yield f"{name} == {ends[0]}" if low == high else f"{ends[0]} <= {name} <= {ends[1]}"
    else:
        relation = tests[0].relation
        value = (min if low is None else max)(test.value for test in tests)
        (_, column), *others = term.parts
        is_end = not others and value == (column.min() if low is None else column.max())
        yield f"{name} {'==' if is_end else relation} {words.number(value)}"


def _between(low: Number, high: Number) -> str:
    """A short decimal between two numbers, and clear of how either may have been rounded."""
    middle, reach = (low + high) / 2, 0.49 * (high - low)
    decimals = (0.0, *(float(f"{float(middle):.{digits}g}") for digits in range(1, 17)))
    return str(next((x for x in decimals if abs(x - middle) < reach), middle)).removesuffix(".0")


def state_line(cases: Cases, steps: Sequence[Step], state: int) -> Line:
    """A state's own line cannot have a condition, so the time goes into its probabilities."""
    own = cases.some(np.flatnonzero(cases.states == state))
    times = own.times.tolist()
    allowed = [set(own.allowed[own.owner == case].tolist()) for case in range(len(own))]
    # One action is kept for as long as it is allowed.
    for case in reversed(range(len(own) - 1)):
        allowed[case] = allowed[case] & allowed[case + 1] or allowed[case]
    plan: list[Shares] = []
    for time, actions in zip(times, allowed, strict=True):
        kept = actions.intersection(plan[-1]) if plan else None
        sure = {min(kept or actions): Fraction(1)}
        plan.append(_mixture(steps[time], state, cases.words) or sure)
    choices = []
    for action in sorted({action for shares in plan for action in shares}):
        share = _by_time([shares.get(action, Fraction(0)) for shares in plan], times)
        choices.append(cases.words.action(action) + (f" prob {share}" if share != "1" else ""))
    return Line(cases.words.state(state), " | ".join(choices))


def random_lines(cases: Cases, steps: Sequence[Step], state: int) -> tuple[list[Line], Indices]:
    """The lines for a state in which the policy is random, and the cases that they settle."""
    words, own = cases.words, np.flatnonzero(cases.states == state)
    plan = {case: _mixture(steps[cases.times[case]], state, words) for case in own.tolist()}
    if all(shares == plan[own[0]] for shares in plan.values()):
        return [state_line(cases, steps, state)], own
    lines, random = [], [case for case, shares in plan.items() if shares]
    for case in random:
        alone = cases.some(np.array([case]))
        conditions = [
            text
            for number, term in enumerate(words.terms)
            if len(term.parts) == 1
            for text in _conditions(term, [Test(number, "==", int(alone.column(number)[0]))], words)
        ]
        choices = (f"{words.action(a)} prob {label_of(p)}" for a, p in sorted(plan[case].items()))
        lines.append(Line(f"when {' and '.join(conditions)}", " | ".join(choices)))
    return lines, np.array(random)


def _mixture(step: Step, state: int, words: Vocabulary) -> Shares:
    """Each probability to about its proven digits. The largest is what the others leave."""
    if step.mixing is None:
        return {}
    shares = {}
    for choice, share in step.mixing.rows[state]:
        bound = 0 if step.policy_bounds is None else step.policy_bounds[choice]
        places = min(15, floor(-log10(2 * bound))) if bound else 15
        exact = round(Fraction(share), places) if isinstance(share, float) else Fraction(share)
        shares[words.numbers[step.model.action(choice)]] = exact
    shares[max(shares, key=shares.__getitem__)] += 1 - sum(shares.values())
    return shares if len(shares) > 1 else {}


def _by_time(shares: Sequence[Fraction], times: Sequence[int]) -> str:
    if len(set(shares)) == 1:
        return label_of(shares[0])
    terms = []
    for share, group in groupby(zip(shares, times, strict=True), key=lambda pair: pair[0]):
        span = [time for _, time in group]
        when = f"{span[0]} <= time <= {span[-1]}"
        if len(span) == 1:
            when = f"time == {span[0]}"
        elif times[0] in span or times[-1] in span:
            when = f"time <= {span[-1]}" if times[0] in span else f"time >= {span[0]}"
        if share:
            terms.append((f"{label_of(share)} * " if share != 1 else "") + f"({when})")
    return " + ".join(terms)
