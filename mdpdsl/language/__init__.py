"""From text to a checked syntax tree."""

from dataclasses import replace

from mdpdsl.language import syntax
from mdpdsl.language.checks import check_declarations, check_style
from mdpdsl.language.names import NameChecker
from mdpdsl.language.parser import parse_declarations, tidy
from mdpdsl.language.program import Program, gather
from mdpdsl.runtime.errors import MdpError, SourceText, located_in, raise_together


def read_program(text: str, name: str) -> Program:
    source = SourceText(name, tidy(text))
    with located_in(source):
        program = gather(parse_declarations(source.text), source)
        raise_together(list(check_style(program)))
        names = NameChecker(program)
        names.check_program()
        raise_together([*check_declarations(program), *names.errors])
    return replace(
        program, uses=names.uses, clock=names.clock, absent_cells=sorted(names.absent_cells)
    )


def read_expression(text: str, program: Program) -> syntax.Expression:
    """A value given from outside the model. It can use no parameter or function of the model."""
    match parse_declarations(tidy(f"param given = {text}")):
        case [syntax.Parameter(_, expression)] if expression:
            names = NameChecker(program, outside=True)
            names.expression(expression, frozenset())
            raise_together(names.errors)
            return expression
    raise MdpError("it is not one value")
