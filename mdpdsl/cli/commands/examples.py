import click

import mdpdsl
from mdpdsl.cli import options
from mdpdsl.cli.terminal import emit
from mdpdsl.runtime import resources


@click.command()
@click.argument("name", required=False)
@options.an_output(help="Save the model as a new file.")
@options.force_option
def examples(name: str | None, output: str | None, force: bool) -> None:
    """List the bundled models, or print or save one.

    \b
    Example:
      mdpdsl examples gambler --output gambler.mdp
    """
    if output is not None:
        from mdpdsl.report import files

        if not name:
            raise click.UsageError("--output needs the NAME of a model")
        if not force:
            # A model may be saved under any name, so its ending says nothing of what is there.
            files.require_new(output)
        files.write_whole(output, resources.example_path(name).read_bytes(), force=force)
    elif name:
        emit(resources.example_path(name).read_text("utf-8").rstrip(), for_people=False)
    else:
        stories = mdpdsl.examples()
        widest = max(map(len, stories))
        lines = (f"{each:{widest}}  {story}" for each, story in stories.items())
        emit("\n".join(lines), for_people=True)
