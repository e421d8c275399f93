"""Other solvers, with their default settings, find our optimum in `.lp` and `.mps` files."""

import re
import shutil
import subprocess

import highspy
import pytest

import mdpdsl
from mdpdsl import MdpError


def highs(path):
    solver = highspy.Highs()
    solver.silent()
    # It warns when it drops a coefficient.
    assert solver.readModel(str(path)) == highspy.HighsStatus.kOk
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


def output_of(*words):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def cbc(path):
    output = output_of("cbc", path, "solve")
    assert "###" not in output
    return float(re.search(r"Optimal objective (\S+)", output)[1])


def glpk(path):
    form, report = "--lp" if path.suffix == ".lp" else "--freemps", path.with_suffix(".txt")
    output_of("glpsol", form, path, "--output", report)
    return float(re.search(r"OPTIMAL\nObjective: +obj = (\S+)", report.read_text())[1])


CHOICE = "start s\ns --fast--> s reward 3 measure wear = 2\ns --slow--> s reward 1\n"
CRASH = "start s\ns --> s prob 1 - 1e-10 cost 1 | c prob 1e-10 cost 1\nc --> s cost 1e12\n"
STICKY = """
start a
a --> a prob 1 - 1e-12 | b prob 1e-12
b --> b prob 1 - 3e-12 reward 4 | a prob 3e-12 reward 4
"""
BY_HAND = {
    "rewards": ("discount 0.9\n" + CHOICE, 30),
    "costs": ("discount 0.9\n" + CHOICE.replace("reward", "cost"), 10),
    "horizon": ("horizon 4\n" + CHOICE, 12),
    "average": ("average\n" + CHOICE, 3),
    "at most": ("discount 0.9\nconstraint wear <= 5\n" + CHOICE, 10 + 5),
    "at least": ("horizon 4\nconstraint wear >= 5\n" + CHOICE.replace("reward", "cost"), 4 + 5),
    "average at most": ("average\nconstraint wear <= 1/2\n" + CHOICE, 1.5),
    "terminal": (
        "discount 1\nterminal t value 5\ns --> s prob 1/2 reward 1 | t prob 1/2 reward 1",
        2 + 5,
    ),
    "time": ("horizon 3\nvar x in 0..0\naction a:\n    reward 1\naction b:\n    reward time", 4),
    "empty objective": ("discount 0.9\ns --> s", 0),
    "empty row": ("average\ns --> s reward 2", 2),
    "empty constraint": ("horizon 1\ns --> s cost 2 measure m = 0\nconstraint m <= 1", 2),
    "long names": (f"horizon 2\n{'s' * 200} --{'a' * 200}--> {'s' * 200} reward 1", 2),
    "crash": ("discount 0.9\n" + CRASH, 10 + 9 * 100),
    "crash in a horizon": ("horizon 5\n" + CRASH, 5 + 4 * 100),
    "crash on average": ("average\n" + CRASH, 1 + 100),
    "fatal": (
        "discount 0.9\nterminal t value -1e12\ns --> s prob 1 - 1e-10 | t prob 1e-10",
        -9 * 100,
    ),
    "sticky": ("average\n" + STICKY, 4 / 4),
    "slow": ("discount 1\nterminal t\ns --> t prob 1e-13 cost 1 | s prob 1 - 1e-13 cost 1", 1e13),
    "patient": ("discount 1 - 1e-13\ns --> s reward 2", 2e13),
    "tiny measure": (
        "discount 0.9\nconstraint wear <= 5e-12\n" + CHOICE.replace("= 2", "= 2e-12"),
        10 + 5,
    ),
}


def assert_optimum(model, optimum, solver, folder):
    for ending, sign in (("lp", 1), ("mps", -model.sign)):
        mdpdsl.convert(model, path := folder / f"program.{ending}")
        assert solver(path) == pytest.approx(sign * optimum, rel=1e-6)


@pytest.mark.parametrize("solver", [highs, cbc, glpk])
@pytest.mark.parametrize("case", BY_HAND)
def test_an_optimum_found_by_hand(case, solver, tmp_path):
    text, optimum = BY_HAND[case]
    assert_optimum(mdpdsl.parse(text), optimum, solver, tmp_path)


@pytest.mark.parametrize("solver", [highs, cbc, glpk])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("recycling_robot", {}),
        ("four_by_three", {}),
        ("maintenance", {}),
        ("inventory", {"params": {"capacity": 30}}),
        ("inventory", {"params": {"capacity": 30}, "average": True}),
        ("inventory", {"params": {"capacity": 30}, "horizon": 3}),
    ],
)
def test_a_bundled_model(name, settings, solver, tmp_path):
    model = mdpdsl.example(name, **settings)
    assert_optimum(model, mdpdsl.solve(model).start_value, solver, tmp_path)


def test_a_true_program_is_not_refused_for_the_tolerance_of_highs(tmp_path):
    model = mdpdsl.parse("""
discount 1
var z in 0..40
start z = 1
terminal when z == 0
terminal when z == 40 value 100
action wait:
    k ~ poisson(1.1 * z)
    z' = min(k, 40)
    cost z
action treat:
    k ~ negative_binomial(0.5 * z, 0.45)
    z' = min(k, 40)
    cost z + 3
""")
    assert_optimum(model, mdpdsl.solve(model).start_value, glpk, tmp_path)


def test_the_file_and_the_notes_say_what_was_changed(tmp_path):
    path = tmp_path / "program.mps"
    (note,) = mdpdsl.convert(mdpdsl.parse("discount 0.9\n" + CHOICE), path)
    assert "negated" in note and path.read_text().startswith(f"* {note}\n")
    (note,) = mdpdsl.convert(mdpdsl.parse("discount 0.9\n" + CRASH), path)
    # 0.9e-10 for each of 10 steps is near to 2^-30.
    assert "scaled" in note and "* x1_c_step is in units of 2^-30\n" in path.read_text()
    (note,) = mdpdsl.convert(mdpdsl.parse("discount 0.9\n" + CRASH.replace("1e12", "2")), path)
    assert "left out" in note


def test_a_name_has_the_time_the_state_and_the_action(tmp_path):
    mdpdsl.convert(mdpdsl.parse(BY_HAND["time"][0]), path := tmp_path / "program.lp")
    assert "+2 x5_time_2_x_0_b" in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "discount 0.9\ns --> s reward 1e-12",
        *(
            f"{criterion}\ns --leap--> c\n" + CRASH.replace("s --> s", "s --walk--> s")
            for criterion in ("discount 0.9", "horizon 5", "average")
        ),
    ],
)
def test_what_no_solver_would_read_rightly_is_refused(text, tmp_path):
    with pytest.raises(MdpError, match="the optimum rests on coefficients under 1e-09"):
        mdpdsl.convert(mdpdsl.parse(text), tmp_path / "program.lp")
    assert not list(tmp_path.iterdir())
