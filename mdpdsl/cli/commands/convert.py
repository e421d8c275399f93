import click

import mdpdsl
from mdpdsl.cli import models, options
from mdpdsl.cli.terminal import showing_progress


@click.command()
@options.an_output(
    required=True,
    help="Arrows (.mdp), a table of transitions (.csv, .md, .tex) or a linear program (.lp, .mps).",
)
@options.force_option
@models.reads_model
def convert(model: "mdpdsl.Model", output: str, force: bool) -> None:
    """Write a model as arrows, a table or a linear program.

    \b
    Example:
      mdpdsl convert recycling_robot --output robot.csv
    """
    with showing_progress():
        notes = mdpdsl.convert(model, output, force=force)
    models.tell_notes(notes)
