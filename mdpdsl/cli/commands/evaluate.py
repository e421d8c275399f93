from typing import Any

import click

import mdpdsl
from mdpdsl.cli import options


@click.command()
@options.policy_option
@options.exact_option
@options.q_option
@options.tolerance_option
@options.first_step_option
@options.where_option
@options.axes_option
@options.prints_result(plot=True)
@options.reads_model
def evaluate(model: "mdpdsl.Model", **settings: Any) -> "mdpdsl.Solution":
    """Find the values of a given policy.

    \b
    Example:
      mdpdsl evaluate models/recycling_robot.mdp --policy careful --exact
    """
    options.warn_of_slips(model)
    return mdpdsl.evaluate(model, **settings)
