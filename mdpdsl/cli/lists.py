"""Lists of values on the command line, as `--vary` takes them."""

import re
from fractions import Fraction
from typing import Any

import click

NUMBER = r"\s*(-?\d{1,30}/[1-9]\d{0,30}|-?\d{0,30}\.?\d{1,30})\s*"
STEPS = re.compile(rf"{NUMBER}\.\.{NUMBER}(?::{NUMBER})?")


def items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    found, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|.', text, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth == 0:
            found.append("")
        else:
            found[-1] += piece
    if not all(item.strip() for item in found):
        raise click.BadParameter(f"a value is missing in {text!r}")
    return found


def values(item: str) -> list[Any]:
    """An item itself, or all that LO..HI or LO..HI:STEP stands for."""
    from mdpdsl.analysis.sweep_points import MAX_POINTS

    if not (match := STEPS.fullmatch(item)):
        return [item]
    low, high, step = map(Fraction, match.groups("1"))
    if step <= 0 or not 0 <= (high - low) / step < MAX_POINTS:
        raise click.BadParameter(f"{item.strip()} must rise, through at most {MAX_POINTS:,} values")
    return [low + step * index for index in range((high - low) // step + 1)]
