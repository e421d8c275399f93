"""Processes made from others. `model.reduced` applies one at every step and every rebuilding."""

from dataclasses import replace

import numpy as np

from mdpdsl.model.arithmetic import Array, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Criterion
from mdpdsl.model.process import Payoff, Process
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, offsets


def paying_measure(name: str, process: Process) -> Process:
    """One of the measures is paid in place of the reward."""
    nothing, timing = 0 * process.start, process.timing
    return replace(
        process, reward=process.measures[name], terminal_values=nothing, final_values=nothing,
        measures={}, constraints=(), kept_outcomes=None,
        timing=timing and timing._replace(flow=timing.measure_flows[name], measure_flows={}),
    )  # fmt: skip


def paying_only(is_paid: Array | bool, process: Process) -> Process:
    """The other choices pay nothing."""
    reward = Payoff(*(part * is_paid for part in process.reward))
    if timing := process.timing:
        timing = timing._replace(flow=Bounded(*(part * is_paid for part in timing.flow)))
    return replace(process, reward=reward, kept_outcomes=None, timing=timing)


def with_choices(is_kept: Mask, process: Process) -> Process:
    """The other choices are left out."""
    return replace(
        process,
        first_choice=offsets(is_kept)[process.first_choice],
        action_of=process.action_of[is_kept],
        row_of=process.row_of[is_kept],
        reward=process.reward.at(is_kept),
        measures={name: payoff.at(is_kept) for name, payoff in process.measures.items()},
        kept_outcomes=process.kept_outcomes and process.kept_outcomes.of_choices(is_kept),
        timing=process.timing and process.timing.at(is_kept),
    )


def with_states(is_kept: Mask, process: Process) -> Process:
    """The other states are left out. None that is kept may lead to them."""
    process = with_choices(is_kept[process.state_of], process)
    # The rows that are no longer used may lead to any state.
    number = np.maximum(offsets(is_kept)[1:] - 1, 0)
    rows, law = process.transitions.listed, process.kept_outcomes
    if law:
        law = replace(law, link=np.where(law.link < 0, law.link, number[np.maximum(law.link, 0)]))
    return replace(
        process,
        states=States((), process.states.labels(np.flatnonzero(is_kept))),
        first_choice=process.first_choice[np.append(is_kept, True)],
        transitions=Rows(rows.indptr, number[rows.indices], rows.probability),
        terminal_values=process.terminal_values[is_kept],
        final_values=process.final_values[is_kept],
        start=process.start[is_kept],
        kept_outcomes=law,
    )


def on_average(process: Process, start: int | None = None) -> Process:
    """The criterion is the long-run average, from this state if one is given."""
    if start is not None:
        is_start = np.arange(len(process.start)) == start
        process = replace(process, start=0 * process.start + is_start)
    return replace(process, criterion=Criterion("average"))
