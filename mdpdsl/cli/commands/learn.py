from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import click

import mdpdsl
from mdpdsl.cli import lists, models, options, sampling

RATE = "a number, or a schedule such as 1/n^0.7 or 1..0.05"
ONLY_FOR_A_REPLAY = ("replay", "discount", "exact", "batch")


def _algorithms(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    from mdpdsl.learning.settings import find_algorithm

    with options.as_usage_error():
        for name in given:
            find_algorithm(name, has_policy=False)
    return list(given)


def _number(text: str | Fraction) -> Any:
    """Text that is no number is left as it is, for `learn` to judge."""
    if isinstance(text, Fraction):
        return int(text) if text.denominator == 1 else float(text)
    if text.strip() in ("true", "false"):
        return text.strip() == "true"
    for kind in (int, float, Fraction):
        with suppress(ValueError, ZeroDivisionError):
            return kind(text.replace("−", "-"))
    return text.strip()


def _varied(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    def values(name: str, item: str) -> list[Any]:
        is_schedule = name in ("alpha", "beta", "epsilon") and ":" not in item
        return [item] if is_schedule else lists.values(item)

    return {
        name: [_number(value) for item in lists.items(text) for value in values(name, item)]
        for name, text in models.name_and_value(context, option, given).items()
    }


def _initial(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    if len(given) == 1 and "," in given[0] and "=" not in given[0]:
        return list(map(_number, lists.items(given[0].strip("[] "))))
    parts = [each.rpartition("=") for each in given]
    amounts = models.each_once([(name.strip(), _number(x)) for name, _, x in parts])
    if any(isinstance(x, str) for x in amounts.values()) or ("" in amounts and len(amounts) > 1):
        raise click.BadParameter("write one number X, or repeat STATE=X or STATE:ACTION=X")
    by_state: dict[str, Any] = {}
    for name, amount in amounts.items():
        state, colon, action = map(str.strip, name.rpartition(":"))
        own = by_state.setdefault(state if colon else name, {} if colon else amount)
        if isinstance(own, dict) != bool(colon):
            raise click.BadParameter(f"{state or name} is given both as a whole and by action")
        if colon:
            own[action] = amount
    return amounts.get("", by_state or None)


@click.command()
@click.option(
    "--algorithm",
    "algorithms",
    multiple=True,
    callback=_algorithms,
    metavar="NAME",
    help="q-learning (default), double-q, sarsa, expected-sarsa, monte-carlo, dyna-q, reinforce, "
    "actor-critic or td (default with --policy). Repeat it to compare several.",
)
@click.option(
    "--vary",
    metavar="NAME=V1,V2,...",
    multiple=True,
    callback=_varied,
    help="Compare values of alpha, n, another setting, or a parameter of the model.",
)
@click.option(
    "--curve",
    metavar="WHAT",
    help="Plot the return, steps or error, or with STATE:ACTION how often that action is taken.",
)
@click.option("--against", metavar="NAME", help="Plot the curve's mean against a varied setting.")
@options.a_policy("--policy", help="Predict this policy's values, and learn no other.")
@options.a_count("--steps", help="The length of a run, in steps.")
@options.a_count("--episodes", help="Or its length in episodes.")
@options.a_count("--runs", default=1, help="Average over N runs.")
@options.seed_option
@click.option(
    "--features", is_flag=True, help="Learn weights for the model's features, not a table."
)
@click.option("--alpha", metavar="RATE", help=f"The step size: {RATE}.")
@click.option("--beta", metavar="RATE", help="The step size of a baseline, a critic or the gain.")
@click.option("--epsilon", metavar="RATE", help=f"The chance of a random action: {RATE}.")
@click.option("--temperature", type=float, help="Explore by a softmax over Q.")
@click.option("--bonus", metavar="C", help="Act on Q + C/sqrt(tries); 10sd scales C to the noise.")
@click.option(
    "--initial",
    metavar="[STATE[:ACTION]=]X",
    multiple=True,
    callback=_initial,
    help="Start every estimate at X, and not 0. Or repeat it for single states or actions. "
    "With --features, X1,X2,... gives each weight.",
)
@options.a_count("--n", help="Use N-step returns.")
@click.option("--lambda", "lambda_", type=_number, metavar="X", help="Use eligibility traces.")
@click.option(
    "--traces",
    type=click.Choice(["accumulating", "replacing"]),
    help="Whether a visit adds 1 to a trace, or sets it to 1.",
)
@options.a_policy("--behaviour", help="Act by this policy, and learn about another: off policy.")
@click.option(
    "--importance",
    type=click.Choice(["weighted", "ordinary"]),
    help="The kind of importance sampling for --behaviour (weighted).",
)
@click.option(
    "--planning",
    type=click.IntRange(min=0),
    metavar="N",
    help="For dyna-q, remembered steps for each real one (10).",
)
@click.option("--first-visit", is_flag=True, help="For monte-carlo, skip an episode's repeats.")
@click.option(
    "--baseline/--no-baseline", default=None, help="For reinforce, take V off the return."
)
@click.option(
    "--exploring-starts/--no-exploring-starts",
    default=None,
    help="Begin each episode with a random state and action.",
)
@options.max_steps_option
@click.option("--replay", metavar="FILE", help="Show the update for each row s, a, r, s' of FILE.")
@click.option("--exact", is_flag=True, help="Replay in fractions.")
@click.option("--batch", is_flag=True, help="Give the V at which a repeated replay converges.")
@click.option("--scheduler", metavar="ADDRESS", help="Do the runs on this Dask cluster.")
@options.compare_option
@click.option("--q", is_flag=True, help="List Q for every action, however many there are.")
@sampling.draw_option
@options.prints_and_plots
@partial(models.reads_model, required=False)
def learn(
    model: "mdpdsl.Model | None",
    algorithms: list[str],
    vary: Any,
    against: str | None,
    **settings: Any,
) -> object:
    """Learn by trial and error, and compare the result with the exact answer.

    \b
    Examples:
      mdpdsl learn cliff --algorithm q-learning --algorithm sarsa \\
          --alpha 0.5 --epsilon 0.1 --episodes 500 --runs 100 --plot cliff.png
      mdpdsl learn --replay steps.csv --discount 0.9 --alpha 1/2 --exact
    """
    if settings["steps"] and settings["episodes"]:
        raise click.UsageError("give --steps or --episodes, not both")
    if model is None and not settings["replay"]:
        raise click.UsageError("give a MODEL, or steps with --replay")
    replay = {name: settings.pop(name, None) for name in ONLY_FOR_A_REPLAY}
    is_one = len(algorithms) < 2 and not vary and not against
    if settings["draw"] and (replay["replay"] or not is_one):
        raise click.UsageError("--draw takes one learner, and no --replay")
    if is_one:
        algorithm = next(iter(algorithms), None)
        return sampling.sampled(mdpdsl.learn, model, algorithm=algorithm, **settings, **replay)
    if any(replay.values()):
        raise click.UsageError("--replay, --exact and --batch take one learner at a time")
    compared = {"algorithms": algorithms, "vary": vary, "against": against}
    return sampling.sampled(mdpdsl.compare_learners, model, **compared, **settings)
