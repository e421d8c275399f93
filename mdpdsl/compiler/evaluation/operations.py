"""Apply a function of single values to whole columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation.columns import Column, group
from mdpdsl.compiler.evaluation.intervals import Enclosure, IntervalColumn, is_worthwhile
from mdpdsl.compiler.evaluation.values import Value, normal_form
from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, Span

Shortcut = tuple[Column, Array | None] | None
"""A whole result, with a mark on any rows that fail; or None if the shortcut does not apply."""

SLOW_ENOUGH_TO_REPORT = 100_000


class Operation(NamedTuple):
    """`scalar` defines the operation. `shortcut` is NumPy's way to the same result.

    `enclosure` serves where that has too few digits, and there are many distinct rows.
    """

    scalar: Callable[..., Value]
    shortcut: Callable[..., Shortcut] | None = None
    enclosure: Enclosure | None = None
    name: str = ""
    """That of its rule in `growth.py`, unless it is called by a name of its own."""

    def apply(self, span: Span, *columns: Column) -> Column:
        count = max(map(len, columns), default=1)
        result = self._all_at_once(span, columns, count) if count > 1 else None
        if result is None:
            result = self._each_distinct(span, columns, count)
        return result.after(*columns)

    @np.errstate(all="ignore")
    def _all_at_once(self, span: Span, columns: Sequence[Column], count: int) -> Column | None:
        def exactly(*operands: Column) -> Column:
            return self._replace(enclosure=None).apply(span, *operands)

        if self.enclosure and any(isinstance(each, IntervalColumn) for each in columns):
            enclosed = self.enclosure(exactly, columns)
            return exactly(*columns) if enclosed is None else enclosed
        if self.shortcut and (quick := self.shortcut(*columns)):
            result, failed = quick
            if failed is None or not failed.any():
                return result
            # Only the definition can say what is wrong in these rows.
            rows, faults = np.flatnonzero(np.broadcast_to(failed, count)), np.empty(count, object)
            retried = self._each_distinct(span, [c.take(rows) for c in columns], len(rows))
            faults[rows] = retried.faults
            return result.failing(faults)
        if self.enclosure and is_worthwhile(columns, count):
            return self.enclosure(exactly, columns)
        return None

    def _each_distinct(self, span: Span, columns: Sequence[Column], count: int) -> Column:
        if count == 1:
            result = self._attempt(span, [column.tolist()[0] for column in columns])
            return Column.failed(result) if isinstance(result, MdpError) else Column.of([result])
        groups, examples = group(columns, count)
        if len(examples) > SLOW_ENOUGH_TO_REPORT:
            progress.report("compiling")
        operands = [column.take(examples).tolist(len(examples)) for column in columns]
        results = [self._attempt(span, each) for each in zip(*operands, strict=True)]
        faults = objects(result if isinstance(result, MdpError) else None for result in results)
        stand_in = next((result for result in results if not isinstance(result, MdpError)), 0)
        values = [stand_in if isinstance(result, MdpError) else result for result in results]
        return Column.of(values).failing(faults).take(groups)

    def _attempt(self, span: Span, operands: Sequence[Value]) -> Value:
        try:
            return normal_form(self.scalar(*operands))
        except MdpError as error:
            error.span = error.span or span
            return error.with_traceback(None)
        except ZeroDivisionError:
            return MdpError("this divides by zero", span)
        except OverflowError:
            return MdpError("this number is beyond the range of double precision", span)
