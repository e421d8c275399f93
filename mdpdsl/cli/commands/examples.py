import click

import mdpdsl
from mdpdsl.cli.terminal import emit
from mdpdsl.runtime import resources


@click.command()
@click.argument("name", required=False)
@click.option("--output", "-o", metavar="FILE", help="Save the model as a new file.")
def examples(name: str | None, output: str | None) -> None:
    """List the bundled models, or print or save one.

    \b
    Example:
      mdpdsl examples gambler --output gambler.mdp
    """
    if output is not None:
        from mdpdsl.report.conversion import write_new

        if not name:
            raise click.UsageError("--output needs the NAME of a model")
        write_new(output, resources.example_path(name).read_bytes())
        return
    if name:
        emit(resources.example_path(name).read_text("utf-8").rstrip(), for_people=False)
        return
    stories = mdpdsl.examples()
    widest = max(map(len, stories))
    emit("\n".join(f"{each:{widest}}  {story}" for each, story in stories.items()), for_people=True)
