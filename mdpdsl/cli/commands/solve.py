from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options


@click.command()
@options.method_option
@options.solver_option
@options.exact_option
@options.q_option
@options.tolerance_option
@click.option("--temperature", type=float, help="Give soft values and a softmax policy.")
@click.option("--rules", is_flag=True, help="Show the policy as a block to paste into the model.")
@options.first_step_option
@options.where_option
@options.axes_option
@options.prints_and_plots
@models.reads_model
def solve(model: "mdpdsl.Model", **settings: Any) -> "mdpdsl.Solution":
    """Find the optimal values, every optimal action, and a policy.

    \b
    Example:
      mdpdsl solve inventory --set capacity=30 --method lp
    """
    options.warn_of_slips(model)
    return mdpdsl.solve(model, **settings)
