from typing import Any

import click

import mdpdsl
from mdpdsl.cli import options


@click.command()
@options.policy_option
@click.option(
    "--steps", type=click.IntRange(0), metavar="N", help="Also give the distribution after N steps."
)
@options.exact_option
@options.prints_result()
@options.reads_model
def chain(model: "mdpdsl.Model", **settings: Any) -> object:
    """Find a chain's classes, periods and long-run behaviour.

    \b
    Example:
      mdpdsl chain models/weather.mdp --steps 3 --exact
    """
    return mdpdsl.chain(model, **settings)
