from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.policy_option
@click.option(
    "--start",
    metavar="STATE",
    multiple=True,
    help="Begin in this state, or uniformly among those that meet a condition.",
)
@click.option(
    "--steps", type=click.IntRange(0), metavar="N", help="Also give the distribution after N steps."
)
@click.option("--each", is_flag=True, help="Give it after every one of those steps.")
@click.option("--time", metavar="T", help="Also give it at time T, where every step has rates.")
@click.option("--by", metavar="X,Y", help="Add up the states that agree in these variables.")
@click.option(
    "--to",
    metavar="STATE",
    multiple=True,
    help="Give first-passage times to this state, or to those that meet a condition.",
)
@options.exact_option
@options.where_option
@options.prints_and_plots
@models.reads_model
def chain(model: "mdpdsl.Model", **settings: Any) -> object:
    """Find a chain's classes, periods and long-run behaviour.

    \b
    Example:
      mdpdsl chain weather --steps 3 --exact
    """
    settings |= {name: settings[name] or None for name in ("start", "to")}
    return mdpdsl.chain(model, **settings)
