"""A policy's gain, bias and advantages under the long-run average, each with its own bound.

For any vector h, the gain on a set of states that is never left is a mean of r + P h − h there.
"""

from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Doubles, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.transitions import offsets, owners, reduce_segments
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.absorbing import ByElimination, Matrix
from mdpdsl.solvers.numerics.bellman import advantages, expect_next
from mdpdsl.solvers.numerics.differences import differences
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.linear import linear_system
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.numerics.problem import STOP, Problem


def _closer(one: Bounded, other: Bounded) -> Bounded:
    return Bounded(*np.where(other.bounds < one.bounds, other, one))


def _corrected(numbers: Bounded, rest: Bounded) -> Bounded:
    """With the `rest` that their values lack, where that gives a closer bound."""
    return _closer(numbers, Bounded.exactly(numbers.values).plus(rest).known())


def _between(low: Doubles, high: Doubles) -> Bounded:
    return Bounded((low + high) / 2, (high - low) / 2 + EPSILON * (abs(low) + abs(high))).known()


class GainAndBias:
    """A policy's gain and bias: at once as estimates, and with bounds where those are asked for."""

    def __init__(
        self,
        problem: Problem,
        policy: Indices,
        before: "GainAndBias | None" = None,
        tight_bounds: bool = False,
    ) -> None:
        """`before` is the evaluation of the round before, whose linear solver is a good guess."""
        self.problem, self.policy, self.chain = problem, policy, problem.take(policy)
        self.rounds: int = before.rounds + 1 if before else 1
        like = before.run if before else None
        tight_bounds |= like is not None and like.tight_bounds
        rows, error = problem.chain(policy).listed, problem.probability_error
        self.run: LongRun = LongRun(rows, error, like, tight_bounds, problem.cut_mass)
        self.is_multichain = len(self.run.references) > 1
        centred = self.is_multichain or problem.is_exact
        self.rough_gain, self.rough_bias = self.run.gain_and_bias(self.chain.reward, centred)
        if not (problem.is_exact or np.all(abs(self.rough_bias) < 1e250)):
            # With a slight discount, the bias still points the way.
            nearly = linear_system(self.run.rows, 1 - 1e-12)
            self.rough_bias = nearly.solve(self.chain.reward - self.rough_gain)

    @cached_property
    def scale(self) -> Doubles:
        """The gain with every reward made positive."""
        paid = self.chain.reward[self.run.members]
        is_mixed = paid.min() < 0 < paid.max()
        return abs(self.run.mean(abs(self.chain.reward)).values if is_mixed else self.rough_gain)

    @cached_property
    def gain(self) -> Bounded:
        run, reward = self.run, self.chain.bounded_reward

        def span(numbers: Bounded) -> Bounded:
            start, numbers = offsets(run.sizes), numbers.at(run.members)
            low = reduce_segments(np.minimum, numbers.low, start)
            return _between(low, reduce_segments(np.maximum, numbers.high, start))

        earned = advantages(self.chain, self.rough_bias)
        has_ended = self.problem.origins(self.policy[run.references[:1]])[0] == STOP
        if self.problem.may_lack_edges and not (self.is_multichain or has_ended):
            # The chain may also get to the states that seem transient.
            gain = _between(earned.low.min(keepdims=True), earned.high.max())
        else:
            gain = _closer(span(reward), span(earned))
        if np.any(gain.bounds > (0 if run.is_entrywise else 1e-11) * self.scale[run.references]):
            gain = _closer(gain, run.mean(*reward).at(run.references).known())
            rest = run.mean(*earned.minus(run.eventually(gain.values)))
            gain = _corrected(gain, rest.at(run.references))
        if not gain.bounds.max() < np.inf:
            raise Uncertain(reason="the chain mixes too slowly")
        # However hard the way to them is to follow, every gain is a mean of the classes' gains.
        low = np.full(len(self.problem), gain.low.min())
        return _closer(_between(low, gain.high.max()), run.eventually(*gain))

    @cached_property
    def _excess(self) -> Bounded:
        return self.chain.bounded_reward.minus(self.gain)

    @cached_property
    def bias(self) -> Bounded:
        """Where it overflows, it is NaN with an infinite bound."""
        run = self.run
        relative = run.relative_values(*self._excess)
        is_known = abs(relative.values) + relative.bounds < 1e280
        if is_known.all() and np.any(relative.bounds > 1e-10 * abs(relative.values)):
            # One round of refinement, with a residual that rests on differences alone.
            residual = advantages(self.chain, relative.values).minus(self.gain)
            relative = _corrected(relative, run.relative_values(*residual))
        bias = relative.minus(run.mean(*relative.replaced(~is_known, 0)))
        if not is_known[run.members].all():
            is_known &= ~graphs.can_reach(run.rows, ~is_known & run.is_recurrent)
        return bias.replaced(~is_known, np.nan).known()

    @cached_property
    def advantages(self) -> Bounded:
        """For each choice, r − gain + P h − h, where h is the true bias."""
        problem, references = self.problem, self.run.references
        gain = self.gain.at(problem.state_of)
        found = _advantages(problem, self.bias).minus(gain)
        found.values[self.policy] = found.bounds[self.policy] = 0
        given = Bounded(*np.array(self._excess))
        # With one class, any constant may be added to h.
        at_references = self.bias.at(references) if self.is_multichain else (0, 0)
        given.values[references], given.bounds[references] = at_references
        paid = problem.bounded_reward.minus(gain)
        return self._sharpened(found, 1e-11, given, paid, np.arange(len(problem)))

    @cached_property
    def equalised(self) -> tuple[Bounded, Indices]:
        """The gain, if classes whose bounds overlap count as equal and share a reference state."""
        run, merged = self.run, np.arange(len(self.problem))
        gain = self.gain.at(run.references)
        order = np.argsort(gain.low)
        low, high = gain.low[order], np.maximum.accumulate(gain.high[order])
        start = np.flatnonzero(np.append(np.append(True, low[1:] > high[:-1]), True))
        level = owners(start)[np.argsort(order)]
        merged[run.references] = run.references[order[start[level]]]
        levels = _between(low[start[:-1]], high[start[1:] - 1])
        return run.eventually(*levels.at(level)), merged

    @cached_property
    def gain_changes(self) -> Bounded:
        """For each choice, P g − g, whatever the equalised gains are within their bounds."""
        problem, run, nothing = self.problem, self.run, Bounded.exactly(0 * self.problem.reward)
        gain, merged = self.equalised
        if np.all(merged[run.references] == merged[run.references[0]]):
            return nothing
        found = _advantages(problem.paying(nothing.values), gain)
        stays = graphs.staying(problem, run.component) & run.is_recurrent[problem.state_of]
        stays[self.policy] = True
        found.values[stays] = found.bounds[stays] = 0
        given = Bounded(*np.where(run.is_not_reference, 0, gain))
        return self._sharpened(found, 0, given, nothing, merged)

    def _sharpened(
        self, found: Bounded, share: float, given: Bounded, paid: Bounded, merged: Indices
    ) -> Bounded:
        """Work out the doubtful choices again from `differences`, where that can be done."""
        system = self.run.system
        is_unsure = self.problem.cut_mass or given.bounds.max() == np.inf
        if is_unsure or not isinstance(system, ByElimination):
            return found
        for is_first in (True, False):
            choices = np.flatnonzero(self.in_doubt(found, share))
            rows, states = self.problem.chain(choices).listed, self.problem.state_of[choices]
            if not len(choices) or system.matrix.tiny_entries or Matrix(rows, 0).tiny_entries:
                break
            if ordered := system if is_first else system.rarest_first:
                again = differences(ordered, given, rows, paid.at(choices), states, merged)
                found.values[choices], found.bounds[choices] = _closer(found.at(choices), again)
        return found

    def in_doubt(self, advantage: Bounded, share: float) -> Mask:
        """The choices that may be tied, with a bound above this share of the rewards at stake."""
        problem = self.problem
        sizes = abs(problem.reward) + (abs(self.chain.reward) + self.scale)[problem.state_of]
        return np.asarray(advantage.bounds > np.maximum(abs(advantage.values), share * sizes))


def _advantages(problem: Problem, h: Bounded) -> Bounded:
    earned, margin = advantages(problem, np.nan_to_num(h.values))
    errors = expect_next(problem, h.bounds) + h.bounds[problem.state_of]
    return Bounded(earned, margin + 2 * errors)
