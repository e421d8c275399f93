"""The MODEL argument, and the options that go with it."""

import re
import sys
from collections.abc import Callable, Container, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from mdpdsl.cli.terminal import tell
from mdpdsl.runtime.errors import printable
from mdpdsl.runtime.text_files import decode, is_table, noting_inputs

if TYPE_CHECKING:
    from mdpdsl.model.model import Model

Command = Callable[..., Any]
TABLE_OPTIONS = ("columns", "log_ends", "counts")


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


class PolicyWord(str):
    """The value of an option that names a policy or a file."""


def _with_policies(given: Any, names: Container[str]) -> Any:
    """A word that names none of the model's policies is a file, if it has an ending or a folder."""
    if isinstance(given, tuple):
        return tuple(_with_policies(each, names) for each in given)
    if not isinstance(given, PolicyWord):
        return given
    if given in names or not re.search(r"\.[^\W\d]\w*(#.*)?$|/[^\d]", given):
        return str(given)
    from mdpdsl.analysis.policy_files import read_policy

    return read_policy(str(given))


def reads_model(command: Command, required: bool = True) -> Command:
    """Give the command its model, as the first argument. It goes under the command's options.

    Without a MODEL, where that is not required, the command gets None and the `discount`.
    """

    @wraps(command)
    @noting_inputs()
    def run(path: str | None, params: Any, **rest: Any) -> Any:
        criterion = {name: rest.pop(name) for name in ("discount", "horizon", "average")}
        table = {name: value for name in TABLE_OPTIONS if (value := rest.pop(name))}
        if criterion["average"] and (criterion["discount"], criterion["horizon"]) != (None, None):
            raise click.UsageError("--average does not go with --discount or --horizon")
        if path is None:
            if params or table or criterion["horizon"] is not None or criterion["average"]:
                raise click.UsageError(
                    "--set, --horizon, --average and a table's options need a MODEL"
                )
            model, rest["discount"] = None, criterion["discount"]
        else:
            model = _load(path, params, table, **criterion)
            tell_notes(model.notes)
        names = model.policies if model else ()
        return command(model, **{key: _with_policies(each, names) for key, each in rest.items()})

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
        click.option("--average", is_flag=True, help="Use the long-run average reward."),
        click.option(
            "--columns",
            metavar="A,B,...",
            help="For a table, what each column is: state,action,next,prob,reward. "
            "Or name some: episode=machine,step=week,ignore=note.",
        ),
        click.option(
            "--log-ends",
            type=click.Choice(["terminal", "cut"]),
            help="For a log, whether an episode's last row ends it, or the log is cut off.",
        ),
        click.option("--counts", is_flag=True, help="A matrix holds counts."),
    ]
    return with_options(options, run)


def with_options(options: list[Any], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"note: {printable(note)}")


def _load(path: str, params: dict[str, str], table: dict[str, Any], **criterion: Any) -> "Model":
    from mdpdsl.compiler.loading import is_bundled, load, parse

    if table and (path == "-" or path.endswith(".mdp") or is_bundled(path)):
        option = next(iter(table)).replace("_", "-")
        raise click.UsageError(f"--{option} goes only with a table in a file as the MODEL")
    if table or is_table(path):
        from mdpdsl.interop.tables import from_table

        return from_table(path, params=params, **table, **criterion)
    if path == "-":
        return parse(
            decode(sys.stdin.buffer, "standard input"), params, name="<stdin>", **criterion
        )
    return load(path, params, **criterion)
