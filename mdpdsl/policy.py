"""What to do in each state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array, Number, rational, to_float
from mdpdsl.errors import MdpError, did_you_mean, listing
from mdpdsl.model import Model, zeros
from mdpdsl.rows import Rows

PolicyLike = Any
"""A policy's name, a `Policy`, a result, a dict by state, or a function of the state."""


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Mapping[str, dict[str, Number]]):
    """Takes the model's `choices`, in rising order, with probabilities `shares`.

    As a mapping, it gives each state that is not terminal a dict from action to probability.
    Under a horizon this is the first decision, and `schedule()` gives the policy of every step.
    """

    model: Model
    choices: Array
    shares: Array
    schedule: Callable[[], Sequence[Policy]] | None = None

    @staticmethod
    def from_weights(model: Model, weights: Array) -> Policy:
        choices = np.flatnonzero(weights != 0)
        return Policy(model, choices, weights[choices])

    @staticmethod
    def deterministic(model: Model, choices: Array) -> Policy:
        return Policy(model, choices, zeros(len(choices), model.settings.arithmetic) + 1)

    @property
    def weights(self) -> Array:
        """The probability of every choice of the model."""
        weights = zeros(len(self.model.action_of), self.model.settings.arithmetic)
        weights[self.choices] = self.shares
        return weights

    @cached_property
    def rows(self) -> Rows:
        """A row for each state, whose targets are choices."""
        start = np.searchsorted(self.choices, self.model.first_choice).astype(np.int32)
        return Rows(start, self.choices, self.shares)

    @property
    def is_deterministic(self) -> bool:
        return len(self.choices) == len(self)

    def transitions(self) -> Rows:
        """The Markov chain that the policy makes. A terminal state's row is empty."""
        rows, taken = self.model.transitions, self.model.row_of[self.choices]
        if not self.is_deterministic:
            return Rows(self.rows.start, taken, self.shares).then(rows)
        chosen = rows.take(taken)
        return Rows(chosen.start[self.rows.start], chosen.target, chosen.probability)

    def at(self, state: int) -> dict[str, Number]:
        return {self.model.action(choice): share for choice, share in self.rows[state]}

    def __getitem__(self, state: str) -> dict[str, Number]:
        try:
            return self.at(self.model.states.index(state))
        except MdpError:
            raise KeyError(state) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.model.states.labels(np.flatnonzero(~self.model.is_terminal)))

    def __len__(self) -> int:
        return len(self.model.states) - int(np.count_nonzero(self.model.is_terminal))

    def __repr__(self) -> str:
        states = np.flatnonzero(~self.model.is_terminal)
        shown = [f"{self.model.states[s]}: {' | '.join(self.at(s))}" for s in states[:8].tolist()]
        return f"<Policy {', '.join(shown)}{', ...' * (len(states) > 8)}>"


def uniform_policy(model: Model) -> Policy:
    counts = np.diff(model.first_choice)[model.state_of]
    shares = Fraction(1) / counts.astype(object) if model.is_exact else 1 / counts
    return Policy(model, np.arange(len(counts)), shares)


def given_policy(model: Model, policy: PolicyLike) -> Policy:
    """Any policy but `optimal`, which takes a solver, in the model's own arithmetic."""
    policy = getattr(policy, "policy", policy)
    if policy is None and len(model.action_of) > np.count_nonzero(~model.is_terminal):
        hint = f"name one with --policy: {listing([*model.policies, 'uniform', 'optimal'])}"
        raise model.error("this model has choices to make, so it needs a policy", hint=hint)
    if policy is None or (isinstance(policy, str) and policy == "uniform"):
        return uniform_policy(model)
    if isinstance(policy, str):
        if policy not in model.policies:
            known = [*model.policies, "uniform", "optimal"]
            hint = did_you_mean(policy, known, f"the policies are {listing(known)}")
            raise model.error(f"there is no policy {policy}", hint=hint)
        return Policy.from_weights(model, model.policies[policy]())
    if isinstance(policy, Policy):
        return _carried_over(model, policy)
    if isinstance(policy, Mapping):
        return _from_answers(model, {model.states.index(s): said for s, said in policy.items()})
    if callable(policy):
        live = np.flatnonzero(~model.is_terminal).tolist()
        return _from_answers(model, {state: policy(model.states.at(state)) for state in live})
    raise MdpError("a policy is a name, a result's policy, a dict, or a function of the state")


def _carried_over(model: Model, policy: Policy) -> Policy:
    """A policy of this model, or of one like it, such as the same under other parameters."""
    if policy.model is model:
        return policy
    first = _from_answers(model, {model.states.index(state): policy[state] for state in policy})
    if steps := policy.schedule:
        return Policy(
            model, first.choices, first.shares, lambda: [_carried_over(model, p) for p in steps()]
        )
    return first


def _from_answers(model: Model, answers: Mapping[int, Any]) -> Policy:
    """Each answer is an action, or a dict from action to probability."""
    weights = zeros(len(model.action_of), model.settings.arithmetic)
    for state in np.flatnonzero(~model.is_terminal).tolist():
        answer = answers.get(state)
        if answer is None and len(model.choices(state)) > 1:
            raise MdpError(f"the policy does not say what to do in state {model.states[state]}")
        if answer is None:
            answer = model.action(model.first_choice[state])
        shares = _shares(answer if isinstance(answer, Mapping) else {answer: 1}, model, state)
        for action, share in shares.items():
            weights[model.choice(state, action)] += share if model.is_exact else to_float(share)
    return Policy.from_weights(model, weights)


def _shares(answer: Mapping[Any, Any], model: Model, state: int) -> dict[Any, Fraction]:
    valid = all(isinstance(p, Real) and isfinite(p) and not p < 0 for p in answer.values())
    if not valid or abs(sum(answer.values()) - 1) > 1e-9:
        raise MdpError(
            f"in state {model.states[state]}, the policy's probabilities must not be negative "
            f"and must sum to 1, but they are {listing([str(p) for p in answer.values()])}"
        )
    shares = {action: rational(share) for action, share in answer.items() if share}
    total = sum(shares.values())
    return {action: share / total for action, share in shares.items()}
