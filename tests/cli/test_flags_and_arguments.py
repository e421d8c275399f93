"""One message names a flag on the command line, and an argument in Python."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import mdpdsl
from mdpdsl.cli import COMMANDS, program
from mdpdsl.runtime.options import Interface, Option, worded_for

FLAG = re.compile(r"(?<![\w-])--[a-z]+(?:-[a-z]+)*(?![\w-])")
PACKAGE = Path(mdpdsl.__file__).parent


def test_only_the_command_line_spells_out_a_flag():
    for path in sorted(set(PACKAGE.rglob("*.py")) - set((PACKAGE / "cli").rglob("*.py"))):
        tree = ast.parse(path.read_text("utf-8"))
        nodes = list(ast.walk(tree))
        calls = [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) == "command"]
        allowed = {n.value for n in nodes if isinstance(n, ast.Expr)} | {
            x for c in calls for x in c.args[1:2]
        }
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in allowed:
                assert not FLAG.search(str(node.value)), (path, node.value)
        # A constant would be worded once, for whoever imported it first.
        constants = [ast.unparse(n) for n in tree.body if isinstance(n, ast.Assign)]
        assert not any("{Option." in text and "f'" in text for text in constants), path


@pytest.mark.parametrize("option", Option)
def test_an_option_is_a_real_flag_and_a_real_argument(option):
    public = [getattr(mdpdsl, name) for name in mdpdsl.__all__]
    known = {p for f in public if inspect.isfunction(f) for p in inspect.signature(f).parameters}
    known |= {
        "q",
        "first_step",
        "whole",
        "format",
        "over",
        "frames",
    }  # Options of `render` and `plot`.
    assert option.value.partition("=")[0] in known
    commands = [program.get_command(None, name) for name in COMMANDS]
    assert any(option.flag in each.opts for command in commands for each in command.params)


@pytest.mark.parametrize(
    ("option", "given", "worded"),
    [
        (Option.EXACT, "", ["exact=True", "--exact", "the command line's --exact"]),
        (Option.STATE, "NAME", ["state=NAME", "--state NAME", "the button One state"]),
        (Option.SET, "p=VALUE", ['params={"p": VALUE}', "--set p=VALUE", "the sliders"]),
        (Option.METHOD, "lp", ['method="lp"', "--method lp", "the command line's --method lp"]),
    ],
)
def test_wording(option, given, worded):
    for interface, expected in zip(Interface, worded, strict=True):
        with worded_for(interface):
            assert format(option, given) == expected


def test_a_name_that_looks_like_a_flag_stays_as_it_is():
    model = mdpdsl.parse("discount 0.5\ns --a--> s reward 1")
    with pytest.raises(mdpdsl.MdpError, match="no state --exact"):
        mdpdsl.solve(model).value("--exact")


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_workers_of_a_sweep_name_flags(run, jobs):
    text = "param r = 1\ndiscount 0.5\ns --a--> s reward r"
    words = ("sweep", "-", "--vary", "r=1,2", "--jobs", jobs, "--solver", "HIGHS")
    assert "--solver does not go" in run(*words, "--method", "vi", input=text).output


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
