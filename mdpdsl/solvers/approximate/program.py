"""The approximate linear program: V = Φw in the primal (de Farias and Van Roy, 2003).

It has few variables and many constraints, so those are added only as they are found to be broken.
"""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

import cvxpy as cp
import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Indices, Objects
from mdpdsl.model.features import FeatureMatrix
from mdpdsl.model.transitions import offsets
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.approximate import least_norm
from mdpdsl.solvers.methods.linear_program import HIGHS, primal
from mdpdsl.solvers.methods.lp_solver import SolverFailed, run
from mdpdsl.solvers.numerics import simplex
from mdpdsl.solvers.numerics.bellman import expect, q_values
from mdpdsl.solvers.numerics.problem import Problem

AT_ONCE, SLACK, BOX = 2000, 1e-9, 1e6
"""How many constraints are added in a round, and by what share one must be broken. Until there are
enough of them, the scaled weights are kept in a box."""


def optimal_weights(
    problem: Problem, features: FeatureMatrix, ends: Array, is_average: bool
) -> tuple[Array, int]:
    """The weights, and in how many directions they could move. V = Φw + `ends`, the values of the
    terminal states. Under `average`, V is the bias, and the gain follows the weights.
    """
    problem = replace(problem, reward=q_values(problem, ends) - ends[problem.state_of])
    columns = replace(features.columns, probability=features.columns.probability.astype(float))
    rounded = FeatureMatrix(columns, features.height)
    free = least_norm.dependence(rounded, np.ones(features.height, bool), is_average).basis
    weights, choices = _in_doubles(problem.in_doubles(), rounded, free, is_average)
    if not problem.is_exact:
        return weights, free.shape[1]
    return _shortest(features, _in_fractions(problem, features, is_average, choices), is_average)


def _shortest(features: FeatureMatrix, found: Objects, is_average: bool) -> tuple[Objects, int]:
    """The exact weights of least norm that give the same values."""
    each: Iterable[Array] = map(features.column, range(features.width))
    if is_average:
        each = (v - Fraction(v.sum()) / len(v) for v in each)
    gram = np.array([features.columns.expect(v) for v in each])
    weights, free = least_norm.in_fractions(gram, gram @ found[: features.width])
    return np.append(weights.values, found[features.width :]), free


def _excess(problem: Problem, features: FeatureMatrix, weights: Array) -> Array:
    """By how much each choice breaks its constraint."""
    values, gain = features.times(weights[: features.width]), weights[features.width :].sum()
    return np.asarray(q_values(problem, values) - values[problem.state_of] - gain)


def _objective(features: FeatureMatrix, is_average: bool) -> Array:
    totals = expect(features.columns, np.ones(features.height, features.columns.probability.dtype))
    return np.append(0 * totals, 1) if is_average else totals


def _infeasible(problem: Problem) -> MdpError:
    hint = "add a constant feature, such as 1"
    if problem.discount == 1:
        hint = "add a feature that falls with each step, such as the time or the distance left"
    return MdpError("no weights bound every value", hint=hint)


def _in_doubles(
    problem: Problem, features: FeatureMatrix, free: Doubles, is_average: bool
) -> tuple[Doubles, Indices]:
    """The weights, and the choices whose constraints were needed."""
    columns, width = features.columns.matrix(features.height), features.width
    largest = abs(columns).max(axis=1).toarray().ravel()
    unit = np.append(1 / np.where(largest > 0, largest, 1), [1] * is_average)
    size, matrix = problem.largest_reward or 1, columns.T.tocsr()
    objective, count = _objective(features, is_average) * unit, len(problem.reward)
    objective = objective / (abs(objective).max() or 1)
    choices = np.unique(np.linspace(0, count - 1, min(count, AT_ONCE)).astype(int))
    is_boxed = len(choices) < count
    while True:
        part, states = _part(problem, choices)
        scaled = cp.Variable(len(unit), bounds=[-BOX, BOX] if is_boxed else None)
        values = matrix[states].multiply(unit[:width]).tocsr() @ scaled[:width]
        given = (scaled[-1] * np.ones(len(states)), values) if is_average else (values, None)
        constraints = primal(part, given[0], part.reward / size, given[1])
        if free.size:
            # Of weights that give the same values, these have the least norm.
            across = np.linalg.qr((unit[:width] * free.T).T)[0].T
            constraints.append(across @ scaled[:width] == 0)
        program = cp.Problem(cp.Minimize(objective @ scaled), constraints)
        try:
            run(program, "HIGHS", {"HIGHS": HIGHS})
        except SolverFailed as failure:
            if is_boxed:
                is_boxed = False
                continue
            failed = MdpError("the linear program failed", hint="centre and scale the features")
            raise _infeasible(problem) if failure.status == cp.INFEASIBLE else failed from None
        weights = size * unit * scaled.value
        excess = _excess(problem, features, weights)
        excess[choices] = 0
        slack = SLACK * (size + abs(features.times(weights[:width])).max())
        broken = np.flatnonzero(excess > slack)
        if len(broken):
            # The worst of each stretch, as neighbours are mostly broken alike.
            stretches = np.array_split(broken, min(len(broken), AT_ONCE))
            choices = np.union1d(choices, [each[excess[each].argmax()] for each in stretches])
        elif is_boxed and abs(np.asarray(scaled.value)).max() > BOX / 2:
            is_boxed = False
        else:
            return weights, choices


def _part(problem: Problem, choices: Indices) -> tuple[Problem, Indices]:
    """Only these choices, among the states that they touch; and those states."""
    rows, own = problem.chain(choices).listed, problem.state_of[choices]
    states, numbers = np.unique(np.append(own, rows.indices), return_inverse=True)
    first = offsets(np.bincount(numbers[: len(own)], minlength=len(states)))
    rows = replace(rows, indices=numbers[len(own) :].astype(np.int32))
    return problem.take(choices, first).with_own_rows(rows), states


def _in_fractions(
    problem: Problem, features: FeatureMatrix, is_average: bool, choices: Indices
) -> Objects:
    """The simplex method on the dual, whose own duals are the weights."""
    objective = _objective(features, is_average)
    columns = list(map(features.column, range(features.width)))
    while True:
        rows, own = problem.chain(choices), problem.state_of[choices]
        drops = [v[own] - problem.discount * rows.expect(v) for v in columns]
        matrix = np.array([*drops, *[np.ones(len(own), object)] * is_average])
        vertex = simplex.maximise(problem.reward[choices], matrix, objective)
        if vertex.status != "optimal":
            raise _infeasible(problem)
        broken = np.flatnonzero(_excess(problem, features, vertex.duals) > 0)
        if not len(broken):
            return vertex.duals
        choices = np.union1d(choices, broken)
