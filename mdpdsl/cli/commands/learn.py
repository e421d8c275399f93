from typing import Any

import click

import mdpdsl
from mdpdsl.cli import options

ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa", "monte-carlo", "dyna-q", "reinforce", "td")
RATE = "a number, or a schedule such as 1/n^0.7 or 1..0.05"


@click.command()
@click.option(
    "--algorithm",
    type=click.Choice(ALGORITHMS),
    help="q-learning by default, or td with --policy.",
)
@click.option("--policy", metavar="NAME", help="Predict this policy's values, and learn no other.")
@click.option("--steps", type=options.COUNT, metavar="N", help="The length of a run, in steps.")
@click.option("--episodes", type=options.COUNT, metavar="N", help="Or its length in episodes.")
@click.option("--runs", type=options.COUNT, default=1, metavar="N", help="Average over N runs.")
@options.seed_option
@click.option("--alpha", metavar="RATE", help=f"The step size: {RATE}.")
@click.option("--epsilon", metavar="RATE", help=f"The chance of a random action: {RATE}.")
@click.option("--temperature", type=float, help="Explore by a softmax over Q.")
@click.option("--bonus", metavar="C", help="Act on Q + C/sqrt(tries); 10sd scales C to the noise.")
@click.option("--initial", type=float, metavar="X", help="Start every estimate at X, and not 0.")
@click.option("--n", type=options.COUNT, metavar="N", help="Use N-step returns.")
@click.option(
    "--planning",
    type=click.IntRange(min=0),
    metavar="N",
    help="For dyna-q, remembered steps for each real one (10).",
)
@click.option("--first-visit", is_flag=True, help="For monte-carlo, skip an episode's repeats.")
@click.option(
    "--exploring-starts/--no-exploring-starts",
    default=None,
    help="Begin each episode with a random state and action.",
)
@options.max_steps_option
@click.option("--replay", metavar="FILE", help="Show the update for each row s, a, r, s' of FILE.")
@click.option("--scheduler", metavar="ADDRESS", help="Do the runs on this Dask cluster.")
@options.compare_option
@click.option("--q", is_flag=True, help="List Q for every action, however many there are.")
@options.prints_result(plot=True)
@options.reads_model
def learn(model: "mdpdsl.Model", **settings: Any) -> object:
    """Learn by trial and error, and compare the result with the exact answer.

    \b
    Example:
      mdpdsl learn models/cliff.mdp --algorithm sarsa --alpha 0.5 --epsilon 0.1 \\
          --episodes 500 --runs 100 --plot cliff.png
    """
    if settings["steps"] and settings["episodes"]:
        raise click.UsageError("give --steps or --episodes, not both")
    return options.telling_seed(mdpdsl.learn(model, **settings), settings["seed"])
