"""A process with rates or durations, reduced to one whose steps all count alike.

The choices keep their numbers, and the values, gains and measures stay the same. See Puterman,
*Markov Decision Processes*, chapter 11.
"""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Arithmetic, Array, Indices, Number, Symbolic
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Criterion
from mdpdsl.model.discounting import Discounting
from mdpdsl.model.model import Model, reduced_anew
from mdpdsl.model.process import Payoff, Process, Timing
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, listing, located_in

STOPPED = "(stopped)"
"""The state that discounting leads to."""


def untimed(model: Model) -> Model:
    """The same decisions, without time. A model that has no timing is its own."""
    if not (timing := model.timing):
        return model
    with located_in(model.source.file):
        if model.criterion.is_total:
            process = _embedded(model.process, timing)
        elif model.transitions.entries(model.row_of) > limits.TRANSITIONS:
            message = f"with time, a model can have at most {limits.TRANSITIONS:,} transitions"
            raise MdpError(message, hint="use smaller ranges or coarser units")
        elif model.criterion.is_average:
            process = _uniformised(model.process, timing)
        else:
            process = _stopping(model.process, timing, model.settings.arithmetic)
    build = partial(reduced_anew, model.source.build, untimed)
    return Model(process, replace(model.source, build=build, is_reduced=True, timed=model))


class Decisions(NamedTuple):
    """The terms of Bellman's equations, from one decision to the next."""

    process: Process
    """Its rewards and transitions are discounted already. Its last state may be `STOPPED`."""
    time: Bounded
    """How long each choice takes. What never ends counts in steps of one unit."""
    divisor: Bounded
    """For a race, q + α: times that, the rewards and transitions are rates."""


def decisions(model: Model) -> Decisions:
    timing, arithmetic = model.timing, model.settings.arithmetic
    assert timing
    process, divisor = _embedded(model.process, timing), timing.counted_steps
    if model.criterion.kind == "discounted":
        process = untimed(model).process
        divisor = Discounting(model.criterion, arithmetic).of_steps(timing)[2]
    return Decisions(process, timing.time.over(timing.counted_steps), divisor)


def _paying(process: Process, timing: Timing, divisor: Bounded, error: float = 0) -> Process:
    """Each choice pays what it does in its `time`, over its divisor. That has a relative error."""

    def payoff(once: Payoff, flow: Bounded) -> Payoff:
        return Payoff(*timing.paid(once, flow).over(divisor).widened(error))

    flows = timing.measure_flows
    return replace(
        process,
        reward=payoff(process.reward, timing.flow),
        measures={name: payoff(once, flows[name]) for name, once in process.measures.items()},
        probability_error=process.probability_error + error,
        kept_outcomes=None,
        timing=None,
    )


def _embedded(process: Process, timing: Timing) -> Process:
    """A total does not depend on the time. What flows for ever is paid again and again."""
    return _paying(process, timing, timing.counted_steps)


def _stopping(process: Process, timing: Timing, arithmetic: Arithmetic) -> Process:
    """To discount a step by g is to stop after it with the probability 1 − g."""
    discounting, count = Discounting(process.criterion, arithmetic), len(process.states)
    rows, row_of, error = process.transitions.listed, process.row_of, 0.0
    kept, lost, divisor = discounting.of_steps(timing)
    if timing.law and np.any(timing.law.reward != 0):
        (rows, error), row_of = discounting.of_outcomes(timing.law, count), timing.law.entry
    stop = Rows.certain(np.array([count]), process.is_exact)
    rows = Rows.stack([rows, stop]).after(_either(row_of, kept, 0 * row_of + len(rows), lost))
    error = (1 + error) * discounting.error(timing)
    nothing, states = 0 * process.start[:1], process.states
    return replace(
        _paying(process, timing, divisor),
        states=replace(states, named=[*states.named, STOPPED]),
        first_choice=np.append(process.first_choice, len(row_of)).astype(np.int32),
        row_of=np.arange(len(row_of), dtype=np.int32),
        transitions=rows,
        probability_error=0.0 if process.is_exact else process.probability_error + error,
        terminal_values=np.append(process.terminal_values, nothing),
        final_values=np.append(process.final_values, nothing),
        start=np.append(process.start, nothing),
        criterion=Criterion("total"),
    )


class Clock(NamedTuple):
    """It ticks at a uniform `rate`. At each tick, a choice may end: it does so at its `speed`."""

    rate: Number
    speed: Bounded
    time: Bounded
    """The `time` of each choice, once some has been lent to the instant ones."""
    own_share: Bounded
    """The share of that which is its own."""


