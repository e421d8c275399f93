from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.policy_option
@click.option("--state", metavar="STATE", help="Show only this state's backup.")
@click.option(
    "--method",
    type=click.Choice(["pi", "lp"]),
    default="pi",
    help="Bellman's equations and policy iteration (default), or the linear program and its dual.",
)
@click.option("--brief", is_flag=True, help="Keep only the main steps, for a short answer key.")
@options.prints_result
@models.reads_model
def explain(model: "mdpdsl.Model", **settings: Any) -> Any:
    """Write out a worked solution: the Bellman equations, each step, and a check.

    \b
    Example:
      mdpdsl explain two_state --format latex --standalone
    """
    return mdpdsl.explain(model, **settings)
