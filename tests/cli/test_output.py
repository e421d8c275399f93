"""Results saved with --output, and the list of commands."""

from pathlib import Path

import pytest

from mdpdsl.cli import COMMANDS


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("ending", "format"),
    [("txt", "table"), ("json", "json"), ("csv", "csv"), ("md", "markdown"), ("TEX", "latex")],
)
def test_a_file_holds_all_that_would_be_printed(run, ending, format):
    done = run("solve", "gambler", "--output", f"out.{ending}")
    assert (done.exit_code, done.stdout) == (0, "")
    printed = run("solve", "gambler", "--all", "--format", format).stdout
    assert Path(f"out.{ending}").read_text("utf-8") == printed


@pytest.mark.parametrize("words", [["--rules", "--output", "p.txt"], ["--output", "p.csv"]])
def test_a_saved_policy_is_read_back(run, words):
    run("solve", "recycling_robot", *words)
    assert "1000/59" in run("evaluate", "recycling_robot", "--policy", words[-1], "--exact").stdout


@pytest.mark.parametrize("name", ["sales.csv", "rule.txt", "mine.mdp", "sales.xlsx"])
def test_a_file_that_may_be_an_input_is_kept(run, name):
    Path(name).write_text("mine")
    assert run("solve", "two_state", "--output", name).exit_code == 1
    assert Path(name).read_text() == "mine"


def test_a_key_is_replaced_only_by_an_answer(run):
    Path("key.tex").write_text("old")
    assert run("explain", "missing.mdp", "--output", "key.tex").exit_code == 1
    assert run("explain", "two_state", "--output", "key.tex", "--format", "csv").exit_code == 2
    assert Path("key.tex").read_text() == "old"
    run("explain", "two_state", "--output", "key.tex")
    assert r"\frac{16}{3}" in Path("key.tex").read_text("utf-8")


def test_help_lists_every_command_under_a_heading_with_its_whole_summary(run):
    listed = run("--help").stdout.partition("Start:")[2]
    assert all(f"\n  {name} " in listed for name in COMMANDS)
    assert listed.index("Teach:") < listed.index("\n  explain") and "..." not in listed
