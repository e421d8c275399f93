"""What a cut tail leaves in doubt, once the states and the rows are known."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mdpdsl.compiler.evaluation.layers import Dynamics
from mdpdsl.compiler.state_space.actions import CompiledAction, Part
from mdpdsl.model.criterion import Criterion
from mdpdsl.model.cut import END, Cut
from mdpdsl.model.process import Payoff
from mdpdsl.model.states import States
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

MOST_CHOICES = 10_000
"""Each choice takes its own interval arithmetic, which is slow."""


def lacks_edges(cut: Cut, states: States, choices: Part, actions: Sequence[CompiledAction]) -> bool:
    """No edge is missing if each choice already leads wherever a far draw could take it."""
    if not states.variables or len(choices.state) > MOST_CHOICES:
        return True
    tails = {action.declared.name.text: action.tails for action in actions}
    group, end, dynamics = cut.groups(states), states.combinations, choices.dynamics
    for state, label, row in zip(choices.state, choices.label, dynamics.row_of, strict=True):
        action = choices.labels[label]
        inputs = [each.values[each.position[state]] for each in states.variables]
        if (places := tails[action.name].places([*inputs, *action.arguments])) is None:
            continue
        targets = [target for target, _ in dynamics.transitions[row]]
        if END in cut.unsettled and places[END].high and end not in targets:
            return True
        targets = [target for target in targets if target != end]
        widths = (places[name].high - places[name].low + 1 for name in cut.unsettled - {END})
        if len(targets) < max(1, len({*group[targets]})) * prod(widths):
            return True
    return False


def with_unfound_states(
    dynamics: Dynamics, cut: Cut, states: States, criterion: Criterion
) -> Dynamics:
    """A far draw may lead where the search has not been. All that is known of the states there
    is that no amount is beyond the limit."""
    whole = prod(len(each.values) for each in states.variables if each.name in cut.unsettled)
    sizes = np.bincount(cut.groups(states)[: states.combinations])
    if not criterion.has_horizon and int(sizes.min()) >= whole:
        return dynamics
    if criterion.discount == 1 and not criterion.has_horizon:
        message = f"the search for states cannot follow {cut.distribution} to its end"
        hint = "give each `var` only the range that it needs, and leave out `states reachable`"
        raise MdpError(message, cut.span, hint=hint)
    steps = 1 + (criterion.horizon or 1 / float(1 - criterion.discount))
    doubt = 2 * cut.mass * steps * limits.LARGEST_REWARD
    payoffs = {key: Payoff(mean, error + doubt) for key, (mean, error) in dynamics.payoffs.items()}
    return replace(dynamics, payoffs=payoffs)
