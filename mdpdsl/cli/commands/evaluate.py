from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.a_policy(
    "--policy",
    "policies",
    multiple=True,
    help="A policy of the model, `uniform`, `optimal`, or a file. Give several to compare them.",
)
@options.exact_option
@options.q_option
@options.tolerance_option
@options.first_step_option
@options.where_option
@options.axes_option
@options.prints_and_plots
@models.reads_model
def evaluate(model: "mdpdsl.Model", policies: tuple[Any, ...], **settings: Any) -> object:
    """Find the values of a given policy, or compare several.

    \b
    Example:
      mdpdsl evaluate recycling_robot --policy careful --exact
    """
    options.warn_of_slips(model)
    if len(policies) < 2:
        return mdpdsl.evaluate(model, *policies, **settings)
    given = click.get_current_context().params
    if given["q"] or given["first_step"] or given["where"] is not None or given["over"]:
        raise click.UsageError("--q, --first-step, --where and --axes go with one --policy")
    return mdpdsl.compare(model, policies, **settings)
