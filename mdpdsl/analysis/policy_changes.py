"""Where the optimal actions of two solutions differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, product
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.model import Model
from mdpdsl.model.states import NAME, States
from mdpdsl.solvers.results import Solution

MAX_CHANGES_NAMED = 20
PAIR = 2**32
"""A state and an action make one number: state * PAIR + action."""
UNKNOWN = "\0"
"""Action 0, which marks a state from which the model does not look as far as the horizon."""


class Change(NamedTuple):
    state: str
    before: list[str]
    after: list[str]


class ChangeAtStep(NamedTuple):
    """Under a horizon. The first decision is step 1."""

    state: str
    before: list[str]
    after: list[str]
    step: int


@dataclass(frozen=True, eq=False)
class Best:
    """The optimal pairs at one point, by indices into its own names."""

    states: States
    actions: Sequence[str]
    horizon: int
    switches: Mapping[int, Array]
    """By step, the pairs that begin or cease to be optimal. Most of a long horizon has none."""

    def at(self, pairs: Indices, state: int) -> list[str]:
        first, last = np.searchsorted(pairs, [state * PAIR, (state + 1) * PAIR])
        return [self.actions[action] for action in pairs[first:last] % PAIR]

    def by_point(self, first: Indices) -> list["Best"]:
        """Point k of a batch has the states `first[k]:first[k + 1]`. Equals are one object."""
        (_, *variables), counts = self.states.variables, np.diff(first)
        shapes = dict(list(self.states.shapes.items())[1:])

        def states_of(point: int) -> States:
            if variables[0].name == NAME:
                return States((), variables[0].values)
            own = slice(first[point], first[point + 1])
            parts = tuple(each._replace(position=each.position[own]) for each in variables)
            return States(parts, self.states.named, shapes)

        is_shared = np.all(counts == counts[0]) and not any(
            np.ptp(each.position.reshape(len(counts), -1), axis=0).any() for each in variables
        )
        points = range(len(counts))
        states = [states_of(0)] * len(points) if is_shared else list(map(states_of, points))
        switches: list[dict[int, bytes]] = [{} for _ in counts]
        for step, pairs in self.switches.items():
            pairs = np.sort(pairs)
            cuts = np.searchsorted(pairs, first * PAIR)
            pairs = pairs[: cuts[-1]] - (first[:-1] * PAIR).repeat(np.diff(cuts))
            text, ends = pairs.tobytes(), (cuts * pairs.itemsize).tolist()
            for point in np.flatnonzero(np.diff(cuts)).tolist():
                switches[point][step] = text[ends[point] : ends[point + 1]]
        made: dict[tuple[object, ...], Best] = {}
        bests = []
        for own, found in zip(states, switches, strict=True):
            if (key := (id(own), *found.items())) not in made:
                arrays = {step: np.frombuffer(text, np.int64) for step, text in found.items()}
                made[key] = Best(own, self.actions, self.horizon, arrays)
            bests.append(made[key])
        return bests


def best_of(found: Solution, first_step: bool = False) -> Best:
    """One step is held at a time, from the last decision to the first."""
    numbers, switches, later = {UNKNOWN: 0}, {}, None
    horizon, actions = found.model.criterion.horizon, None
    steps = _optimal_choices(found, first_step)
    for left, (model, choices) in enumerate(steps, horizon if first_step else 1):
        if model.actions is not actions:
            actions = model.actions
            number_of = np.array([numbers.setdefault(each, len(numbers)) for each in actions], int)
        states = model.state_of[choices].astype(np.int64)
        pairs = states * PAIR + number_of[model.action_of[choices]]
        if horizon and (unknown := model.unknown(left)) is not None:
            pairs = np.append(pairs, np.flatnonzero(unknown) * PAIR)
        if later is not None and not np.array_equal(pairs, later):
            switches[horizon - left + 2] = np.setxor1d(pairs, later, assume_unique=True)
        later = pairs
    return Best(model.states, list(numbers), horizon, switches | {1: pairs})


def _optimal_choices(found: Solution, first_step: bool) -> Iterator[tuple[Model, Array]]:
    """Of each step, last first. Where there is nothing to choose, nothing is solved again."""
    model = found.model
    if not model.has_choices_to_make:
        for time in reversed(range(1 if first_step else model.criterion.horizon or 1)):
            at_time = model.at_step(time)
            yield at_time, np.arange(len(at_time.action_of))
        return
    for step in [found] if first_step else found.last_first():
        # Under constraints it is the mixture that is optimal, not its actions one by one.
        is_mixed = bool(model.constraints)
        yield step.model, step.policy.choices if is_mixed else np.flatnonzero(step.backup.is_best)


def changes_between(before: Best, after: Best) -> tuple[int, int, list[Change | ChangeAtStep]]:
    """How many states and decisions change, and the first few changes.

    Parameters may add and remove states, actions and steps, so all are matched by name.
    """
    state_now = _positions(before.states, after.states)
    action_now = _positions(before.actions, after.actions) % PAIR
    is_shared = np.isin(np.arange(len(after.states)), state_now)
    end = max(1, min(before.horizon, after.horizon)) + 1
    steps = sorted(step for step in {*before.switches, *after.switches} if step < end)
    old = new = nothing = np.zeros(0, np.int64)
    has_changed, decisions = np.zeros(len(after.states), bool), 0
    changes: list[Change | ChangeAtStep] = []
    for first, stop in pairwise([*steps, end]):
        old = np.setxor1d(old, before.switches.get(first, nothing), assume_unique=True)
        new = np.setxor1d(new, after.switches.get(first, nothing), assume_unique=True)
        renamed = state_now[old // PAIR] * PAIR + action_now[old % PAIR]
        both = np.append(renamed, new)
        changed = np.setdiff1d(np.setxor1d(renamed, new) // PAIR, both[both % PAIR == 0] // PAIR)
        changed = changed[(changed >= 0) & is_shared[changed]]
        has_changed[changed], decisions = True, decisions + len(changed) * (stop - first)
        room = MAX_CHANGES_NAMED - len(changes)
        for step, state in islice(product(range(first, stop)[:room], changed[:room]), room):
            was = before.at(old, int(np.argmax(state_now == state)))
            change = Change(str(after.states[int(state)]), was, after.at(new, int(state)))
            changes.append(ChangeAtStep(*change, step) if after.horizon else change)
    return int(has_changed.sum()), decisions, changes


def _positions(names: Sequence[str], among: Sequence[str]) -> Indices:
    """The place of each name among the others, or -1."""
    if isinstance(names, States) and isinstance(among, States) and _are_same(names, among):
        return np.arange(len(names))
    places = {name: place for place, name in enumerate(among)}
    return np.array([places.get(name, -1) for name in names], np.int64)


def _are_same(first: States, second: States) -> bool:
    """Without making a name for every state."""
    return first.named == second.named and first.copies_of(second) > 0
