"""What to do in each state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property, partial
from math import inf, isfinite
from numbers import Real
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from mdpdsl.model import reductions
from mdpdsl.model.arithmetic import Array, Indices, Mask, Number, objects, rational, to_float, zeros
from mdpdsl.model.distances import distances
from mdpdsl.model.model import Model
from mdpdsl.model.source import Fault, StepRule
from mdpdsl.model.states import State
from mdpdsl.model.transitions import Rows, Transitions, reduce_segments
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.options import Option


class HasPolicy(Protocol):
    @property
    def policy(self) -> Policy | None: ...


@runtime_checkable
class PolicySource(Protocol):
    """A policy that is written down, as in a file."""

    def on(self, model: Model) -> Policy: ...


PolicyLike: TypeAlias = (
    "str | Mapping[Any, Any] | HasPolicy | PolicySource | Callable[[State], object] | None"
)
"""A policy's name, a `Policy`, a dict by state, a result, or a function of the state."""


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Mapping[str, dict[str, Number]]):
    """What to do in each state: a mapping from state to a dict from action to probability.

    It leaves out the states that are terminal or `undefined`.

    Attributes
    ----------
    model : Model
    choices, probabilities : ndarray
        The model's choices that it takes, in rising order, and the probability of each.
    schedule : callable or None
        Under a horizon the mapping is the first decision, and ``schedule()`` lists the policy of
        every step. It is None if they are all the same.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.9\\na --work--> a reward 1\\na --rest--> a")
    >>> mdpdsl.solve(model).policy["a"]
    {'work': 1.0}
    """

    model: Model
    choices: Indices
    probabilities: Array
    schedule: Callable[[], Sequence[Policy]] | None = None
    undefined: Mask | None = None
    """Marks the states that have no value, because the policy has no legal action there or can
    get to such a state. `choices` holds a stand-in for them, which must never be shown."""

    @staticmethod
    def from_weights(model: Model, weights: Array) -> Policy:
        choices = np.flatnonzero(weights != 0)
        return Policy(model, choices, weights[choices])

    @staticmethod
    def deterministic(model: Model, choices: Indices) -> Policy:
        return Policy(model, choices, zeros(len(choices), model.settings.arithmetic) + 1)

    @staticmethod
    def scheduled(steps: Sequence[Policy]) -> Policy:
        """The policy that follows these, one at each step."""
        return replace(steps[0], schedule=partial(list, steps))

    @property
    def weights(self) -> Array:
        """The probability of every choice of the model."""
        weights = zeros(len(self.model.action_of), self.model.settings.arithmetic)
        weights[self.choices] = self.probabilities
        return weights

    @cached_property
    def rows(self) -> Rows:
        """A row for each state, whose targets are choices."""
        start = np.searchsorted(self.choices, self.model.first_choice).astype(np.int32)
        return Rows(start, self.choices, self.probabilities)

    @property
    def is_deterministic(self) -> bool:
        return len(self.choices) == np.count_nonzero(~self.model.is_terminal)

    @cached_property
    def decided(self) -> Indices:
        """The states in which the policy has something to show."""
        live = ~self.model.is_terminal
        return np.flatnonzero(live if self.undefined is None else live & ~self.undefined)

    def with_steps_left(self, steps: int) -> Policy:
        """Also `undefined` wherever so many steps could pass the states that the model has."""
        unknown = self.model.unknown(steps)
        if unknown is None:
            return self
        undefined = unknown if self.undefined is None else unknown | self.undefined
        return replace(self, undefined=undefined)

    def on_like(self, model: Model) -> Policy:
        """The same choices, in a model that differs only in what it pays."""
        if not self.schedule:
            return replace(self, model=model)
        steps = enumerate(self.schedule())
        return Policy.scheduled([replace(step, model=model.at_step(time)) for time, step in steps])

    def transitions(self) -> Transitions:
        """The Markov chain that the policy makes. A terminal state's row is empty."""
        rows, taken = self.model.transitions, self.model.row_of[self.choices]
        if rows.is_factored or not self.is_deterministic:
            return rows.after(Rows(self.rows.indptr, taken, self.probabilities))
        chosen = rows.listed.take(taken)
        return Rows(chosen.indptr[self.rows.indptr], chosen.indices, chosen.probability)

    def at(self, state: int) -> dict[str, Number]:
        if self.undefined is not None and self.undefined[state]:
            return {}
        return {self.model.action(choice): share for choice, share in self.rows[state]}

    def __getitem__(self, state: str) -> dict[str, Number]:
        try:
            index = self.model.states.index(state)
        except MdpError:
            raise KeyError(state) from None
        if self.undefined is not None and self.undefined[index]:
            raise KeyError(state)
        return self.at(index)

    def __iter__(self) -> Iterator[str]:
        return iter(self.model.states.labels(self.decided))

    def __len__(self) -> int:
        return len(self.decided)

    def __reduce__(self) -> tuple[Any, ...]:
        steps = partial(tuple, self.schedule()) if self.schedule else None
        return Policy, (self.model, self.choices, self.probabilities, steps, self.undefined)

    def __repr__(self) -> str:
        states = self.decided
        shown = [f"{self.model.states[s]}: {' | '.join(self.at(s))}" for s in states[:8].tolist()]
        return f"<Policy {', '.join(shown)}{', ...' if len(states) > 8 else ''}>"


