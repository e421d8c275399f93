"""How each peer is called. `python -m benchmarks.peers NAME WORDS` is a peer's whole process.

`error` is always the absolute error allowed in a value.
"""

import os
import sys
import warnings

QUANTECON = ("mpi k=20", "pi", "mpi k=100", "mpi k=5", "vi")
MDPSOLVER = ("mpi standard", "mpi gs", "pi standard", "vi gs")
STORM = ("sound", "vi", "pi")
UNLIMITED = 10**8


def quantecon_values(arrays, discount, method, error):
    import numpy as np
    from quantecon.markov import DiscreteDP

    with warnings.catch_warnings(action="ignore"):
        problem = DiscreteDP(arrays.R, arrays.P, discount, *arrays[2:])
    if discount == 1:
        # It has no method for this, so it sweeps until little changes, with no guarantee.
        values = np.zeros(problem.num_states)
        problem.operator_iteration(problem.bellman_operator, values, UNLIMITED, error / 20)
        return values
    name, _, k = method.partition(" k=")
    # Its values are within half of epsilon.
    return problem.solve(name, epsilon=2 * error, max_iter=UNLIMITED, k=int(k or 0)).v


def mdpsolver_lists(arrays):
    """The nested lists that it takes. Making them is not on its clock."""
    from itertools import pairwise

    import numpy as np
    from scipy.sparse import csr_array

    def nested(items, start):
        return [items[first:last] for first, last in pairwise(start.tolist())]

    matrix = csr_array(arrays.P)
    first = np.searchsorted(arrays.state_of_row, np.arange(matrix.shape[1] + 1))
    return {
        "rewards": nested(arrays.R.tolist(), first),
        "tranMatProbs": nested(nested(matrix.data.tolist(), matrix.indptr), first),
        "tranMatColumns": nested(nested(matrix.indices.tolist(), matrix.indptr), first),
    }


def mdpsolver_model(lists, discount, method, error):
    import mdpsolver

    algorithm, update = method.split()
    model = mdpsolver.model()
    model.mdp(discount=discount, **lists)
    model.solve(algorithm=algorithm, update=update, tolerance=error)
    return model


def textbook_lp(arrays, discount, solver):
    """The least values that no action improves on."""
    import cvxpy
    import numpy as np
    from scipy.sparse import csr_array

    rows, states = arrays.P.shape
    own = csr_array((np.ones(rows), arrays.state_of_row, np.arange(rows + 1)), (rows, states))
    values = cvxpy.Variable(states)
    bellman = (own - discount * csr_array(arrays.P)) @ values >= arrays.R
    cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(values)), [bellman]).solve(solver=solver)
    return values.value


def numpy_then_quantecon(family, states, discount, method, error):
    from . import families

    arrays = getattr(families, family)(int(states))
    print(quantecon_values(arrays, float(discount), method, float(error))[0])


def storm(path, size, discount, method, share):
    """The least expected cost from the start, to a relative precision, or exactly."""
    import stormpy
    from stormpy import environments

    program = stormpy.parse_prism_program(path)
    goal = 'F "goal"' if discount == "1" else f"Cdiscount={discount}"
    question = stormpy.parse_property(f"Rmin=? [ {goal} ]", program)
    program, (question,) = stormpy.instantiate_constants(program, f"n={size}", question)
    is_exact = method.startswith("exact")
    settings = environments.Environment()
    solver = settings.solver()
    solver.force_exact, solver.force_soundness = is_exact, method == "sound"
    if kind := {"pi": "POLICY_ITERATION", "exact pi": "POLICY_ITERATION"}.get(method):
        solver.min_max().method = getattr(environments.MinMaxMethod, kind)
    # Its unsound methods stop on a small change, which needs a margin to mean a small error.
    precision = float(share) / (1 if method == "sound" else 1000)
    solver.min_max().precision = stormpy.Rational(precision)
    model = stormpy.build_model[stormpy.Rational if is_exact else float](program, question)
    result = stormpy.model_checking(model, question, environment=settings)
    print(result.get_value(model.initial_states[0]))


def storm_sound(path, constants, operator, share):
    """The number of states, and the start's answer to a question about reaching the goal."""
    import stormpy
    from stormpy import environments

    program = stormpy.parse_prism_program(path)
    question = stormpy.parse_property(f'{operator}=? [ F "goal" ]', program)
    program, (question,) = stormpy.instantiate_constants(program, constants, question)
    settings = environments.Environment()
    solver = settings.solver()
    solver.force_soundness = True
    solver.min_max().precision = solver.native().precision = stormpy.Rational(float(share))
    model = stormpy.build_model[float](program, question)
    result = stormpy.model_checking(model, question, environment=settings)
    print(model.nr_states, result.get_value(model.initial_states[0]))


def storm_long_run(path, method, share):
    """The number of states of a continuous-time chain, and its long-run reward."""
    import stormpy
    from stormpy import environments

    program = stormpy.parse_prism_program(path, prism_compatibility=True)
    question = stormpy.parse_property("R=? [ LRA ]", program)
    settings = environments.Environment()
    settings.solver().force_soundness = method == "sound"
    settings.solver().native().precision = stormpy.Rational(float(share))
    model = stormpy.build_model[float](program, question)
    result = stormpy.model_checking(model, question, environment=settings)
    print(model.nr_states, result.get_value(model.initial_states[0]))


