from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.policy_option
@click.option(
    "--method",
    type=click.Choice(["td", "projection", "lp"]),
    help="TD's fixed point (default with --policy), the least-squares fit, or the linear program.",
)
@options.a_policy("--behaviour", help="Weight the states as this policy visits them.")
@options.exact_option
@options.where_option
@options.prints_and_plots
@models.reads_model
def approximate(model: "mdpdsl.Model", **settings: Any) -> object:
    """Find the weights that a linear method ends at, beside the true values.

    \b
    Example:
      mdpdsl approximate thousand_states --policy uniform --plot fit.png
    """
    options.warn_of_slips(model)
    return mdpdsl.approximate(model, **settings)
