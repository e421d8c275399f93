"""Draw the values of an uncertain parameter, as in `param p = 0.2 ~ beta(20, 80)`."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from math import isfinite
from typing import Any

import numpy as np

from mdpdsl.compiler.evaluation import values
from mdpdsl.compiler.evaluation.counts import require_few
from mdpdsl.compiler.evaluation.values import Table, Value, shown
from mdpdsl.compiler.lowering import multinomial
from mdpdsl.compiler.lowering.distributions import Written, lower_distribution
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.model.arithmetic import Arithmetic
from mdpdsl.runtime.errors import MdpError, located_in

Generator = Any
"""NumPy's. To name it would import its random numbers for every model."""
DIGITS = 9
"""A draw is rounded to so many, so that it can be typed back, and is quick to compute with."""


def drawn_values(
    names: Globals, parameter: syntax.Parameter, generator: Generator, count: int
) -> list[Any]:
    """As Python's numbers, lists and dicts."""
    assert parameter.law is not None and names.arithmetic is Arithmetic.FLOAT
    stated = names.parameters[parameter.name.text]
    with located_in(names.program.source):
        try:
            return _draws(Written(parameter.law, Scope(names)), stated, generator, count, names)
        except MdpError as error:
            error.span = error.span or parameter.law.span
            raise


def _draws(
    written: Written, stated: Value, generator: Generator, count: int, names: Globals
) -> list[Any]:
    written = written.resolved()
    if written.name == "dirichlet":
        counts = written.scope.lower(written.arguments[0]).value
        if counts is stated and max(map(values.number, values.flattened(counts))) <= 1:
            hint = "give the counts behind them; for a sample of 50, use [50 * p for p in ...]"
            raise MdpError("dirichlet needs counts, and these are probabilities", hint=hint)
        return _dirichlet(counts, stated, generator, count)
    if written.name == "multinomial":
        keys, nodes = multinomial.outcomes(written.argument(1), names)
        weights = [node.value for node in nodes]
        trials = written.scope.lower(written.arguments[0]).value
        trials = multinomial.trials(written.argument(1).name == "weights", trials, *weights)
        require_few(trials)
        chances = np.array(weights, float)[_places(stated, keys)]
        return _tables(stated, generator.multinomial(trials, chances / chances.sum(), count).T)
    branches = lower_distribution(written, names).of_constants()
    for kind in {*map(values.kind_of, options := branches.value.tolist())}:
        if kind != values.kind_of(stated):
            raise MdpError(f"this draws a {kind}, but the parameter is {values.described(stated)}")
    if branches.shape is not None:
        a, b = branches.shape[0]
        drawn = branches.noise.sample(generator, np.full(count, a), b)
        # A narrow spread needs all the digits.
        is_narrow = np.ptp(drawn) < 1e-4 * abs(drawn).max()
        return [_rounded(each, 17 if is_narrow else DIGITS) for each in drawn.tolist()]
    chances = branches.probability / branches.probability.sum()
    # A name is given as text, which is read as an expression.
    options = [shown(each) if isinstance(each, str) else each for each in options]
    return [options[place] for place in generator.choice(len(options), count, p=chances).tolist()]


def _dirichlet(counts: Value, stated: Value, generator: Generator, draws: int) -> list[Any]:
    """In a table of tables, each row is drawn on its own."""
    if not isinstance(counts, Table):
        message = f"dirichlet needs a table of counts, not {values.described(counts)}"
        raise MdpError(message, hint="for a table of tables, give counts for each of its rows")
    ordered = [counts[place] for place in _places(stated, counts.indices)]
    if any(isinstance(each, Table) for each in (*ordered, *stated)):
        rows = zip(ordered, stated, generator.spawn(len(stated)), strict=True)
        return _tables(stated, [_dirichlet(each, row, own, draws) for each, row, own in rows])
    if min(map(values.number, ordered)) < 0 or not any(ordered):
        raise MdpError(f"dirichlet needs counts of 0 or more, not all 0, and has {shown(counts)}")
    # The likeliest entry takes what rounding has left, so that they sum to exactly 1.
    shares = []
    for drawn in generator.dirichlet(np.array(ordered, float), draws).tolist():
        shares.append(row := list(map(_rounded, drawn)))
        row[drawn.index(max(drawn))] += 1 - sum(row)
    return _tables(stated, list(zip(*shares, strict=True)))


def _places(stated: Value, keys: Sequence[Value]) -> list[int]:
    """Where each entry of the stated table lies among those that are drawn."""
    places = values.matched(stated.indices, keys) if isinstance(stated, Table) else None
    if places is None:
        drawn = f"a table with the keys {shown(keys if isinstance(keys, range) else Table(keys))}"
        raise MdpError(f"this draws {drawn}, but the parameter is {values.described(stated)}")
    return list(places)


def _tables(stated: Table, entries: Any) -> list[list[Any] | Mapping[Any, Any]]:
    """From the draws of each entry, to the table of each draw."""
    rows = zip(*(x.tolist() if isinstance(x, np.ndarray) else x for x in entries), strict=True)
    if isinstance(stated, values.Keyed):
        return [dict(zip(stated.indices, row, strict=True)) for row in rows]
    return list(map(list, rows))


def _rounded(number: float, digits: int = DIGITS) -> Fraction:
    if not isfinite(number):
        raise MdpError("a draw is beyond the range of double precision")
    return Fraction(*Decimal(f"{number:.{digits}g}").as_integer_ratio())
