"""What the commands that draw samples share."""

from collections.abc import Callable
from typing import Any

import click

from mdpdsl.cli.options import telling_seed

draw_option = click.option(
    "--draw", metavar="FILE", help="Draw the policy and one episode's path, as `draw` would."
)


def sampled(call: Callable[..., Any], model: Any, draw: str | None, **settings: Any) -> object:
    """A picture that cannot be drawn is refused before the run."""
    if draw:
        from mdpdsl.pictures import paths

        paths.bare_picture(model, draw)
    result = telling_seed(call(model, **settings), settings["seed"])
    if draw:
        paths.draw_path(result, draw)  # type: ignore[arg-type]
    return result
