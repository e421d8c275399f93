"""The linear program: as a method, as an object, and written out."""

import json
import pickle
import shutil
import subprocess
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

from mdpdsl import MdpError, draw, evaluate, example, explain, parse, simulate, solve
from mdpdsl.solvers.methods import auto as methods
from mdpdsl.solvers.methods import policy_iteration, value_iteration
from mdpdsl.solvers.program import linear_program
from mdpdsl.solvers.reporting import main_problem

from .oracle import toy

WEAR = "start s\ns --fast--> s reward 3 measure wear = 2\ns --slow--> s reward 1\n"
# The best first step is never the one that pays most at once.
PATIENT = "\n".join(
    ["start s0", "terminal end", "s6 --collect--> end reward 100"]
    + [
        f"s{k} --quit--> end reward 1\ns{k} --go--> s{k + 1} prob 0.9 | s0 prob 0.1"
        for k in range(6)
    ]
)
ENDLESS = PATIENT.replace("terminal end", "end --again--> s0")
CRITERIA = {
    "discounted": f"discount 0.95\n{PATIENT}",
    "total": f"discount 1\n{PATIENT}",
    "horizon": f"horizon 9\n{PATIENT}",
    "average": f"average\n{ENDLESS}",
}
CONSTRAINED = (
    f"discount 0.95\n{PATIENT}".replace("| s0", "measure n = 1 | s0") + "\nconstraint n <= 2"
)


def scramble_cvxpy(monkeypatch):
    real, draw = cp.Problem.solve, np.random.default_rng(0)

    def scrambled(program, **options):
        real(program, **options)
        for variable in program.variables():
            variable.value = draw.random(variable.shape)

    monkeypatch.setattr(cp.Problem, "solve", scrambled)


@pytest.mark.parametrize("text", [*CRITERIA.values(), CONSTRAINED], ids=[*CRITERIA, "constrained"])
def test_the_program_finds_the_optimum_and_a_repair_is_named(text, monkeypatch):
    model = parse(text)
    sound = solve(model, "lp")
    assert sound.method == "lp"
    assert sound.start_value == pytest.approx(solve(model).start_value)
    scramble_cvxpy(monkeypatch)
    repaired = solve(model, "lp")
    assert repaired.method == ("lp+column generation" if model.constraints else "lp+pi")
    assert repaired.start_value == pytest.approx(sound.start_value)


@pytest.mark.parametrize("name", ["inventory", "job_search", "recycling_robot", "four_by_three"])
def test_bundled_models_need_no_repair(name):
    assert solve(example(name), "lp").method == "lp"


