from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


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


@click.command()
@click.option(
    "--method",
    type=click.Choice(["vi", "pi"]),
    default="vi",
    help="Value iteration (default) or policy iteration.",
)
@click.option(
    "--policy",
    type=options.POLICY,
    metavar="NAME|FILE",
    help="Evaluate this policy; with pi, start from it.",
)
@click.option("--steps", type=options.COUNT, metavar="N", help="Default: 10 sweeps.")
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
@options.where_option
@options.prints_result(plot=True)
@models.reads_model
def trace(model: "mdpdsl.Model", **settings: Any) -> Any:
    """Show value iteration, policy evaluation or policy iteration, step by step.

    \b
    Example:
      mdpdsl trace racing_car --discount 1 --steps 2
    """
    return mdpdsl.trace(model, **settings)
