"""What the commands that draw at random share."""

import sys
from typing import TypeVar

import click

seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Fix every random draw."
)
compare_option = click.option(
    "--compare/--no-compare",
    default=True,
    help="Find the exact answer too (default), or save that time.",
)
COUNT = click.IntRange(min=1)
Result = TypeVar("Result")


def telling_seed(result: Result, given: int | None) -> Result:
    """Not every format has room for a seed that was drawn, so it goes to standard error."""
    if given is None and (seed := getattr(result, "seed", None)) is not None:
        print(f"drew the seed {seed}; --seed {seed} repeats this run", file=sys.stderr)
    return result