def measured_by(policy: Policy, name: str) -> Policy:
    """The same policy, on a model that pays one of the measures in place of its reward."""
    return policy.on_like(policy.model.reduced(partial(reductions.paying_measure, name)))


def uniform_policy(model: Model) -> Policy:
    steps = list(map(_uniform, model.distinct_steps()))
    return Policy.scheduled(steps) if model.depends_on_time else steps[0]


def _uniform(model: Model) -> Policy:
    counts = np.diff(model.first_choice)[model.state_of]
    probabilities = Fraction(1) / counts.astype(object) if model.is_exact else 1 / counts
    return Policy(model, np.arange(len(counts)), probabilities)


def _in_proportion(model: Model, counts: Array) -> Policy:
    """Each action as often as it was seen."""
    counts = objects(map(rational, counts.tolist())) if model.is_exact else counts
    totals = reduce_segments(np.add, counts, model.first_choice)
    return Policy.from_weights(model, counts / totals[model.state_of])


def given_policy(model: Model, policy: PolicyLike) -> Policy:
    """Any policy but `optimal`, which takes a solver, in the model's own arithmetic."""
    policy = getattr(policy, "policy", policy)
    if policy is None and model.has_choices_to_make:
        hint = f"name one with {Option.POLICY}: {listing([*model.policies, 'uniform', 'optimal'])}"
        raise model.error("this model has choices to make, so it needs a policy", hint=hint)
    if policy is None or (isinstance(policy, str) and policy == "uniform"):
        return uniform_policy(model)
    if isinstance(policy, str):
        if policy == "observed" and (counts := model.source.counts) is not None:
            return _in_proportion(model, counts)
        require_known(model, policy)
        block, program = model.policies[policy], model.source.program
        reads_time = model.depends_on_time and (not program or program.time_is_read_in(block))
        return from_rule(model, partial(by_block, block), reads_time)
    if isinstance(policy, PolicySource):
        return policy.on(model)
    if isinstance(policy, Policy):
        return _carried_over(model, policy)
    if isinstance(policy, Mapping):
        return from_rule(model, lambda _, step: _weights(step, _by_state(step, policy).get))
    if callable(policy):
        return from_rule(model, lambda _, step: _weights(step, lambda s: policy(step.states.at(s))))
    raise MdpError("a policy is a name, a result's policy, a dict, or a function of the state")


def require_known(model: Model, name: str, *others: str) -> None:
    known = [*model.policies, "uniform", "optimal", *others]
    known += [] if model.source.counts is None else ["observed"]
    if name not in known:
        hint = did_you_mean(name, known, f"the policies are {listing(known)}")
        raise model.error(f"there is no policy {name}", hint=hint)


