import click

import mdpdsl
from mdpdsl.cli.terminal import emit
from mdpdsl.runtime import resources


@click.command()
@click.argument("name", required=False)
def examples(name: str | None) -> None:
    """List the bundled models, or print one.

    \b
    Example:
      mdpdsl examples gambler
    """
    if name:
        emit(resources.example_path(name).read_text("utf-8").rstrip(), for_people=False)
        return
    stories = mdpdsl.examples()
    widest = max(map(len, stories))
    emit("\n".join(f"{each:{widest}}  {story}" for each, story in stories.items()), for_people=True)
