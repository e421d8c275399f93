"""What a worker does. Each job takes a question, calls the public API, and yields messages."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import NamedTuple

import mdpdsl
from mdpdsl.language import read_program
from mdpdsl.language.parser import tidy
from mdpdsl.language.program import Program
from mdpdsl.language.timing import rate_parameters
from mdpdsl.model.arithmetic import as_written
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.pictures.plots import frames
from mdpdsl.pictures.scene.images import Drawing, image
from mdpdsl.play.messages import (
    SWEEPS,
    Breakpoint,
    Compiled,
    Failed,
    Fault,
    Parameter,
    Question,
    Shown,
    View,
)
from mdpdsl.play.typesetting import typeset
from mdpdsl.report.document import Options
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError
from mdpdsl.runtime.showing import Showable

LEARNING_RUNS, BANDIT_RUNS = 5, 200
LONGEST_VALUE = 12


class Result(NamedTuple):
    report: Showable
    drawing: Drawing | None = None
    last_step: int = 0
    picture_last: bool = False


def check(question: Question, view: View | None) -> Iterator[Compiled | Shown]:
    """Compile the text, and go on to the answer if its tab is open."""
    model = _model(question)
    is_open = isinstance(model, OpenModel)
    warnings = [] if is_open else [warning.message for warning in model.source.warnings]
    yield Compiled(_parameters(question, model), warnings, 0 if is_open else len(model.states))
    if view and model.source.hidden:
        yield Shown("<p>These arms differ from run to run. The tab Learning plays them.</p>")
    elif view:
        answer = _answer(model)
        html = _html(answer, view)
        # The picture takes far longer than the table, which need not wait for it.
        yield Shown(html, svg=None)
        yield Shown(html, _svg(answer))


def show(question: Question, view: View) -> Iterator[Shown]:
    result = _result(question, view)
    yield Shown(_html(result, view), _svg(result), result.last_step, result.picture_last)


def export(question: Question, view: View, format: str) -> Iterator[bytes]:
    result = _result(question, view)
    if format == "tex":
        yield result.report.render("latex", standalone=True, rules=_shows_rules(view)).encode()
    elif result.drawing:
        yield image(result.drawing, format)
    else:
        raise MdpError("this tab has no picture")


def breakpoints(question: Question, view: View) -> Iterator[list[Breakpoint]]:
    """The values of one parameter at which the best policy changes."""
    found = mdpdsl.formula(_model(question), symbols=[view.choice], range=view.range)
    yield [Breakpoint(float(each), str(each), each.is_Rational) for each in found.breakpoints]


def failure(error: MdpError, text: str) -> Failed:
    faults = []
    for each in [error, *error.others][:MAX_ERRORS]:
        fault = Fault(each.message, "\n".join(filter(None, [each.context, each.hint])))
        if each.span and each.source and each.source.text == tidy(text):
            start, end = (_typed_offset(text, each.source.text, at) for at in each.span)
            fault = fault._replace(line=each.line, start=start, end=end)
        elif each.source and each.source.text != tidy(text):
            fault = fault._replace(message=f"{each.source.name}: {each.message}")
        faults.append(fault)
    return Failed(faults)


def _typed_offset(typed: str, tidied: str, offset: int) -> int:
    """Tidying keeps the lines, but drops a common indent and what cannot be seen."""
    number, lines = tidied.count("\n", 0, offset), typed.split("\n")
    if number >= len(lines):
        return len(typed)
    line, rest = lines[number], len(tidied[offset:].partition("\n")[0])
    # The place is found from the end of its line, which a dropped indent does not move.
    kept = bisect_left(
        range(len(line)), rest, key=lambda n: len(tidy(f".{line[len(line) - n :]}")) - 2
    )
    return sum(len(each) + 1 for each in lines[:number]) + len(line) - kept


def _declarations(program: Program) -> dict[str, str]:
    """The text that declares each parameter that is in use."""
    return {
        each.name.text: program.source.text[each.span.start : each.span.end].strip()
        for each in program.parameters
        if each.name.text not in program.unused_parameters
    }


def _model(question: Question) -> Model:
    progress.report("compiling")
    text, path = question.text, question.path
    declared = _declarations(read_program(text, path)) if question.settings else {}
    given = {
        each.name: each.value
        for each in question.settings
        if declared.get(each.name, "") == each.declaration
    }
    # A text finds its data files in the working folder.
    with chdir(Path(path).parent):
        return mdpdsl.parse(text, given, name=path)


def _parameters(question: Question, model: Model) -> list[Parameter]:
    """The discount, and then each parameter that is a number or has no value yet."""
    program = read_program(question.text, question.path)
    declared, discount = _declarations(program), model.source.discount_name
    values = {name: model.parameters.get(name) for name in declared}
    if not isinstance(model, OpenModel) and model.criterion.has_horizon:
        values[discount] = model.criterion.discount
    parameters, rates = [], rate_parameters(program)
    for name, value in sorted(values.items(), key=lambda pair: pair[0] != discount):
        if value is None:
            parameters.append(Parameter(name, None, "", declared[name], name == discount))
        elif type(value) in (int, float, Fraction) and abs(value) < 1e100:
            written = as_written(value)
            written = written if len(written) <= LONGEST_VALUE else f"≈ {float(value):.6g}"
            declaration, kinds = declared.get(name, ""), (name == discount, name in rates)
            parameters.append(Parameter(name, float(value), written, declaration, *kinds))
    return parameters


def _html(result: Result, view: View) -> str:
    # A picture or a report that is refused is no fault of the model, and the other still shows.
    try:
        return typeset(result.report.render("html", rules=_shows_rules(view)))
    except MdpError as error:
        return f"<p>This cannot be shown: {escape(error.message)}</p>"


def _svg(result: Result) -> str:
    progress.report("drawing")
    with suppress(MdpError):
        return image(result.drawing, "svg").decode() if result.drawing else ""
    return ""


def _shows_rules(view: View) -> bool:
    return (view.tab, view.choice) == ("answer", "rules")


def _result(question: Question, view: View) -> Result:
    if view.tab == "steps":
        return _step(_trace(question, view.choice), view.number)
    tabs: dict[str, Callable[[Model, View], Result]] = {
        "answer": lambda model, _: _answer(model),
        "formula": _formula,
        "worked": _worked,
        "learning": _learning,
    }
    return tabs[view.tab](_model(question), view)


def _answer(model: Model) -> Result:
    progress.report("solving")
    solution = mdpdsl.solve(model)
    return Result(solution, lambda axes: mdpdsl.draw(solution).plot(axes))


def _formula(model: Model, view: View) -> Result:
    formula = mdpdsl.formula(
        model, symbols=[view.choice] if view.choice else None, range=view.range
    )
    return Result(formula, formula.plot, picture_last=True)


def _worked(model: Model, view: View) -> Result:
    if view.state:
        return Result(mdpdsl.explain(model, state=view.state))
    method = "lp" if view.choice == "lp" else "pi"
    return Result(mdpdsl.explain(model, method=method, brief=view.choice == "brief"))


@lru_cache(maxsize=1)
def _trace(question: Question, method: str) -> tuple["mdpdsl.Trace", list[Drawing]]:
    model = _model(question)
    is_endless = method == "vi" and not model.criterion.has_horizon
    trace = mdpdsl.trace(model, method, steps=SWEEPS if is_endless else None)
    return trace, frames.pages(trace, Options())


def _step(traced: tuple["mdpdsl.Trace", list[Drawing]], step: int) -> Result:
    """The trace as far as one step, and that step's picture."""
    trace, pages = traced
    last = len(trace.rounds) - 1
    step, so_far = min(step, last), trace
    if step < last:
        so_far = replace(
            trace, rounds=trace.rounds[: step + 1], is_settled=False, falls_short=False
        )
    if not pages:
        return Result(so_far, so_far.plot if step else None, last, picture_last=True)
    # Where every step has a page, they share one scale of colours.
    page = pages[step] if len(pages) > last else frames.pages(so_far, Options())[-1]
    return Result(so_far, page, last)


def _learning(model: Model, view: View) -> Result:
    progress.report("learning")
    result: Showable
    if model.source.hidden:
        result = mdpdsl.bandit(model, runs=BANDIT_RUNS, seed=view.number)
    else:
        result = mdpdsl.learn(model, view.choice, runs=LEARNING_RUNS, seed=view.number)
    return Result(result, result.plot)
