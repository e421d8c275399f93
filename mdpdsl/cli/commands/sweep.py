import re
from contextlib import nullcontext
from fractions import Fraction
from functools import wraps
from typing import Any

import click

import mdpdsl
from mdpdsl.cli import options
from mdpdsl.cli.terminal import tidy_interrupts

NUMBER = r"\s*(-?\d{1,30}/[1-9]\d{0,30}|-?\d{0,30}\.?\d{1,30})\s*"
STEPS = re.compile(rf"{NUMBER}\.\.{NUMBER}(?::{NUMBER})?")
NO_ANSWER = "no point has an answer"


def _grid(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    lists = options.name_and_value(context, option, given)
    return {
        name: [value for item in _items(text) for value in _values(item)]
        for name, text in lists.items()
    }


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|.', text, re.DOTALL):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    if not all(item.strip() for item in items):
        raise click.BadParameter(f"a value is missing in {text!r}")
    return items


def _values(item: str) -> list[Any]:
    from mdpdsl.analysis.sweep import MAX_POINTS

    if not (match := STEPS.fullmatch(item)):
        return [item]
    low, high, step = map(Fraction, match.groups("1"))
    if step <= 0 or not 0 <= (high - low) / step < MAX_POINTS:
        raise click.BadParameter(f"{item.strip()} must rise, through at most {MAX_POINTS:,} values")
    return [low + step * index for index in range((high - low) // step + 1)]


def _fails_without_an_answer(command: options.Command) -> options.Command:
    """The rows are printed first, since they hold the reasons."""

    @wraps(command)
    def run(**settings: Any) -> None:
        command(**settings)
        if click.get_current_context().meta[NO_ANSWER]:
            raise mdpdsl.MdpError(NO_ANSWER)

    return run


@click.command()
@click.option(
    "--vary",
    metavar="NAME=V1,V2,...",
    multiple=True,
    required=True,
    callback=_grid,
    help="A parameter and its values. LO..HI and LO..HI:STEP stand for many.",
)
@click.option("--policy", metavar="NAME", help="Evaluate this policy instead of solving.")
@options.method_option
@options.solver_option
@options.exact_option
@options.tolerance_option
@click.option("--jobs", type=options.COUNT, metavar="N", help="Use up to N local cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster with this scheduler.")
@_fails_without_an_answer
@options.prints_result(plot=True)
@options.reads_model
def sweep(model: "mdpdsl.Model", **settings: Any) -> object:
    """Solve over a grid of parameter values, and show where the policy changes.

    \b
    Example:
      mdpdsl sweep models/inventory.mdp --vary holding=0.5..2:0.5 --vary gamma=0.9,0.99
    """
    if settings["jobs"] and settings["scheduler"]:
        raise click.UsageError("--jobs does not go with --scheduler")
    if settings["policy"] and settings["method"] != "auto":
        raise click.UsageError("--method does not go with --policy")
    if settings["policy"] and settings["solver"]:
        raise click.UsageError("--solver does not go with --policy")
    has_workers = settings["scheduler"] or (settings["jobs"] or 1) > 1
    with tidy_interrupts() if has_workers else nullcontext():
        result = mdpdsl.sweep(model, **settings)
    click.get_current_context().meta[NO_ANSWER] = all(run.error for run in result.runs)
    return result
