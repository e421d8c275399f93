from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


def _range(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    from mdpdsl.symbolic.formulas import read_range

    with options.as_usage_error():
        if given is not None:
            read_range(given)
    return given


@click.command()
@options.policy_option
@click.option(
    "--symbols", metavar="NAME,...", help="The parameters to keep. Default: the discount."
)
@click.option("--range", metavar="LO..HI", callback=_range, help="The range of a single symbol.")
@click.option("--stationary", is_flag=True, help="Give each state's share of the time instead.")
@options.q_option
@options.where_option
@options.prints_and_plots
@models.reads_model
def formula(model: "mdpdsl.Model", **settings: Any) -> Any:
    """Give the values in closed form, with the points at which the best policy changes.

    \b
    Example:
      mdpdsl formula four_by_three --symbols step --range -2..-0.001
    """
    return mdpdsl.formula(model, **settings)
