"""The command, its file formats, and labels that must stay text in all of them."""

import shutil
import subprocess
from xml.etree import ElementTree

import pygraphviz
import pytest

from mdpdsl import draw, example, parse, solve
from mdpdsl.runtime import resources

ROBOT = resources.example_path("recycling_robot")
AWKWARD = ["$x^$", r"\input{secret}", "<b>&amp;", r"50% #1 \N", "_é~", "back\\"]
STARTS = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF", "dot": b"digraph", "tikz": b"% Needs"}


def awkward_model():
    ring = zip(AWKWARD, AWKWARD[1:] + AWKWARD[:1], strict=True)
    lines = [f'"{a}" --"{b}"--> "{b}" reward 1\n"{a}" --rest--> "{a}"' for a, b in ring]
    return parse("\n".join(["discount 0.5", *lines]))


@pytest.mark.parametrize("format", STARTS)
def test_the_ending_names_the_format_and_the_bytes_repeat(run, tmp_path, format):
    paths = [tmp_path / f"first.{format}", tmp_path / f"second.{format.upper()}"]
    for path in paths:
        result = run("draw", ROBOT, "--solution", "--output", path)
        assert (result.exit_code, result.output) == (0, "")
    assert paths[0].read_bytes().startswith(STARTS[format])
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_without_a_file_it_prints_source(run):
    assert run("draw", ROBOT).stdout.startswith("digraph")
    assert r"\begin{tikzpicture}" in run("draw", ROBOT, "--format", "tikz").stdout


@pytest.mark.parametrize(
    "words", [("--solution", "--policy", "careful"), ("--format", "dot", "--output", "a.png")]
)
def test_options_that_clash_are_a_wrong_call(run, words):
    assert run("draw", ROBOT, *words).exit_code == 2


def test_plot_saves_a_file_beside_the_usual_output(run, tmp_path):
    result = run("evaluate", ROBOT, "--policy", "careful", "--plot", tmp_path / "v.png")
    assert result.stdout == run("evaluate", ROBOT, "--policy", "careful").stdout
    assert (tmp_path / "v.png").read_bytes().startswith(STARTS["png"])


def test_graphviz_sets_awkward_labels_as_they_are():
    graph = pygraphviz.AGraph(string=draw(awkward_model()).render("dot"))
    svg = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    texts = [text.text for text in svg.iterfind(".//*[@class='node']/{*}text")]
    assert texts == AWKWARD


@pytest.mark.parametrize("kind", ["graph", "values"])
def test_matplotlib_reads_no_label_as_a_formula(kind):
    svg = draw(solve(awkward_model()), kind=kind).render("svg")
    assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert "<b>" not in svg.replace("<!-- <b>", "")


def test_an_svg_keeps_letters_that_no_font_has():
    svg = draw(parse("discount 0.5\n晴れ --go--> 晴れ reward 1")).render("svg")
    assert "晴れ" in "".join(ElementTree.fromstring(svg).itertext())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_every_kind_to_one_page_each(tmp_path):
    pictures = [
        draw(awkward_model(), solution=True),
        draw(example("recycling_robot"), symbols="α,β,γ", state="low"),
        draw(example("corner_grid"), policy="north"),
    ]
    for index, picture in enumerate(pictures):
        picture.save(tmp_path / f"{index}.tex")
        command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", f"{index}.tex"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout
        assert "(1 page," in result.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tikz_fits_the_line_of_an_article(tmp_path):
    pictures = [draw(awkward_model(), solution=True), draw(example("cliff"), solution=True)]
    body = "".join(picture.render("tikz") for picture in pictures)
    head = r"\documentclass{article}\usepackage{amsmath,tikz}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{head}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "Overfull" not in result.stdout, result.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tikz_fills_a_slide(tmp_path):
    """One is narrower than a slide and one wider. The slide is 398 points between its margins."""
    chains = ("".join(f"s{k} --> s{min(k + 1, n)}\n" for k in range(n + 1)) for n in (3, 8))
    body = "".join(draw(parse(chain)).render("tikz") for chain in chains)
    body = body.replace(r"\usebox0\par", r"\typeout{width \the\wd0}\usebox0\par")
    head = r"\documentclass[aspectratio=169]{beamer}\usepackage{tikz}\begin{document}\begin{frame}"
    (tmp_path / "a.tex").write_text(f"{head}\n{body}\\end{{frame}}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("width 398.") == 2, result.stdout