def by_block(block: Any, time: int, step: Model) -> tuple[Array, Fault]:
    """The weights that a `policy` block gives, in a model that has a text."""
    assert step.source.policy_weights
    return step.source.policy_weights(block, time, step)


def from_rule(model: Model, rule: StepRule, reads_time: bool = False) -> Policy:
    if model.depends_on_time or reads_time:
        return _step_by_step(model, rule, model.criterion.horizon, reads_time)
    return _completed(model, *rule(0, model))


def _completed(model: Model, weights: Array, fault: Fault) -> Policy:
    """A policy may leave gaps, where all weights are 0, that a given start cannot reach."""
    policy, gaps = _filled(model, weights)
    if not gaps.any():
        return policy
    graph, horizon = policy.transitions(), model.criterion.horizon
    away = distances(graph, model.start != 0) if model.start_is_given else np.zeros(len(gaps))
    nearest = int(np.where(gaps, away, inf).argmin())
    if gaps[nearest] and away[nearest] < (horizon or inf):
        raise fault(nearest)
    to_gap = distances(graph, gaps, backwards=True)
    if not (model.start[to_gap < inf] != 0).any():
        return replace(policy, undefined=to_gap < inf)
    # Only the horizon keeps the start from a gap, so it matters how many steps are left.
    enough = int(to_gap[to_gap < inf].max()) + 1
    with_left = cache(lambda steps: replace(policy, undefined=to_gap < steps))
    schedule = [with_left(min(steps, enough)) for steps in range(horizon, 0, -1)]
    return Policy.scheduled(schedule)


def _filled(model: Model, weights: Array) -> tuple[Policy, Mask]:
    """The policy with the first action standing in at its gaps, and those gaps."""
    gaps = ~reduce_segments(np.logical_or, weights != 0, model.first_choice, True)
    weights = weights.copy()
    weights[model.first_choice[:-1][gaps]] += 1
    return Policy.from_weights(model, weights), gaps


def _silence(model: Model, state: int) -> MdpError:
    return MdpError(f"the policy does not say what to do in state {model.states[state]}")


def _carried_over(model: Model, policy: Policy) -> Policy:
    """A policy of this model, or of one like it, such as the same under other parameters."""
    if policy.model is model and (policy.schedule or not model.depends_on_time):
        return policy
    if not policy.schedule:
        return from_rule(model, lambda _, step: _carried_weights(step, policy))
    steps, horizon = policy.schedule(), model.criterion.horizon
    if model.depends_on_time and len(steps) != horizon:
        raise MdpError(f"this policy is for a horizon of {len(steps)} steps, not {horizon}")
    return _step_by_step(model, lambda time, step: _carried_weights(step, steps[time]), len(steps))


def _step_by_step(model: Model, rule: StepRule, horizon: int, reads_time: bool = True) -> Policy:
    """As `_completed`, where each step has a rule of its own."""
    steps = [model.at_step(time) for time in range(horizon)]
    policies, gaps, faults = list[Policy](), list[Mask](), list[Fault]()
    for time, step in enumerate(steps):
        # Most steps repeat the one before, and can share its arrays.
        if time and not (reads_time or gaps[-1].any()) and _same_choices(step, steps[time - 1]):
            policy, gap, fault = replace(policies[-1], model=step), gaps[-1], faults[-1]
        else:
            weights, fault = rule(time, step)
            policy, gap = _filled(step, weights)
            if time and np.array_equal(policy.weights, policies[-1].weights):
                policy = replace(policies[-1], model=step)
        policies.append(policy)
        gaps.append(gap)
        faults.append(fault)
    if not any(gap.any() for gap in gaps):
        return Policy.scheduled(policies)
    present = model.start != 0 if model.start_is_given else np.ones(len(model.states), bool)
    for policy, gap, fault in zip(policies, gaps, faults, strict=True):
        if (gap & present).any():
            raise fault(int((gap & present).argmax()))
        present = policy.transitions().targets(np.flatnonzero(present), len(present))
    undefined = np.zeros(len(model.states), bool)
    for time in reversed(range(horizon)):
        undefined = gaps[time] | policies[time].transitions().leads_to(undefined)
        policies[time] = replace(policies[time], undefined=undefined if undefined.any() else None)
    return Policy.scheduled(policies)


