"""The arguments and options that commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from mdpdsl.cli.models import Command, PolicyWord, with_options
from mdpdsl.cli.terminal import emit, showing_progress, spelt_out, tell, warn
from mdpdsl.runtime.errors import MdpError, printable
from mdpdsl.runtime.text_files import inputs, noting_inputs

if TYPE_CHECKING:
    from mdpdsl.model.model import Model

FORMATS = ("table", "json", "csv", "markdown", "latex")
ENDINGS = dict(zip(("txt", "json", "csv", "md", "tex"), FORMATS, strict=True))
FOR_THE_VIEW = ("q", "first_step", "where", "over", "frames", "digits", "rules", "best")
FILES = {"path": "the model itself", "answers": "the table of answers", "replay": "the replay"}
FILES |= dict.fromkeys(["policy", "policies", "behaviour"], "the policy")
FILES |= {"points": "the table of points"}


@contextmanager
def as_usage_error() -> Iterator[None]:
    """While an option's value is read, a refusal means that the command was called wrongly."""
    try:
        yield
    except MdpError as error:
        reason = "; ".join(filter(None, [error.message, error.hint]))
        raise click.BadParameter(printable(reason)) from None


def warn_of_slips(model: "Model") -> None:
    for warning in model.source.warnings:
        if warning.is_urgent:
            warn(warning.message)


def _format_of_file(output: str, format: str | None, force: bool) -> str:
    """The format that the ending asks for. A bad file is refused here, before any work."""
    from mdpdsl.report import files

    ending = files.format_of(output, list(ENDINGS))
    if format not in (None, ENDINGS[ending]):
        raise click.UsageError(f"--format {format} does not go with a .{ending} file")
    files.check_destination(output, force=force)
    return ENDINGS[ending]


def _files_named(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Some are read only after long work, which a refusal should not wait for."""
    for name, what in FILES.items():
        paths = given[name] if isinstance(given.get(name), tuple) else [given.get(name)]
        yield from ((path, what) for path in paths if path)


def prints_result(command: Command) -> Command:
    """Print or save what the command returns. It goes directly above `reads_model`.

    The options in `FOR_THE_VIEW`, where a command has them, go to the view instead.
    """

    @wraps(command)
    @noting_inputs()
    def run(format: str | None, output: str | None, force: bool, **rest: Any) -> Any:
        from mdpdsl.report import render
        from mdpdsl.report.document import Options

        inputs.get().update(_files_named(rest))
        if output is not None:
            format, rest["whole"] = _format_of_file(output, format, force), True
        format = format or "table"
        click.get_current_context().meta["format"] = format
        layout = {name: rest.pop(name) for name in ("whole", "standalone")}
        plot = rest.pop("plot", None)
        shown = {name: rest.pop(name) for name in FOR_THE_VIEW if name in rest}
        if shown.get("over") and not plot:
            raise click.UsageError("--axes needs --plot")
        if shown["digits"] and format in ("json", "csv"):
            raise click.UsageError(f"--digits does not go with {format}, which has every digit")
        if plot:
            from mdpdsl.pictures.plotting import saver

            save = saver(plot)
        with showing_progress():
            result = command(**rest)
            text = render(result, format, spell=str if output else spelt_out, **layout, **shown)
            if plot:
                save(result, Options(**shown))
        if output:
            from mdpdsl.report.files import write_whole

            write_whole(output, f"{text}\n".encode(errors="replace"), force=force)
        else:
            emit(text, for_people=format == "table")
        return result

    options = [
        click.option(
            "--format", type=click.Choice(FORMATS), help="The form of the output. Default: table."
        ),
        an_output(help="Save it as a .txt, .json, .csv, .md or .tex."),
        force_option,
        click.option("--all", "whole", is_flag=True, help="Show every row and table."),
        click.option("--standalone", is_flag=True, help="Make LaTeX a whole document."),
        digits_option,
    ]
    return with_options(options, run)


def prints_and_plots(command: Command) -> Command:
    plot = click.option("--plot", metavar="FILE", help="Also plot to a .png, .svg or .pdf.")
    return prints_result(plot(command))


def telling_seed(result: object, given: int | None) -> object:
    """Not every format has room for a seed that was drawn, so it goes to standard error."""
    if given is None and (seed := getattr(result, "seed", None)) is not None:
        tell(f"drew the seed {seed}; --seed {seed} repeats this run")
    return result


# Kinds of option, to which a command gives a name or help of its own.
a_count = partial(click.option, type=click.IntRange(min=1), metavar="N")
a_policy = partial(click.option, type=click.types.FuncParamType(PolicyWord), metavar="NAME|FILE")
an_output = partial(click.option, "--output", "-o", metavar="FILE")

method_option = click.option(
    "--method",
    type=click.Choice(["auto", "lp", "vi", "pi"]),
    default="auto",
    help="The fastest way (default), linear programming, value or policy iteration.",
)
solver_option = click.option(
    "--solver", metavar="NAME", help="One of cvxpy's solvers, such as HIGHS. Implies --method lp."
)
where_option = click.option(
    "--where", metavar="COND", help="Show only the states that meet this condition."
)
axes_option = click.option(
    "--axes",
    "over",
    metavar="X,Y",
    callback=lambda _, __, given: [name.strip() for name in given.split(",")] if given else (),
    help="The variables along the plot's axes. The others make panels.",
)
digits_option = click.option(
    "--digits",
    type=click.IntRange(1, 15),
    metavar="N",
    help="Show N significant digits, or as many of them as are proven.",
)
force_option = click.option(
    "--force", is_flag=True, help="Let --output replace a .csv, .txt or .mdp that is no input."
)
exact_option = click.option("--exact", is_flag=True, help="Work in fractions.")
q_option = click.option("--q", is_flag=True, help="Show Q and the advantage of every action.")
policy_option = a_policy("--policy", help="A policy of the model, `uniform`, `optimal`, or a file.")
tolerance_option = click.option(
    "--tolerance",
    type=float,
    help="The largest error allowed, as a share of each state's own scale. "
    "Default: aim for 1e-9, and show the digits that are proven.",
)
first_step_option = click.option(
    "--first-step", is_flag=True, help="Under a horizon, show only the first decision."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Fix every random draw."
)
compare_option = click.option(
    "--compare/--no-compare",
    default=True,
    help="Find the exact answer too (default), or save that time.",
)
max_steps_option = a_count("--max-steps", help="Cut an episode after N steps.")
