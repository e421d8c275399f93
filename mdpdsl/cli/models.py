"""The MODEL argument, and the options that go with it."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from mdpdsl.model.model import Model

Command = Callable[..., Any]


def name_and_value(
    _: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Read a repeatable NAME=VALUE option."""
    pairs = [each.partition("=") for each in given]
    for name, equals, value in pairs:
        if not (name.strip() and value.strip()):
            raise click.BadParameter(f"write {option.metavar}, not {name + equals + value!r}")
    return each_once([(name.strip(), value) for name, _, value in pairs])


def each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise click.BadParameter(f"{name or 'a value'} is given twice")
    return dict(pairs)


def reads_model(command: Command, required: bool = True) -> Command:
    """Give the command its model, as the first argument. It goes under the command's options.

    Without a MODEL, where that is not required, the command gets None and the `discount`.
    """

    @wraps(command)
    def run(path: Any, params: Any, discount: Any, horizon: Any, average: bool, **rest: Any) -> Any:
        if average and (discount is not None or horizon is not None):
            raise click.UsageError("--average does not go with --discount or --horizon")
        if path is None:
            if params or horizon is not None or average:
                raise click.UsageError("--set, --horizon and --average need a MODEL")
            return command(None, discount=discount, **rest)
        return command(
            _load(path, params, discount=discount, horizon=horizon, average=average), **rest
        )

    options = [
        click.argument("path", metavar="MODEL" if required else "[MODEL]", required=required),
        click.option(
            "--set",
            "params",
            metavar="NAME=VALUE",
            multiple=True,
            callback=name_and_value,
            help="Set a parameter.",
        ),
        click.option("--discount", metavar="X", help="Use this discount."),
        click.option("--horizon", type=int, metavar="N", help="Stop after N decisions."),
        click.option("--average", is_flag=True, help="Use the long-run reward per step."),
    ]
    for option in reversed(options):
        run = option(run)
    return run


def _load(path: str, params: dict[str, str], **criterion: Any) -> "Model":
    from mdpdsl.compiler.loading import decode, load, parse

    if path == "-":
        return parse(
            decode(sys.stdin.buffer, "standard input"), params, name="<stdin>", **criterion
        )
    return load(path, params, **criterion)
