"""Formulas look as in a textbook, mean what they held, and compile."""

import random
import shutil
import subprocess
from fractions import Fraction
from math import inf

import pytest
import sympy

import mdpdsl
from mdpdsl.report.algebra import exactly, written
from mdpdsl.symbolic.closed_form import to_sympy
from mdpdsl.symbolic.ratios import Ratio, symbols_named, whole_parts
from mdpdsl.symbolic.roots import roots_between

α, γ, step = symbols_named(["α", "γ", "step"])
(x,) = symbols_named(["x"])

MAZE = '''
discount 0.9
grid """
  S . . # G
  . # . . .
  . . . X .
"""
terminal when cell(pos) == "G" value 10
terminal when cell(pos) == "X" value -10
action go(d in directions):
    h ~ {d: 0.8, left_of(d): 0.1, right_of(d): 0.1}
    pos' = move(pos, h)
    reward -1
'''
AWKWARD = r"""
param r_search = 2
param λ = 0.25
discount β = 0.9
terminal "the end & 100%"
low_battery --go_on--> "α β$#{x}" prob λ reward r_search | low_battery prob 1 - λ reward 1
low_battery --"a|b<c>"--> "the end & 100%" reward 7
"α β$#{x}" --Δ--> "naïve~^'状" prob 1/3 | "the end & 100%" prob 2/3
"naïve~^'状" --> low_battery reward 3
"""


@pytest.mark.parametrize(
    ("number", "text"),
    [
        ((-4 * γ - 2) / (γ**2 - 1), "(2 + 4γ) / (1 − γ²)"),
        (Fraction(5, 2) / (1 - γ), "5 / (2(1 − γ))"),
        (-(1 + γ) / (1 - γ) ** 3, "−(1 + γ) / (1 − γ)³"),
        (10 * γ / (1 - γ**5), "10γ / (1 − γ⁵)"),
        (step / ((1 - γ) * (1 + γ - α * γ)), "step / ((1 − γ)(1 + γ − αγ))"),
        (2 + 3 * γ / 2, "2 + 3γ/2"),
        (1 - 4 * step * γ, "1 − 4γ·step"),
        (1 / (2 * γ), "1/(2γ)"),
        (Fraction(-7, 3), "−7/3"),
        (-inf, "−∞"),
    ],
)
def test_as_in_a_textbook(number, text):
    assert written(number).text == text


def test_what_is_printed_is_what_was_held():
    chance = random.Random(0)

    def factor():
        terms = chance.sample([1, 1, α, γ, γ**2, α * γ, step], chance.randint(1, 3))
        return sum(
            Fraction(chance.choice([-3, -1, 1, 4]), chance.choice([1, 2, 5])) * t for t in terms
        )

    point = dict(zip(sympy.symbols("α γ step"), sympy.S("17/31, 5/13, -11/7"), strict=True))
    for _ in range(60):
        number = (
            factor() * factor() ** chance.randint(0, 2) / (factor() or 1) ** chance.randint(0, 2)
        )
        read = sympy.sympify(written(number).code)
        assert read.subs(point) == to_sympy(number).subs(point)
        if isinstance(number, Ratio):
            whole = to_sympy(number.quotient(whole_parts(number)[0]))
            assert whole == sympy.sympify(str(whole))


def test_roots_agree_with_sympy():
    chance = random.Random(1)
    for _ in range(20):
        polynomial = (x - Fraction(1, 3)) ** 2 * (chance.randint(1, 9) * x**2 + 3 * x - 4)
        polynomial *= x**5 + sum(chance.randint(-40, 40) * x**k for k in range(5))
        found = roots_between(polynomial.dense[0], -inf, inf)
        expected = sympy.Poly(to_sympy(polynomial)).sqf_part().nroots()
        expected = sorted(float(root) for root in expected if root.is_real)
        assert [float(root) for root in found] == pytest.approx(expected)
        assert roots_between(polynomial.dense[0], found[0], found[-1]) == found[1:-1]
    assert [float(sympy.sympify(exactly(r).code)) for r in found] == pytest.approx(expected)


def results():
    awkward, grid = mdpdsl.parse(AWKWARD), mdpdsl.example("four_by_three")
    robot = mdpdsl.example("recycling_robot")
    for model in (awkward, grid, robot.rebuilt(horizon=2), robot.rebuilt(average=True)):
        yield from (mdpdsl.formula(model), mdpdsl.explain(model), mdpdsl.trace(model, "pi"))
        yield mdpdsl.trace(model, steps=2, exact=True)
        yield mdpdsl.explain(model, state=model.states[0])
    yield mdpdsl.formula(awkward, symbols="β,λ,r_search")
    yield mdpdsl.explain(mdpdsl.example("inventory"), state="stock=19")


def test_every_result_takes_every_format():
    for result in results():
        for format in ("table", "json", "csv", "markdown", "html"):
            assert result.render(format, q=True)
        assert "<c>" not in result.render("html")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_fragments_compile_and_stay_on_the_page(tmp_path):
    maze = mdpdsl.parse(MAZE)
    wide = mdpdsl.trace(mdpdsl.example("teleport_grid"), policy="uniform", steps=4, exact=True)
    fragments = [result.render("latex", q=True) for result in (*results(), wide)]
    fragments += [mdpdsl.formula(maze).render("latex", q=True)]
    fragments += [mdpdsl.solve(mdpdsl.example("gambler"), exact=True).render("latex")]
    # Each must leave TeX between paragraphs, or the next would run into it.
    body = "".join(f"{each}\n\\ifvmode\\else\\undefined\\fi\n" for each in fragments)
    head = r"\documentclass{article}\usepackage{amsmath,graphicx}\begin{document}"
    (tmp_path / "key.tex").write_text(f"{head}\n{body}\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "key.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Overfull" not in done.stdout


def test_a_policy_grid_shows_the_letters_of_terminal_cells():
    maze = mdpdsl.parse(MAZE)
    for result in (mdpdsl.trace(maze, steps=1), mdpdsl.formula(maze, "optimal")):
        assert {"G", "X"} <= set(result.render().split())