def _same_choices(one: Model, other: Model) -> bool:
    parts = ("first_choice", "action_of", "actions")
    return all(getattr(one, name) is getattr(other, name) for name in parts)


def _carried_weights(model: Model, policy: Policy) -> tuple[Array, Fault]:
    if (weights := _copied_weights(model, policy)) is not None:
        return weights, partial(_silence, model)
    given: Mapping[str, Any] = policy
    if model.states.shapes and model.states.shapes == policy.model.states.shapes:
        # Under other parameters, the same variables may make fewer states.
        given = {label: policy[label] for label in policy if label in model.states}
    answers = _by_state(model, given)
    if policy.undefined is not None:
        labels = policy.model.states.labels(np.flatnonzero(policy.undefined))
        answers |= {model.states.index(label): {} for label in labels if label in model.states}
    return _weights(model, answers.get)


def _copied_weights(model: Model, policy: Policy) -> Array | None:
    """Without looking up names, if the model has the policy's states, once or for each point."""
    old = policy.model
    count = model.states.copies_of(old.states)
    if not count or policy.undefined is not None or model.is_exact or old.is_exact:
        return None
    numbers, width = {action: k for k, action in enumerate(old.actions)}, len(old.actions) + 1
    action = np.array([numbers.get(each, width - 1) for each in model.actions], int)
    taken = old.state_of[policy.choices].astype(int) * width + old.action_of[policy.choices]
    wanted = (model.state_of % count).astype(int) * width + action[model.action_of]
    order = np.argsort(taken)
    places = np.searchsorted(taken, wanted, sorter=order)
    found = np.append(order, len(order))[places]
    weights = np.append(policy.probabilities, 0)[found] * (np.append(taken, -1)[found] == wanted)
    is_whole = abs(reduce_segments(np.add, weights, model.first_choice) - 1) < 1e-12
    return weights if np.all(is_whole | model.is_terminal) else None


def _by_state(model: Model, answers: Mapping[Any, Any]) -> dict[int, Any]:
    return {model.states.index(s): said for s, said in answers.items() if not model.is_too_far(s)}


def _weights(model: Model, answer_in: Callable[[int], Any]) -> tuple[Array, Fault]:
    """Each answer is an action, or a dict from action to probability. A bad one leaves a gap."""
    weights = zeros(len(model.action_of), model.settings.arithmetic)
    faults: dict[int, Exception] = {}
    for state in np.flatnonzero(~model.is_terminal).tolist():
        try:
            probabilities = _choices(model, state, answer_in(state))
        except Exception as error:  # The caller's function may fail in any way.
            faults[state] = error
            continue
        for choice, share in probabilities:
            weights[choice] += share if model.is_exact else to_float(share)
    return weights, faults.__getitem__


def _choices(model: Model, state: int, answer: Any) -> list[tuple[int, Fraction]]:
    if answer is None and len(model.choices(state)) == 1:
        answer = model.action(model.first_choice[state])
    if answer is None or (isinstance(answer, Mapping) and not answer):
        raise _silence(model, state)
    answer = answer if isinstance(answer, Mapping) else {answer: 1}
    valid = all(isinstance(p, Real) and isfinite(p) and not p < 0 for p in answer.values())
    if not valid or abs(sum(answer.values()) - 1) > 1e-9:
        raise MdpError(
            f"in state {model.states[state]}, the policy's probabilities must not be negative "
            f"and must sum to 1, but they are {listing([str(p) for p in answer.values()])}"
        )
    shares = {action: rational(share) for action, share in answer.items() if share}
    total = sum(shares.values())
    return [(model.choice(state, action), share / total) for action, share in shares.items()]
