from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options
from mdpdsl.cli.terminal import emit, showing_progress


@click.command()
@options.an_output(help="A .svg, .png or .pdf, or .dot, .tex or .tikz source.")
@click.option("--solution", is_flag=True, help="Add the optimal values and actions.")
@options.policy_option
@click.option(
    "--kind",
    type=click.Choice(["auto", "graph", "grid", "values", "backup"]),
    default="auto",
    help="The picture that suits the model (default), or this one.",
)
@click.option("--state", metavar="NAME", help="Draw this state's backup diagram.")
@click.option(
    "--action", "actions", metavar="NAME", multiple=True, help="Keep this action in the backup."
)
@click.option("--symbols", metavar="p,q", default="", help="Show these parameters by name.")
@click.option("--q", is_flag=True, help="Add the Q-value of every action.")
@click.option(
    "--direction", type=click.Choice(["right", "down"]), help="The way that a graph runs."
)
@options.where_option
@options.axes_option
@options.digits_option
@options.exact_option
@click.option(
    "--format",
    type=click.Choice(["dot", "tikz", "tex", "svg"]),
    help="What to print where there is no --output.  [default: dot]",
)
@models.reads_model
def draw(model: "mdpdsl.Model", output: str | None, format: str | None, **settings: Any) -> None:
    """Draw a model, with or without its solution.

    \b
    Example:
      mdpdsl draw recycling_robot --symbols α,β --output question.svg
      mdpdsl draw four_by_three --solution --output answer.pdf
    """
    if output is not None and format:
        raise click.UsageError("--format does not go with --output, whose ending names the format")
    if settings["solution"] and settings["policy"]:
        raise click.UsageError("--solution does not go with --policy, which draws its own values")
    format = format or "dot"
    with showing_progress():
        picture = mdpdsl.draw(model, output, format=format, **settings)
        source = picture.render(format) if output is None else ""
    if source:
        emit(source.rstrip("\n"), for_people=False)
