"""A finite horizon as one process, which has a copy of the states for each time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mdpdsl.model.actions import Action, numbered
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.criterion import chosen_criterion
from mdpdsl.model.cut import END, Cut
from mdpdsl.model.model import Model, reduced_anew
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Payoff, Process
from mdpdsl.model.reductions import with_states
from mdpdsl.model.source import Source
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, Transitions, offsets
from mdpdsl.runtime import limits


def unrolled(model: Model) -> Model:
    """The same decisions, in a model that needs no horizon. Its states are named `x=1,time=2`.

    Under `states reachable`, it has a state only at the times at which the start leads there.
    """
    process = unrolled_process(model)
    if model.steps_known is not None:
        process = with_states(np.concatenate(list(present_states(model))), process)
    build = partial(reduced_anew, model.source.build, unrolled)
    return Model(process, Source(build, model.settings, model.source.file))


def unrolled_process(model: Model) -> Process:
    """Of n states, s at time t is number t·n + s. Those of the last time are all terminal.

    The choices are those of the first step, then those of the second, and so on.
    """
    steps, count = _steps(model), len(model.states)
    numbers: dict[Action, int] = {}
    action_of = [numbered(step.actions, numbers)[step.action_of] for step in steps]
    first_row = offsets(np.array([len(step.transitions) for step in steps]))
    counts = [*(np.diff(step.first_choice) for step in steps), np.zeros(count, int)]
    ends = np.concatenate([*(step.terminal_values for step in steps), model.values_at_the_end])
    start = np.concatenate([model.start, *[0 * model.start] * len(steps)])
    return Process(
        States((), _NamesInTime(model.states, len(steps) + 1)),
        list(numbers),
        offsets(np.concatenate(counts)),
        np.concatenate(action_of),
        np.concatenate([step.row_of + first_row[t] for t, step in enumerate(steps)]),
        Rows.stack([_later(step.transitions, count * (t + 1)) for t, step in enumerate(steps)]),
        _joined([step.reward for step in steps]),
        terminal_values=ends,
        final_values=0 * start,
        start=start,
        criterion=chosen_criterion(model.criterion.discount, None),
        minimise=model.minimise,
        probability_error=max(step.probability_error for step in steps),
        measures={key: _joined([step.measures[key] for step in steps]) for key in model.measures},
        constraints=model.constraints,
        cut=_worst_cut(steps),
        kept_outcomes=_outcomes(steps) if model.settings.keep_outcomes else None,
    )


def present_states(model: Model) -> Iterator[Array]:
    """Marks those that the start can lead to at each time, up to the horizon."""
    present = model.start != 0
    for step in map(model.at_step, range(model.criterion.horizon + 1)):
        yield present
        rows = step.row_of[present[step.state_of]]
        present = step.transitions.targets(rows, len(present)) if len(rows) else present & False


def by_step(model: Model, numbers: Array) -> list[Array]:
    """Map numbers of the unrolled choices back, to those of each step."""
    return np.split(numbers, np.cumsum([len(step.action_of) for step in model.steps()])[:-1])


def _steps(model: Model) -> list[Model]:
    """It is refused as soon as they are too large together."""
    steps, size = [], 0
    for step in model.steps():
        steps.append(step)
        size += step.transitions.work + len(step.action_of) + len(step.states)
        if size > limits.UNROLLED:
            message = f"all steps together have more than {limits.UNROLLED:,} transitions"
            raise model.error(message, hint="shorten the horizon")
    return steps


def _later(rows: Transitions, offset: int) -> Rows:
    rows = rows.listed
    return Rows(rows.indptr, rows.indices + np.int32(offset), rows.probability)


def _joined(payoffs: Sequence[Payoff]) -> Payoff:
    return Payoff(*map(np.concatenate, zip(*payoffs, strict=True)))


def _outcomes(steps: Sequence[Model]) -> Outcomes:
    laws, count = [step.outcomes for step in steps], len(steps[0].states)
    return Outcomes.joined(
        [replace(law, link=law.link + (law.link >= 0) * count * t) for t, law in enumerate(laws, 1)]
    )


def _worst_cut(steps: Sequence[Model]) -> Cut | None:
    """The copies have no variables, so a far draw is taken to lead anywhere."""
    cuts = [step.cut for step in steps if step.cut]
    joined = Cut.joined(cuts)
    return joined and joined._replace(
        mass=max(cut.mass for cut in cuts),
        unsettled=frozenset([END]),
        may_lack_edges=any(step.may_lack_edges for step in steps),
    )


@dataclass(frozen=True)
class _NamesInTime(Sequence[str]):
    """They are made only when they are asked for, which a linear program never does."""

    states: States
    times: int

    @cached_property
    def _names(self) -> list[str]:
        return list(self.states)

    def __len__(self) -> int:
        return len(self.states) * self.times

    def __getitem__(self, index: Any) -> Any:
        time, state = divmod(range(len(self))[index], len(self.states))
        return f"{self._names[state]},time={time}"
