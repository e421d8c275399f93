"""Give each row of a table one new row for every value in its domain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.builtins import EXACT_OPERATIONS
from mdpdsl.compiler.evaluation.columns import SAFE, Column, first_faults, group, select
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Table, Value, keyed, normal_form, table
from mdpdsl.model.arithmetic import Indices, objects
from mdpdsl.model.transitions import first_in_segments, offsets, reduce_segments, runs
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

TRIAL = 10_000
ONE_TURN = Column.of([range(1)])


class TooManyRows(MdpError):
    """Whoever can should try again with fewer states at a time."""


def limit_rows(count: float, span: Span) -> None:
    if count > limits.ROWS_AT_ONCE:
        raise TooManyRows(
            f"this makes {count:,.0f} cases at once, and the limit is {limits.ROWS_AT_ONCE:,}",
            span,
            hint="use a smaller range, or coarser units",
        )


def each_value(domains: Column, count: int, span: Span) -> tuple[Indices, Column]:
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


class Clause(NamedTuple):
    """One `for variable in domain if condition`."""

    variable: Node
    domain: Node
    condition: Node


class LoopBody(NamedTuple):
    """Expressions under some `for`s, over their variables and copies of the nodes outside."""

    clauses: Sequence[Clause]
    captured: Sequence[Node]
    results: Sequence[Node]
    span: Span

    def run(self, outside: Sequence[Column], count: int) -> tuple[Indices, list[Column]]:
        """The turns that meet the conditions, or fail with a fault: their rows and results."""
        known = dict(zip(self.captured, outside, strict=True))
        parent: Indices = np.arange(count)
        faults = ONE_TURN

        def keep(rows: Indices) -> tuple[Indices, Column, dict[Node, Column]]:
            return parent[rows], faults.take(rows), {n: c.take(rows) for n, c in known.items()}

        for variable, domain, condition in self.clauses:
            (domains,) = graph.evaluate([domain], dict(known))
            faults = faults.failing(first_faults([faults, domains]))
            if faults.faults is not None:
                # A row that has failed goes on as one turn, which carries the fault.
                domains = select(Column(faults.has_fault), ONE_TURN, domains.failing(None))
            rows, value = each_value(domains, len(parent), self.span)
            parent, faults, known = keep(rows)
            known[variable] = value
            if len(parent) and condition is not graph.TRUE:
                (holds,) = graph.evaluate([condition], dict(known))
                faults = faults.failing(first_faults([faults, holds]))
                is_kept = (holds.spread(len(parent)) != 0) | faults.has_fault
                parent, faults, known = keep(np.flatnonzero(is_kept))
            if not len(parent):
                return parent, [Column.of([0]) for _ in self.results]
        results = graph.evaluate(self.results, known)
        return parent, [result.after(faults) for result in results]

    def reduced(self, kind: str, *outside: Column) -> Column:
        """The result of a comprehension, computed once for each distinct row."""
        groups, examples = group(outside, max(map(len, outside)))
        domain, *others = distinct = [column.take(examples) for column in outside]
        first = domain.tolist()[0] if len(examples) == 1 else None
        if kind == "sum" and isinstance(first, range) and len(first) > 10 * TRIAL:
            # A sum that outgrows the limit mostly does so long before its terms are all made.
            self.reduced(kind, Column.of([first[:TRIAL]]), *others)
        parent, terms = self.run(distinct, len(examples))
        start = offsets(np.bincount(parent, minlength=len(examples)))
        faults = np.broadcast_to(first_faults(terms), len(parent))  # type: ignore[arg-type]
        stops = faults.astype(bool)
        if kind in ("any", "all"):
            # The turns after the one that decides are not reached.
            stops |= (terms[0].spread(len(parent)) != 0) == (kind == "any")
        stop = first_in_segments(stops, start)
        if kind in ("any", "all"):
            totals = Column(((stop >= 0) == (kind == "any")).astype(np.int64))
        elif kind == "sum":
            totals = self._add_up(terms[0], start) if len(parent) else Column.of([0])
        else:
            totals = self._gathered(kind, terms, start)
        totals_faults = Column(stop).failing(np.append(faults, objects([None]))[stop])
        return totals.after(totals_faults).take(groups)

    def _gathered(self, kind: str, terms: Sequence[Column], start: Indices) -> Column:
        """Make a table of each row's terms, and apply any reduction to that."""
        if kind in ("min", "max") and terms[0].values is None and np.diff(start).all():
            extreme = np.minimum if kind == "min" else np.maximum
            found = reduce_segments(extreme, terms[0].spread(int(start[-1])), start)
            return Column(found, None, terms[0].denominator)
        lists = [term.tolist(int(start[-1])) for term in terms]

        def gathered(first: int, last: int) -> Value:
            parts = [each[first:last] for each in lists]
            items = keyed(*parts) if kind == "keyed" else table(parts[0])
            return items if kind in ("keyed", "table") else EXACT_OPERATIONS[kind].scalar(items)

        bounds = start.astype(np.int64)
        return Operation(gathered).apply(self.span, Column(bounds[:-1]), Column(bounds[1:]))

    def _add_up(self, terms: Column, start: Indices) -> Column:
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
