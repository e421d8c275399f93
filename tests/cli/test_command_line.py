import csv
import io
import json
import os
import shutil
import subprocess
import sys

import pytest

from mdpdsl.cli import COMMANDS
from mdpdsl.report.figures import bound_figure, figure
from mdpdsl.runtime import resources

MODELS = resources.example_paths()
AWKWARD = """
discount 0.5
"=1+1" --"<b>a_1</b>"--> "50% & $x^2$ | \\x {γ} é 漢"  reward -1
"50% & $x^2$ | \\x {γ} é 漢" --"[red]\x1b[0m"--> "=1+1"
"""


def process(*words, code=None, **options):
    start = ["-c", code] if code else ["-m", "mdpdsl"]
    command = [sys.executable, *start, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def test_a_small_model_needs_no_heavy_library():
    code = "import sys\nfrom mdpdsl.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    output = process("solve", MODELS["two_state"], code=code).stdout.split()
    assert {"5.33333", "6.66667", "numpy"} <= set(output)
    assert not {"scipy", "sympy", "cvxpy", "numba", "rich", "matplotlib"} & set(output)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert f"mdpdsl {command}" in run(command, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize("name", MODELS)
def test_every_bundled_model_is_valid_and_has_a_story(run, name):
    text = run("examples", name).stdout
    assert "\n# Source: " in text
    assert "is valid" in run("check", "-", input=text).stdout


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--method", "magic"], 2), (["--set", "p"], 2), (["--average", "--horizon", "2"], 2),
        (["--horizon", "0"], 1), (["--discount", "x"], 1), (["--tolerance", "0"], 1),
        (["--tolerance", "nan"], 1), (["--temperature", "-1"], 1), (["--set", "gamma=[1]"], 1),
    ],
)  # fmt: skip
def test_refusals_go_to_standard_error(run, words, status):
    done = run("solve", MODELS["two_state"], *words)
    assert (done.exit_code, done.stdout) == (status, "")
    assert "rror:" in done.stderr


def test_a_missing_file_or_a_folder(run, tmp_path):
    for path in (tmp_path / "none.mdp", tmp_path):
        assert "cannot read" in run("solve", path).stderr


def test_only_the_table_is_cut(run):
    def lines(*words):
        return run("solve", MODELS["gambler"], *words).stdout.count("capital=")

    assert lines() == 35
    assert lines("--all") == 101
    assert [lines("--format", form) for form in ("json", "csv", "markdown", "latex")] == [101] * 4


def test_steps_are_listed_in_json_and_folded_in_the_table(run):
    text = "horizon 4\nterminal t\na --wait--> a reward 1\na --sell--> t reward 2"
    steps = json.loads(run("solve", "-", "--format", "json", input=text).stdout)["steps"]
    assert [step["states"][0]["value"] for step in steps] == [5, 4, 3, 2]
    assert run("solve", "-", input=text).stdout.splitlines()[2].split()[2:] == [
        "steps",
        "1-3",
        "step",
        "4",
    ]


def test_labels_stay_text(run):
    def output(form):
        return run("solve", "-", "--format", form, input=AWKWARD).stdout

    assert "\x1b" not in output("table")
    assert json.loads(output("json"))["states"][0]["actions"] == ["<b>a_1</b>"]
    row = list(csv.reader(io.StringIO(output("csv"))))[1]
    assert (row[0], float(row[1])) == ("'=1+1", pytest.approx(-4 / 3))
    assert r"\<b\>a\_1\</b\>" in output("markdown")
    assert r"\$x^2\$ \| \\x" in output("markdown")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(run, tmp_path):
    calls = [["solve", "-", "--q", "--exact"], ["solve", MODELS["gambler"]], ["chain", "-"]]
    calls += [
        ["evaluate", MODELS["corner_grid"], "--policy", "north"],
        ["solve", MODELS["maintenance"]],
    ]
    parts = [run(*words, "--format", "latex", input=AWKWARD).stdout for words in calls]
    head = r"\documentclass{article}\usepackage{amsmath,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([head, *parts, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]


def test_only_digits_that_the_bound_supports():
    assert [figure(16 / 3, bound) for bound in (0, 4e-4, 4e-3, 0.1)] == [
        "5.33333",
        "5.33",
        "5.3",
        "5",
    ]
    assert figure(1e-17, 1.5e-15) == "±2e-15"
    assert [figure(1234567.8, bound) for bound in (0, 300)] == ["1234568", "1.23e+06"]
    assert [bound_figure(bound) for bound in (1.1e-9, 2e-9, 9.5e-9)] == ["2e-09", "2e-09", "1e-08"]


def test_a_terminal_that_is_not_utf8():
    done = process("solve", MODELS["four_by_three"], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ">  >  >  G" in done.stdout


def test_a_closed_pipe_ends_quietly():
    text = "discount 0.5\nvar x in 0..20000\naction a: reward x"
    done = subprocess.run(
        f"'{sys.executable}' -m mdpdsl solve - --all | head -1",
        shell=True, input=text, capture_output=True, text=True,
    )  # fmt: skip
    assert (done.stdout[:7], done.stderr) == ("Optimal", "")


def test_csv_gives_a_randomised_policy_and_the_variables_their_own_cells(run):
    text = """
        discount 0
        var x in {-0.5}
        var w in {sun}
        action a:
            reward 1
            measure m = 1
        action b: pass
        action c: reward -1
        constraint m <= 0.25
    """
    rows = list(
        csv.DictReader(io.StringIO(run("solve", "-", "--format", "csv", input=text).stdout))
    )
    picked = [[row[key] for key in ("state.x", "state.w", "action", "probability")] for row in rows]
    assert picked == [["-0.5", "sun", "a", "0.25"], ["-0.5", "sun", "b", "0.75"]]


def test_a_policy_of_the_model_wins_over_a_file_of_its_name(run):
    text = 'discount 0.5\ns --a--> s reward 1\ns --b--> s\npolicy "my.rule":\n    s: a'
    done = run("evaluate", "-", "--policy", "my.rule", "--format", "csv", input=text)
    assert done.stdout.splitlines()[1].startswith("s,2.0,a")
