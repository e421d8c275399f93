"""Give each row of a table one new row for every value in its domain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.columns import SAFE, Column, first_faults, group
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.values import Table, normal_form
from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.model.transitions import first_in_segments, offsets, reduce_segments, runs
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

TRIAL = 10_000


class TooManyRows(MdpError):
    """Whoever can should try again with fewer states at a time."""


def limit_rows(count: float, span: Span) -> None:
    if count > limits.ROWS_AT_ONCE:
        raise TooManyRows(
            f"this makes {count:,.0f} cases at once, and the limit is {limits.ROWS_AT_ONCE:,}",
            span,
            hint="use a smaller range, or coarser units",
        )


def each_value(domains: Column, count: int, span: Span) -> tuple[Array, Column]:
    """For every new row, the row that it came from and its value."""
    distinct, codes = domains.distinct()
    distinct = [each if isinstance(each, range | Table) else () for each in distinct]
    codes = np.broadcast_to(codes, count)
    lengths = np.array([len(each) for each in distinct], np.int64)
    limit_rows(lengths[codes].sum(dtype=float), span)
    parent = np.repeat(np.arange(count), lengths[codes])
    if all(isinstance(d, range) and max(-d.start, d.stop) < SAFE for d in distinct):
        firsts = np.array([each.start for each in distinct], np.int64)
        return parent, Column(runs(firsts[codes], lengths[codes]))
    items = Column.of([item for each in distinct for item in each] or [0])
    return parent, items.take(runs(offsets(lengths)[codes], lengths[codes]))


class LoopBody(NamedTuple):
    """Expressions under a `for`, over the loop's variable and copies of the nodes outside it."""

    variable: Node
    captured: Sequence[Node]
    condition: Node
    results: Sequence[Node]
    span: Span

    def run(
        self, domain: Column, outside: Sequence[Column], count: int
    ) -> tuple[Array, list[Column]]:
        """The turns that meet the condition, or fail it with a fault: their rows and results."""
        parent, value = each_value(domain, count, self.span)
        if not len(parent):
            return parent, [Column.of([0]) for _ in self.results]
        known = {
            node: column.take(parent) for node, column in zip(self.captured, outside, strict=True)
        }
        condition, *results = graph.evaluate(
            [self.condition, *self.results], known | {self.variable: value}
        )
        failed = False if condition.faults is None else condition.faults.astype(bool)
        kept = np.flatnonzero((condition.spread(len(parent)) != 0) | failed)
        results = [result.failing(first_faults([condition, result])) for result in results]
        return parent[kept], [result.take(kept) for result in results]

    def total(self, domain: Column, *outside: Column) -> Column:
        """The sum of the one result, computed once for each distinct row."""
        inputs = [domain, *outside]
        groups, examples = group(inputs, max(map(len, inputs)))
        domain, *distinct = (column.take(examples) for column in inputs)
        first = domain.tolist()[0] if len(examples) == 1 else None
        if isinstance(first, range) and len(first) > 10 * TRIAL:
            # A sum that outgrows the limit mostly does so long before its terms are all made.
            self.total(Column.of([first[:TRIAL]]), *distinct)
        parent, (terms,) = self.run(domain, distinct, len(examples))
        start = offsets(np.bincount(parent, minlength=len(examples)))
        totals = self._add_up(terms, start) if len(parent) else Column.of([0])
        if terms.faults is not None and len(parent):
            faults = np.broadcast_to(terms.faults, len(parent))
            first = first_in_segments(faults.astype(bool), start)
            totals = totals.failing(np.append(faults, objects([None]))[first])
        return totals.failing(first_faults([domain, totals])).take(groups)

    def _add_up(self, terms: Column, start: Array) -> Column:
        count = int(start[-1])
        if terms.is_double or (terms.is_exact and terms.magnitude * count < SAFE):
            sums = reduce_segments(np.add, terms.spread(count), start)
            return Column(sums, None, terms.denominator)
        values, codes = terms.distinct()
        # Each partial sum is checked, as fractions that grow make every later addition slower.
        add = np.frompyfunc(lambda total, term: normal_form(total + term), 2, 1)
        try:
            sums = reduce_segments(add, objects(values)[np.broadcast_to(codes, count)], start)
            return Column.of([normal_form(each) for each in sums])
        except MdpError as error:
            error.span = self.span
            error.hint = "sums are exact; take fewer terms, or round each, as exp(log(x)) does"
            raise
