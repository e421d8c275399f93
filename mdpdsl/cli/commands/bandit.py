from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


def _checked(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    from mdpdsl.learning.bandits.strategies import read_strategy

    with options.as_usage_error():
        for strategy in given:
            read_strategy(strategy)
    return given


@click.command()
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    callback=_checked,
    metavar="NAME[:X]",
    help="greedy, epsilon:0.1, optimistic:5, ucb:2, thompson, softmax:0.2 or gradient:0.1. "
    "Repeat it to compare several.",
)
@options.a_count("--steps", help="Pulls in a run (1000).")
@options.a_count("--runs", default=2000, help="Runs (2000).")
@options.seed_option
@click.option("--alpha", type=float, help="A constant step size, in place of sample averages.")
@options.prints_and_plots
@models.reads_model
def bandit(model: "mdpdsl.Model", **settings: Any) -> object:
    """Compare strategies for a bandit: their rewards, best pulls and regret.

    \b
    Example:
      mdpdsl bandit ten_armed_testbed --strategy greedy --strategy epsilon:0.1
    """
    return options.telling_seed(mdpdsl.bandit(model, **settings), settings["seed"])
