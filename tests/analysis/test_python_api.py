"""What every result offers in Python, and that a trace shows what `solve` does."""

import doctest
import pickle
from importlib import import_module

import numpy as np
import pytest

import mdpdsl
from mdpdsl.solvers.methods.auto import METHODS
from mdpdsl.solvers.numerics.goal import Goal
from mdpdsl.solvers.reporting import main_problem, signed

DOCUMENTED = """solvers.api solvers.results solvers.program analysis.chain analysis.check
analysis.trace symbolic.formulas symbolic.closed_form symbolic.explanation symbolic.backups
symbolic.program_explanation"""

LADDER = """discount 0.5
var x in 0..2
action climb:
    x' = min(x + 1, 2)
    reward x'
"""

STAIRS = """discount 0.9
terminal top value 10
a --stay--> a reward 0.1
a --climb--> b prob 0.5 | a prob 0.5
b --stay--> b reward 0.2
b --climb--> top prob 0.5 | a prob 0.5
"""


@pytest.mark.parametrize("name", DOCUMENTED.split())
def test_the_examples_in_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"mdpdsl.{name}"))
    assert attempted and not failed


@pytest.mark.parametrize("method", ["vi", "pi"])
@pytest.mark.parametrize("model", [mdpdsl.parse(STAIRS), mdpdsl.example("recycling_robot")])
def test_a_trace_has_the_steps_that_solve_takes(model, method):
    solution, problem = mdpdsl.solve(model, method), main_problem(model)
    taken = list(METHODS[method](problem, problem.first[:-1], Goal(1e-9)))[: solution.iterations]
    shown = mdpdsl.trace(model, method, steps=solution.iterations)
    assert solution.iterations > 1
    if method == "vi":
        sweeps = [signed(model, each.step.values) for each in taken]
        assert np.array(sweeps) == pytest.approx(shown.values[1:], rel=1e-12)
    else:
        assert len(shown.rounds) == solution.iterations
        for each, after in zip(taken, shown.rounds[1:], strict=False):
            assert set(np.flatnonzero(after.taken)) <= set(problem.origins(each.step.policy))


def test_backward_induction_counts_its_steps():
    solution = mdpdsl.solve(mdpdsl.parse(STAIRS, horizon=3))
    assert [solution.iterations] + [step.iterations for step in solution.steps] == [3, 3, 2, 1]


@pytest.mark.parametrize("criterion", [{}, {"horizon": 3}, {"average": True}])
@pytest.mark.parametrize(
    "work",
    [
        mdpdsl.solve,
        mdpdsl.check,
        mdpdsl.trace,
        mdpdsl.formula,
        mdpdsl.explain,
        lambda model: mdpdsl.solve(model, "lp"),
        lambda model: mdpdsl.solve(model, exact=True),
        lambda model: mdpdsl.evaluate(model, "uniform"),
        lambda model: mdpdsl.chain(model, "uniform"),
        lambda model: mdpdsl.explain(model, state="high"),
        lambda model: mdpdsl.explain(model, method="lp"),
    ],
)
def test_results_pickle(work, criterion):
    result = work(mdpdsl.example("recycling_robot", **criterion))
    assert pickle.loads(pickle.dumps(result)).render() == result.render()


@pytest.mark.parametrize("form", ["dual", "primal"])
def test_a_program_pickles(form):
    program = mdpdsl.linear_program(mdpdsl.example("two_state"), form)
    assert pickle.loads(pickle.dumps(program)).solve() == pytest.approx(program.solve())


def test_a_state_can_be_given_by_its_variables():
    model, name = mdpdsl.parse(LADDER), "x=1"
    solution, formula = mdpdsl.solve(model), mdpdsl.formula(model)
    lookups = [solution.value, solution.bound, solution.actions, solution.q, solution.advantage]
    lookups += [formula.value, mdpdsl.trace(model).value, mdpdsl.explain(model).value]
    for lookup in lookups:
        assert lookup(x=1) == lookup(name)
    assert [solution.value(x=x) for x in range(3)] == pytest.approx([3, 4, 4])
    assert formula.q(action="climb", x=1) == formula.q(name, "climb")
    dual, primal = mdpdsl.linear_program(model), mdpdsl.linear_program(model, "primal")
    dual.solve(), primal.solve()
    assert dual.occupancy_of(x=1).value == dual.occupancy_of(name).value
    assert primal.value_of(x=1).value == pytest.approx(solution.value(name))