def clock_of(process: Process) -> Clock:
    assert process.timing
    timing, time = process.timing, process.timing.time
    if timing.is_instant.any():
        time = time.plus(timing.steps.times(_loans(process, timing)))
    speed = timing.steps.over(time)
    # With room to spare, the chance of staying put keeps its digits.
    symbols, numbers = _symbols_and_numbers(speed.values)
    return Clock(2 * sum(symbols, numbers.max(initial=0)) or 1, speed, time, timing.time.over(time))


def _uniformised(process: Process, timing: Timing) -> Process:
    """One step for each tick of a clock, which pays the reward for each unit of time."""
    rate, speed, time, _ = clock_of(process)
    moves, rows = speed.values / rate, process.transitions.listed
    # This also covers the weights of a random policy, which are divided by the speeds.
    error = 0 if process.is_exact else 3 * speed.relative_error + 8 * EPSILON
    return replace(
        _paying(process, timing, time, error),
        row_of=np.arange(len(moves), dtype=np.int32),
        transitions=or_staying(rows, process.row_of, process.state_of, moves),
    )


def or_staying(rows: Rows, row_of: Indices, state_of: Indices, moves: Array) -> Rows:
    """Each choice follows its row with the chance that it `moves`, or else stays in its state."""
    mixture = _either(row_of, moves, len(rows) + np.arange(len(moves)), 1 - moves)
    return Rows.stack([rows, Rows.certain(state_of, moves.dtype == object)]).after(mixture)


def _loans(process: Process, timing: Timing) -> Bounded:
    """Time to add to each step, so that an instant one takes some and the others keep some.

    It is the fall in a number that goes with the state. So it cancels along any path, as a shaped
    reward does, and no long-run average changes.
    """
    depth, rows = instants_ahead(process, timing), process.transitions
    lasting = ~(timing.is_instant | timing.never_ends)
    _, times = _symbols_and_numbers(timing.time.values[lasting] / timing.steps.values[lasting])
    unit = (times.min() if len(times) else Fraction(1)) / (2 * int(depth.max()))
    owed = depth.astype(object) * unit if process.is_exact else depth * float(unit)
    error = process.probability_error + (rows.terms + 2) * EPSILON + 2 * process.cut_mass
    later = Bounded.exactly(rows.expect(owed)[process.row_of]).widened(error)
    return Bounded.exactly(owed[process.state_of]).minus(later)


def instants_ahead(process: Process, timing: Timing) -> Indices:
    """From each state, the most steps in a row that can take no time. A loop is refused."""
    choices, count = np.flatnonzero(timing.is_instant), len(process.states)
    depth = np.zeros(count, int)
    while len(choices):
        is_pending = np.bincount(process.state_of[choices], minlength=count) > 0
        depth += is_pending
        goes_on = process.transitions.take(process.row_of[choices]).leads_to(is_pending)
        if goes_on.all():
            raise _loop_among(process, choices)
        choices = choices[goes_on]
    return depth


def _loop_among(process: Process, choices: Indices) -> MdpError:
    """Each of these choices can lead to the state of one of them."""
    taken = dict(zip(process.state_of[choices].tolist(), choices.tolist(), strict=True))
    state, path = next(iter(taken)), dict[int, str]()
    while state not in path:
        path[state] = f"{process.action(taken[state])} in {process.states[state]}"
        row = process.transitions[int(process.row_of[taken[state]])]
        state = next(target for target, _ in row if target in taken)
    loop = list(path.values())[list(path).index(state) :]
    hint = "give one of them a duration, or rule it out with `when`"
    return MdpError(f"this loop takes no time: {listing(loop)}", hint=hint)


def _symbols_and_numbers(values: Array) -> tuple[list[Number], Array]:
    """The distinct symbols, and the rest. Only those have an order."""
    if values.dtype != object:
        return [], values
    is_symbol = np.array([isinstance(each, Symbolic) for each in values], bool)
    return list(dict.fromkeys(values[is_symbol])), values[~is_symbol]


def _either(first: Indices, chance: Array, second: Indices, rest: Array) -> Rows:
    """A row for each pair of targets, with their probabilities."""
    targets = np.stack([first, second], axis=1).astype(np.int32)
    chances = np.stack([chance, rest], axis=1)
    is_possible = chances != 0
    return Rows(offsets(is_possible.sum(axis=1)), targets[is_possible], chances[is_possible])
