import click

import mdpdsl
from mdpdsl.cli import models, options
from mdpdsl.cli.terminal import warn


@click.command()
@click.option(
    "--markov", metavar="X,Y", help="Ask whether these variables alone are a Markov state."
)
@options.prints_result
@models.reads_model
def check(model: "mdpdsl.Model", markov: str | None) -> object:
    """Check a model and its policies, and give its size.

    \b
    Example:
      mdpdsl check bouncing_ball --markov position
    """
    summary = mdpdsl.check(model, markov)
    for warning in summary.warnings:
        warn(warning)
    return summary
