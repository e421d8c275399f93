from typing import Any

import click

import mdpdsl
from mdpdsl.cli import lists, models, options


def _start(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """One value for all states, or values by state. A state's name may hold `=` itself."""
    from mdpdsl.symbolic.checks import read_number

    with options.as_usage_error():
        pairs = (each.rpartition("=") for each in given)
        values = models.each_once(
            [(state.strip(), read_number(value)) for state, _, value in pairs]
        )
    if "" in values and len(given) > 1:
        raise click.BadParameter("give one VALUE for all states, or STATE=VALUE for some")
    return values.get("", values or None)


def _frames(_: click.Context, __: click.Parameter, given: str | None) -> list[int]:
    steps = [str(step).strip() for item in lists.items(given or "0") for step in lists.values(item)]
    if not all(step.isdecimal() and len(step) < 10 for step in steps):
        raise click.BadParameter("write whole numbers, as in 0,1,2,10 or 0..3")
    return list(map(int, steps)) if given else []


@click.command()
@click.option(
    "--method",
    type=click.Choice(["vi", "pi"]),
    default="vi",
    help="Value iteration (default) or policy iteration.",
)
@options.a_policy("--policy", help="Evaluate this policy; with pi, start from it.")
@options.a_count("--steps", help="Default: 10 sweeps.")
@click.option("--until", metavar="X", help="Stop once no value changes by more than X.")
@click.option("--in-place", is_flag=True, help="Use each new value at once.")
@click.option(
    "--start",
    metavar="[STATE=]VALUE",
    multiple=True,
    callback=_start,
    help="The values before the first sweep. Default: 0.",
)
@options.exact_option
@click.option("--q", is_flag=True, help="Show Q at every step.")
@click.option(
    "--frames",
    metavar="K1,K2,...",
    callback=_frames,
    help="Show only these steps, and on a grid or a map plot them.",
)
@options.where_option
@options.prints_and_plots
@models.reads_model
def trace(model: "mdpdsl.Model", **settings: Any) -> Any:
    """Show value iteration, policy evaluation or policy iteration, step by step.

    \b
    Example:
      mdpdsl trace racing_car --discount 1 --steps 2
    """
    return mdpdsl.trace(model, **settings)