def test_nothing_is_solved_before_the_program(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("dynamic programming ran first")

    def fail(*_, **__):
        raise cp.SolverError

    for module in (policy_iteration, value_iteration):
        monkeypatch.setattr(module, "backup", refuse)
    monkeypatch.setattr(cp.Problem, "solve", fail)
    for text in CRITERIA.values():
        with pytest.raises(MdpError, match=r"solver HIGHS failed .* status solver_error"):
            solve(parse(text), "lp")


@pytest.mark.parametrize("criterion", ["discounted", "total"])
def test_value_iteration_alone_finds_the_values(criterion):
    problem = main_problem(parse(CRITERIA[criterion]))
    *_, last = value_iteration.value_iteration(problem, problem.first[:-1], methods.Goal(1e-12))
    model = parse(CRITERIA[criterion])
    assert last.values == pytest.approx(solve(model, "lp").values)
    assert solve(model, "vi").method == "vi"


@pytest.mark.parametrize("criterion", ["discounted", "total"])
def test_policy_iteration_alone_finds_the_values(criterion):
    problem = main_problem(parse(CRITERIA[criterion]))
    rounds = list(methods.METHODS["pi"](problem, problem.first[:-1], methods.Goal(1e-12)))
    assert len(rounds) > 1
    assert rounds[-1].solved == pytest.approx(solve(parse(CRITERIA[criterion]), "lp").values)


def test_relative_value_iteration_needs_no_repair():
    assert solve(parse(CRITERIA["average"]), "vi").method == "vi"


def test_the_result_names_the_solver_and_the_size(run):
    """Two shared rows add two variables, and two equations, to the 4 choices and 2 states."""
    text = (
        "discount 0.9\nvar x in 0..1\naction a(k in 1..2):\n  x' ~ bernoulli(k / 3)\n  reward k * x"
    )
    done = run("solve", "-", "--solver", "clarabel", "--format", "json", input=text)
    program = json.loads(done.stdout)["program"]
    assert program.pop("iterations") > 0
    assert program == {"solver": "CLARABEL", "status": "optimal", "variables": 6, "constraints": 4}
    table = run("solve", "-", "--method", "lp", input=text).stdout
    assert "HIGHS solved a linear program of 6 variables and 4 constraints" in table


@pytest.mark.parametrize("name", ["recycling_robot", "maintenance"])
def test_a_missing_solver_is_named(name, monkeypatch):
    def missing(*_, **__):
        raise cp.SolverError

    with pytest.raises(MdpError, match="solver GUROBBI is not installed"):
        solve(example(name), solver="gurobbi")
    monkeypatch.setattr(cp, "installed_solvers", lambda: ["CLARABEL"])
    monkeypatch.setattr(cp.Problem, "solve", missing)
    with pytest.raises(MdpError, match="solver HIGHS is not installed"):
        solve(example(name), "lp")


def test_a_fault_of_the_model_is_not_blamed_on_the_solver():
    with pytest.raises(MdpError, match="no policy meets"):
        solve(parse(f"{WEAR}discount 0.9\nconstraint wear >= 21"), "lp")
    with pytest.raises(MdpError, match="grow without bound"):
        solve(
            parse("discount 1\nterminal t\na --> b reward 2\nb --x--> a reward -1\nb --y--> t"),
            "lp",
        )


@pytest.mark.parametrize("form", ["dual", "primal"])
@pytest.mark.parametrize("criterion", ["discount 0.9", "horizon 3", "average"])
@pytest.mark.parametrize("seed", range(6))
def test_both_forms_agree_with_enumeration(seed, criterion, form):
    case = toy(seed)
    truth = {
        "discount 0.9": lambda: case.best(lambda policy: case.values(policy, Fraction(9, 10))),
        "horizon 3": lambda: case.after(3, 1),
        "average": lambda: case.best(case.gains),
    }[criterion]()
    model = parse(case.text(criterion))
    program, mean = linear_program(model, form), model.start @ np.array(truth, float)
    assert program.solve(solver="HIGHS") == pytest.approx(mean, abs=1e-7)
    assert evaluate(model, program.policy()).start_value == pytest.approx(mean, abs=1e-7)
    if form == "primal":
        assert program.value_of("s0").value == pytest.approx(float(truth[0]), abs=1e-7)
        return
    worked = explain(model, method="lp")
    assert worked.primal_objective == worked.dual_objective == pytest.approx(mean)
    assert min(worked.slacks) >= 0 == worked.slacks @ worked.occupancy


@pytest.mark.parametrize("form", ["dual", "primal"])
def test_constraints_and_free_loops_are_in_both_forms(form):
    assert linear_program(parse(f"{WEAR}discount 0.9\nconstraint wear <= 5"), form).solve() == (
        pytest.approx(15)
    )
    model = parse("discount 1\nstart s\nterminal t\ns --wait--> s\ns --go--> t cost 1")
    program = linear_program(model, form)
    assert program.solve() == pytest.approx(0, abs=1e-7)
    assert program.policy()["s"] == {"wait": 1}


def test_a_user_extends_the_program():
    model = parse(f"{WEAR}discount 0.9")
    program = pickle.loads(pickle.dumps(linear_program(model)))
    with pytest.raises(MdpError, match="no solution yet"):
        program.policy()
    cap = [program.occupancy_of("s", "fast") <= 2]
    cp.Problem(program.problem.objective, program.constraints + cap).solve()
    assert program.measures["wear"].value == pytest.approx(4)
    assert evaluate(model, program.policy()).start_value == pytest.approx(14)
    assert simulate(model, program.policy(), episodes=2)
    assert draw(model, policy=program.policy())
    with pytest.raises(MdpError, match="status infeasible"):
        program.solve(constraints=[program.measures["wear"] >= 21])
    with pytest.raises(MdpError, match="did you mean fast"):
        program.occupancy_of(action="fsat")


def test_an_entropy_bonus_agrees_with_the_temperature():
    model = example("recycling_robot")
    program, soft = linear_program(model), solve(model, temperature=0.5)
    entropy = -cp.sum(cp.rel_entr(program.occupancy, program.visits[model.state_of]))
    assert program.solve(cp.Maximize(program.total + 0.5 * entropy)) == pytest.approx(
        soft.start_value
    )
    assert program.policy().weights == pytest.approx(soft.policy.weights, abs=1e-4)


def test_the_program_written_out():
    worked = explain(parse(f"{WEAR}discount 0.9\nconstraint wear <= 5"), method="lp")
    text = pickle.loads(pickle.dumps(worked)).render()
    for line in (
        "z = V(s) + 5λ",
        "V(s) ≥ 3 − 2λ + 0.9 V(s)",
        "x(s, fast) + x(s, slow) = 1 + 0.9(x(s, fast) + x(s, slow))",
        "2 x(s, fast) ≤ 5",
        "V(s) = 10",
        "wear <= 5 is tight",
    ):
        assert line in text
    assert json.loads(worked.render("json"))["states"][0]["occupancy"]["fast"] == "5/2"
    assert worked.render("csv").splitlines()[1] == "s,fast,0,yes,5/2"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(tmp_path):
    worked = explain(example("maintenance"), method="lp")
    (tmp_path / "lp.tex").write_text(worked.render("latex", standalone=True), "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "lp.tex"], cwd=tmp_path, check=True, input=b"")
