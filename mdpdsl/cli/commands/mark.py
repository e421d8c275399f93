from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.policy_option
@click.option(
    "--tolerance",
    metavar="X",
    help="How far a value may be off, as 0.01 or 2%. Default: 1%, or rounded to 2+ digits.",
)
@click.option(
    "--symbols", metavar="NAME,...", help="The parameters in formulas. Default: the discount."
)
@options.prints_result
@models.reads_model
@click.argument("answers")
def mark(model: "mdpdsl.Model", answers: str, **settings: Any) -> Any:
    """Mark students' answers.

    ANSWERS is a table with the columns student and state, and any of action, value and formula.
    Or it has a row for each student, and headings such as V(good) or Q(worn, ride).

    \b
    Example:
      mdpdsl mark stay_or_go answers.csv --format csv
    """
    marking = mdpdsl.mark(model, answers, **settings)
    if click.get_current_context().meta["format"] == "csv":
        # A gradebook has no room to say what was not marked.
        models.tell_notes(marking.notes)
    return marking
