import re
from contextlib import nullcontext
from functools import wraps
from typing import Any

import click

import mdpdsl
from mdpdsl.cli import lists, models, options
from mdpdsl.cli.terminal import tidy_interrupts


def _grid(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    named = models.name_and_value(context, option, given)
    if any(re.search(r"\d,0\d\d(?![\d.])", text) for text in named.values()):
        raise click.BadParameter("commas part the values, so write 20000 and not 20,000")
    return {
        name: [value for item in lists.items(text) for value in lists.values(item)]
        for name, text in named.items()
    }


def _fails_without_an_answer(command: models.Command) -> models.Command:
    """The rows are printed first, since they hold the reasons."""

    @wraps(command)
    def run(**settings: Any) -> None:
        result = command(**settings)
        is_empty = not result.summary if result.draws else all(run.error for run in result.runs)
        if is_empty:
            raise mdpdsl.MdpError("no point has an answer")

    return run


@click.command()
@click.option(
    "--vary",
    metavar="NAME=V1,V2,...",
    multiple=True,
    callback=_grid,
    help="A parameter and its values. LO..HI and LO..HI:STEP stand for many.",
)
@click.option("--points", metavar="FILE", help="A table with a row of parameters for each point.")
@click.option("--best", is_flag=True, help="Name the point with the best start value.")
@options.a_policy(
    "--policy",
    multiple=True,
    help="Evaluate this policy instead of solving. Give several to compare them. "
    "`nominal` is the optimum at the stated values, and `observed` is what a log did.",
)
@options.a_count(
    "--draws", help="Draw the uncertain parameters N times, or redraw the counts of a log."
)
@options.seed_option
@options.method_option
@options.solver_option
@options.exact_option
@options.tolerance_option
@options.a_count("--jobs", help="Use up to N local cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the Dask cluster with this scheduler.")
@_fails_without_an_answer
@options.prints_and_plots
@models.reads_model
def sweep(model: "mdpdsl.Model", **settings: Any) -> object:
    """Solve over a grid of parameter values, and show where the policy changes.

    With --draws, see how sure the answer is, and each policy's chance of being the best.

    \b
    Example:
      mdpdsl sweep inventory --vary holding=0.5..2:0.5 --vary gamma=0.9,0.99
    """
    settings["policy"] = settings["policy"] or None
    if not (settings["vary"] or settings["draws"]) and settings["points"] is None:
        raise click.UsageError("give the parameters' values with --vary, --points or --draws")
    if settings["draws"] and click.get_current_context().params["best"]:
        raise click.UsageError("--best does not go with --draws; give several --policy instead")
    if settings["jobs"] and settings["scheduler"]:
        raise click.UsageError("--jobs does not go with --scheduler")
    if settings["policy"] and settings["method"] != "auto":
        raise click.UsageError("--method does not go with --policy")
    if settings["policy"] and settings["solver"]:
        raise click.UsageError("--solver does not go with --policy")
    has_workers = settings["scheduler"] or (settings["jobs"] or 1) > 1
    with tidy_interrupts() if has_workers else nullcontext():
        result = mdpdsl.sweep(model, **settings)
    return options.telling_seed(result, settings["seed"])
