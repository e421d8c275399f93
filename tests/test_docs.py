"""Run every example in the README and the docs.

An `mdp` block must load, and is saved if its first line names a file. A `python` block is run.
In a `console` block, the lines under each command must appear in its output, in order.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import mdpdsl

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These digits are rounding noise, which differs between machines.
BOUND = re.compile(r"at most \de-\d+")


def check_session(run, session):
    for entry in f"\n{session}".split("\n$ ")[1:]:
        command, *shown = entry.splitlines()
        program, *words = shlex.split(command, comments=True)
        assert program == "mdpdsl"
        done = run(*words)
        assert done.exit_code == any(": error: " in line for line in shown), done.stderr
        printed = iter(BOUND.sub("", done.stdout + done.stderr).splitlines())
        for line in (BOUND.sub("", line).strip() for line in shown):
            assert line in ("", "...") or any(line in each for each in printed), (command, line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, run, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for kind, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if kind == "python":
            exec(block, names)
        elif kind == "console":
            check_session(run, block)
        elif kind == "mdp":
            mdpdsl.parse(block)
        if named := re.match(r"# (\w+\.\w+)\n", block):
            Path(named[1]).write_text(block, "utf-8")
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize(
    "command", re.findall(r"\| `mdpdsl (.*?)`", (ROOT / "docs/textbooks.md").read_text("utf-8"))
)
def test_each_chapter_has_a_command_that_runs(command, run):
    done = run(*command.split())
    assert done.exit_code == 0 and done.stdout, done.stderr
