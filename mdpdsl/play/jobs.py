"""What a worker does. Each job takes a question, and yields messages."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import chdir
from fractions import Fraction
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import Any, cast

import numpy as np

import mdpdsl
from mdpdsl.language import read_program
from mdpdsl.language.parser import tidy
from mdpdsl.language.program import Program
from mdpdsl.language.timing import rate_parameters
from mdpdsl.model.arithmetic import as_written
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.pictures.scene.images import Drawing, image, smallest_text
from mdpdsl.pictures.scene.style import Axes, in_a_column, plain
from mdpdsl.play import results
from mdpdsl.play.messages import (
    Breakpoint,
    Compiled,
    Failed,
    Fault,
    Image,
    Parameter,
    Question,
    Shown,
    View,
)
from mdpdsl.play.results import Result
from mdpdsl.play.typesetting import typeset
from mdpdsl.report import blocks_of
from mdpdsl.report.document import Options, paragraph
from mdpdsl.report.writers import latex
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError
from mdpdsl.runtime.options import without_flags

LONGEST_VALUE = 12
LONGEST_TABLE = 10_000
SVG_SIZE = re.compile(rb'width="([\d.]+)pt" height="([\d.]+)pt"')


def check(question: Question, view: View | None) -> Iterator[Compiled | Shown]:
    """Compile the text, and go on to the answer if its tab is open."""
    model = _model(question)
    yield _compiled(question, model)
    if view and model.source.hidden:
        yield Shown(["<p>These arms differ from run to run. The tab Learning plays them.</p>"])
    elif view:
        yield from _shown(results.answer(model, view))


def show(question: Question, view: View) -> Iterator[Shown]:
    yield from _shown(_result(question, view))


def export(question: Question, view: View, format: str) -> Iterator[bytes]:
    """A picture or a document says where the sliders stood, since the model's text does not."""
    result = _result(question, view)
    moved = ", ".join(f"{each.name} = {each.value}" for each in question.settings)
    note = moved and f"With {moved}."

    def draw(axes: Axes) -> None:
        assert result.drawing
        result.drawing(axes)
        if note:
            axes.figure.supxlabel(plain(note), size="medium")

    if format == "csv":
        yield result.report.render("csv", **result.options).encode()
    elif format == "tex":
        blocks = blocks_of(result.report, **{"whole": True, **result.options})
        blocks = [paragraph(note), *blocks] if note else blocks
        yield latex.write(blocks, Options(standalone=True)).encode()
    elif result.drawing:
        yield image(format, draw)
    else:
        raise MdpError("this tab has no picture")


def breakpoints(question: Question, view: View) -> Iterator[list[Breakpoint]]:
    """The values of one parameter at which the best policy changes."""
    ((symbol, range),) = view.settings
    found = mdpdsl.formula(_model(question), symbols=[symbol], range=range).breakpoints
    yield [Breakpoint(float(each), str(each) if each.is_Rational else "") for each in found]


def failure(error: MdpError, text: str) -> Failed:
    faults = []
    for each in [error, *error.others][:MAX_ERRORS]:
        detail = "\n".join(filter(None, [each.context, without_flags(each.hint or "")]))
        fault = Fault(without_flags(each.message), detail)
        if each.span and each.source and each.source.text == tidy(text):
            start, end = (_typed_offset(text, each.source.text, at) for at in each.span)
            fault = fault._replace(line=each.line, start=start, end=end)
        elif each.source and each.source.text != tidy(text):
            fault = fault._replace(message=f"{each.source.name}: {fault.message}")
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


def _compiled(question: Question, model: Model) -> Compiled:
    parameters = _parameters(question, model)
    if isinstance(model, OpenModel):
        return Compiled(parameters, [])
    warnings = [without_flags(warning.message) for warning in model.source.warnings]
    has_horizon, count = model.criterion.has_horizon, len(model.states)
    # A state at the start that has a choice to make is the most telling.
    choices = np.diff(model.first_choice)
    first = model.states[int(np.argmax(2 * np.minimum(choices, 2) + (model.start != 0)))]
    unit = "episodes" if has_horizon or model.is_end.any() else "steps"
    facts = (count, str(first), has_horizon, "pulls" if model.source.hidden else unit)
    return Compiled(parameters, warnings, *facts)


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


def _result(question: Question, view: View) -> Result:
    if view.tab == "steps":
        return results.step(_traced(question, view.choice), view)
    tabs = {
        "answer": results.answer,
        "formula": results.formula,
        "worked": results.worked,
        "learning": results.learning,
    }
    return tabs[view.tab](_model(question), view)


@lru_cache(maxsize=1)
def _traced(question: Question, method: str) -> results.Traced:
    with in_a_column():
        return results.traced(_model(question), method)


def _shown(result: Result) -> Iterator[Shown]:
    """The picture takes far longer than the report, which need not wait for it.

    A picture or a report that is refused is no fault of the model, and the other still shows.
    """
    try:
        blocks = blocks_of(result.report, longest=LONGEST_TABLE, **result.options)
        parts = typeset(blocks, list(cast(Any, result.report).model.states.shapes))
    except MdpError as error:
        parts = [_refusal(error)]
    shown = Shown(parts, None, False, result.picture_after, result.last_step, result.choice)
    if result.drawing:
        yield shown._replace(awaits_picture=True)
        progress.report("drawing")
        try:
            with in_a_column():
                shown = shown._replace(picture=_image(result.drawing))
        except MdpError as error:
            if result.choice == "graph":
                shown = shown._replace(parts=[_refusal(error), *parts])
    yield shown


def _refusal(error: MdpError) -> str:
    return f"<p>This cannot be shown: {escape(without_flags(error.message))}</p>"


def _image(drawing: Drawing) -> Image:
    figures = []

    def draw(axes: Axes) -> None:
        figures.append(axes.figure)
        drawing(axes)

    svg, smallest = image("svg", draw), smallest_text(figures[-1])
    size = SVG_SIZE.search(svg)
    assert size
    return Image(svg, float(size[1]) / smallest, float(size[2]) / smallest)
