"""One message names a flag on the command line, and an argument in Python."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import mdpdsl
from mdpdsl.runtime.errors import as_arguments

FLAG = re.compile(r"(?<![\w-])--[a-z]+(?:-[a-z]+)*(?![\w-])")


def messages():
    """Each string with a flag, apart from the command line's own and the notes under tables."""
    package = Path(mdpdsl.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] in ("cli", "report") or path.name == "errors.py":
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                yield from [node.value] * bool(FLAG.search(str(node.value)))


def test_every_flag_in_a_message_becomes_a_real_argument():
    public = [getattr(mdpdsl, name) for name in mdpdsl.__all__]
    known = {p for f in public if inspect.isfunction(f) for p in inspect.signature(f).parameters}
    known |= {"q", "first_step", "where", "over"}  # Options of `render` and `plot`.
    found = list(messages())
    assert len(found) > 20
    for message in found:
        worded = as_arguments(message)
        assert not FLAG.search(worded), message
        assert set(re.findall(r"(\w+)=", worded)) - set(re.findall(r"(\w+)=", message)) <= known


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("solve without --exact", "solve without exact=True"),
        ("give a larger --tolerance", "give a larger tolerance="),
        ("try another --solver, or --method auto", 'try another solver=, or method="auto"'),
        ("give it one with --set p=VALUE, or", 'give it one with params={"p": VALUE}, or'),
        ("`solve --method lp` takes any size", '`solve(model, method="lp")` takes any size'),
        ("reads `state --action--> next`", "reads `state --action--> next`"),
        ("no state a--exact", "no state a--exact"),
    ],
)
def test_wording(message, expected):
    assert as_arguments(message) == expected


def test_one_refusal_in_both_places(run):
    text = "discount 0.5\ns --a--> s reward 1\ns --b--> s reward 2"
    with pytest.raises(mdpdsl.MdpError, match="name one with policy=: uniform"):
        mdpdsl.evaluate(mdpdsl.parse(text))
    assert "name one with --policy: uniform" in run("evaluate", "-", input=text).stderr


def test_sweep_hands_on_its_solver(run):
    text = "param r = 1\ndiscount 0.5\ns --a--> s reward r"
    words = ("sweep", "-", "--vary", "r=1,2", "--jobs", 1, "--solver")
    assert re.search(r"^2 +4$", run(*words, "HIGHS", input=text).stdout, re.MULTILINE)
    assert "NO_SUCH" in run(*words, "NO_SUCH", input=text).output
    assert run(*words, "HIGHS", "--policy", "uniform", input=text).exit_code == 2
