"""A file is written whole or not at all, and never over the model."""

import os
import subprocess
import sys

import pytest

from mdpdsl import MdpError
from mdpdsl.report import files

MODEL = "discount 0.5\na --go--> b reward 2\nb --go--> a\n"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.svg").write_text(MODEL)
    return tmp_path / "model.svg"


@pytest.mark.parametrize("command", [("draw", "--output"), ("solve", "--plot")])
@pytest.mark.parametrize("way", ["name", "detour", "symlink", "hard link", "linked folder"])
def test_the_model_is_never_replaced(run, model, command, way):
    os.mkdir("folder")
    os.symlink("model.svg", "soft.svg")
    os.link("model.svg", "hard.svg")
    os.symlink(".", "here")
    target = {
        "name": "model.svg",
        "detour": "folder/../model.svg",
        "symlink": "soft.svg",
        "hard link": "hard.svg",
        "linked folder": "here/model.svg",
    }[way]
    result = run(command[0], model, command[1], target)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "that is the model itself" in result.stderr
    assert model.read_text() == MODEL


def test_nor_is_a_model_on_standard_input(model):
    with model.open() as text:
        command = [sys.executable, "-m", "mdpdsl", "draw", "-", "--output", "model.svg"]
        result = subprocess.run(command, stdin=text, capture_output=True, text=True)
    assert result.returncode == 1
    assert "that is the model itself" in result.stderr
    assert model.read_text() == MODEL


def test_nor_another_model_behind_a_link(model):
    model.rename("other.mdp")
    os.symlink("other.mdp", "picture.svg")
    with pytest.raises(MdpError, match="a link to the model other"):
        files.write_whole("picture.svg", b"new", None)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("out.jpg", "must end in .png, .svg or .pdf"),
        ("out", "must end in"),
        ("missing/out.png", "there is no folder"),
        ("folder.png", "that is a folder"),
        ("circle.png", "that is no file"),
        ("x" * 300 + ".png", "too long"),
        ("a\0b.png", "null"),
    ],
    ids=["ending", "no ending", "no folder", "folder", "endless link", "long", "null"],
)
def test_a_bad_destination_is_refused_before_the_model_is_read(run, model, target, reason):
    os.mkdir("folder.png")
    os.symlink("circle.png", "circle.png")
    result = run("solve", "absent.mdp", "--plot", target)
    assert result.exit_code == 1
    assert reason in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(28, "No space left on device"), MdpError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(model, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        files.write_whole("model.svg", b"new", None)
    assert os.listdir() == ["model.svg"]
    assert model.read_text() == MODEL


def test_a_link_and_the_permissions_of_its_file_survive(model):
    model.chmod(0o640)
    os.symlink("model.svg", "link.svg")
    files.write_whole("link.svg", b"new", None)
    assert os.path.islink("link.svg")
    assert (model.read_bytes(), model.stat().st_mode & 0o777) == (b"new", 0o640)


def test_a_new_file_has_the_usual_permissions(model):
    files.write_whole("new.svg", b"new", None)
    assert os.stat("new.svg").st_mode == model.stat().st_mode


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        ("matplotlib", ("solve", "--plot", "out.png")),
        ("matplotlib", ("draw", "--output", "out.png")),
        ("pygraphviz", ("draw", "--output", "out.tex")),
    ],
)
def test_a_missing_extra_is_one_line(run, model, monkeypatch, missing, words):
    monkeypatch.setitem(sys.modules, missing, None)
    result = run(words[0], model, *words[1:])
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert missing in line and "pip install" in line and "[plot]" in line
    assert os.listdir() == ["model.svg"]


def test_source_needs_no_extra():
    script = """
import sys
sys.modules.update(matplotlib=None, pygraphviz=None)
import mdpdsl
print(mdpdsl.draw(mdpdsl.example("two_state"), format="dot").render("dot"))
print(mdpdsl.draw(mdpdsl.example("two_state")).render("dot"))
print(mdpdsl.draw(mdpdsl.example("four_by_three")).render("tikz"))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout.count("digraph"), result.stdout.count("begin{tikzpicture}")) == (2, 1)