def growth_script(count, method, error):
    """The start value of models/growth.mdp. Each row of P is that of its action."""
    import numpy as np
    from scipy.sparse import csr_array

    from .families import Arrays

    count = int(count)
    levels, (state, action) = np.linspace(0.001, 2, count), np.tril_indices(count)
    low, share = np.divmod(np.interp(levels**0.65, levels, np.arange(count)), 1)
    entries = np.c_[1 - share, share].ravel(), np.c_[low, low + 1].astype(int).ravel()
    rows = csr_array((*entries, np.arange(0, 2 * count + 1, 2)), (count, count))
    arrays = Arrays(rows[action], np.log(levels[state] - levels[action] + 0.001), state, action)
    print(quantecon_values(arrays, 0.95, method, float(error))[-1])


def cohort_loop(points, method, error):
    """The start values of models/cohort.mdp, by backward induction, which has no error to set."""
    import numpy as np

    rate, values = 0.0005 * np.exp(0.07 * np.arange(75)), []
    well_lives = 0.97 * np.exp(-rate)
    # Discounted, and between well and sick only, since the dead earn nothing.
    moves = np.zeros((75, 2, 2))
    for onset, hazard, quality in points:
        moves[:, 0, 0], moves[:, 0, 1] = well_lives * (1 - onset), well_lives * onset
        moves[:, 1, 1] = 0.97 * np.exp(-hazard * rate)
        reward, value = np.array([1, quality]), np.zeros(2)
        for step in moves[::-1]:
            value = reward + step.dot(value)
        values.append(value[0])
    return values


def shop_loop(points, method, error):
    """The start values of models/shop.mdp. An action is the stock after ordering."""
    import numpy as np
    from quantecon.markov import DiscreteDP

    level, values = np.arange(21), []
    factorial = np.maximum(level, 1).cumprod(dtype=float)
    fall = level[:, None] - level
    is_possible, ordered = fall >= 0, -fall
    ordering = np.where(ordered < 0, np.inf, 2 * ordered + 4 * (ordered > 0))
    name, _, k = method.partition(" k=")
    for holding, mean in points:
        moves = (np.exp(-mean) * mean**level / factorial)[fall] * is_possible
        moves[:, 0] = 1 - moves[:, 1:].sum(1)
        reward = 8 * level - (8 + holding) * (moves @ level) - ordering
        problem = DiscreteDP(reward, np.tile(moves, (21, 1, 1)), 0.95)
        values.append(
            problem.solve(name, epsilon=2 * error, max_iter=UNLIMITED, k=int(k or 0)).v[0]
        )
    return values


LOOPS = {"cohort": cohort_loop, "shop": shop_loop}


def evenly_spaced(low, high, count):
    low, high, count = float(low), float(high), int(count)
    return [low + (high - low) * index / (count - 1) for index in range(count)]


def grid_script(model, method, error, *spans):
    """CSV of a loop's start values over a grid. Each span is `name,low,high,count`."""
    from itertools import product

    axes = {name: evenly_spaced(*rest) for name, *rest in (span.split(",") for span in spans)}
    points = list(product(*axes.values()))
    print(*axes, "start_value", sep=",")
    for point, value in zip(points, LOOPS[model](points, method, float(error)), strict=True):
        print(*point, value, sep=",")


def toolbox_two_state():
    import mdptoolbox.mdp
    import numpy as np

    solver = mdptoolbox.mdp.PolicyIteration(
        np.array([[[0.0, 1], [1, 0]]]), np.array([[2], [4]]), 0.5
    )
    solver.run()
    print(solver.V[0])


def toolbox_learning(states, steps):
    """The seconds that its Q-learning takes on models/machine.mdp."""
    import time

    import mdptoolbox.mdp
    import numpy as np

    wear = np.arange(int(states))
    transitions = np.zeros((2, len(wear), len(wear)))
    for shock, share in ((0, 0.3), (1, 0.5), (7, 0.2)):
        transitions[0, wear, np.minimum(wear + shock, wear[-1])] += share
    transitions[1, :, 0] = 1
    rewards = np.stack([1 - wear % 20 / 10, np.full(len(wear), -5)], 1)
    learner = mdptoolbox.mdp.QLearning(transitions, rewards, 0.9, n_iter=int(steps))
    began = time.perf_counter()
    learner.run()
    print(time.perf_counter() - began)


def mdpax(life, lead, error):
    """The cost of perishable inventory from empty, by value iteration on the CPU."""
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1")
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=int(life), lead_time=int(lead))
    solver = ValueIteration(problem, gamma=0.99, epsilon=float(error), verbose=0)
    values = solver.solve().values
    # It stops on the span of the change, and leaves out the shift that goes with that rule.
    change = solver.solve(max_iterations=1).values - values
    print(-float(values[0] + (change.max() + change.min()) / 2 / (1 - 0.99)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
