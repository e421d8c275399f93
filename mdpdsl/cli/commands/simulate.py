from typing import Any

import click

import mdpdsl
from mdpdsl.cli import models, options, sampling


@click.command()
@options.policy_option
@options.a_count(
    "--episodes", default=1, help="One is shown step by step (default); more give a mean return."
)
@options.max_steps_option
@options.seed_option
@options.compare_option
@click.option("--summary", is_flag=True, help="Keep only the means: no quantiles, and one CSV row.")
@sampling.draw_option
@options.prints_result
@models.reads_model
def simulate(model: "mdpdsl.Model", **settings: Any) -> object:
    """Run episodes under a policy, and compare their returns with its exact value.

    \b
    Example:
      mdpdsl simulate four_by_three --policy optimal --episodes 10000
    """
    return sampling.sampled(mdpdsl.simulate, model, **settings)
