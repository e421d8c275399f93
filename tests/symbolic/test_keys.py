"""Keys of the right length, and the sweeps of `trace --until`."""

import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import pytest
import sympy

from mdpdsl import MdpError, example, explain, formula, parse, trace
from mdpdsl.report.algebra import written
from mdpdsl.report.document import with_digits
from mdpdsl.report.figures import figure
from mdpdsl.symbolic.ratios import symbols_named

CARDS = """discount 1
var total in 0..5
terminal when total == 5
action draw:
    card ~ {2: 1/2, 3: 1/2}
    total' = min(total + card, 5)
action stop:
    reward total
    end"""


def test_a_brief_key_keeps_the_working_and_the_answer():
    key = explain(example("two_state"), brief=True).render()
    assert len(key.splitlines()) <= 15
    assert "V(s0) = (2 + 4γ) / (1 − γ²)" in key and "V(s1) = 20/3 ≈ 6.66667" in key


def test_a_brief_key_follows_a_model_that_changes_with_time():
    model = parse(
        "horizon 2\nvar x in 0..0\naction early when time == 0: reward 5\naction any: reward 1"
    )
    key = explain(model, brief=True).render()
    assert "V₁(0) = 1 + 0 = 1" in key and "max{early: 5 + 1, any: 1 + 1}" in key


@pytest.mark.parametrize("brief", [False, True])
def test_an_acyclic_model_is_solved_from_its_end(brief):
    """By hand: stop at 4 and 3, tie at 2, and draw at 1 for 3.5 and at 0 for 2.5."""
    key = explain(parse(CARDS), brief=brief).render()
    working = key[key.index("back-substitution") :]
    assert re.findall(r"V\*\((\d)\) = max", working) == ["4", "3", "2", "1", "0"]
    assert "0.5·3 + 0.5·4" in working and "= 3.5" in working and "= 2.5" in working
    assert "Policy iteration" not in key and "loop" not in key and "V*(total" not in key


def test_back_substitution_has_no_limit_of_four_unknowns():
    model = parse(
        "discount 0.5\nterminal s6\n" + "".join(f"s{k} --> s{k + 1} reward 1\n" for k in range(6))
    )
    key = explain(model).render()
    assert "V(s3) = 1 + γ(1 + γ) = 1 + γ + γ²" in key and "Gaussian" not in key


def test_a_value_is_no_name_for_a_state_if_that_would_mislead():
    model = parse('discount 0.5\nvar s in {"end", "on"}\naction go:\n    reward 1\n    end')
    key = explain(model).render()
    assert "V(s=end) = 1" in key and "V(on) = 1" in key and "V(end) = 0" in key


def test_a_chain_shows_no_action():
    walk = example("random_walk")
    for text in (formula(walk).render(q=True), trace(walk, "pi").render(q=True)):
        assert "step" not in text


def test_long_geometric_series_are_folded_and_keep_their_meaning():
    (γ,) = symbols_named(["γ"])
    cases = {
        "1 + γ + γ² + γ³ + γ⁴": sum(γ**k for k in range(5)),
        "−(1 + γ + … + γ¹²)": -sum(γ**k for k in range(13)),
        "(2 + 4γ)(1 + γ² + … + γ¹⁸) + 2γ²⁰": sum((2, 4)[k % 2] * γ**k for k in range(21)),
        "7 + γ(1 + γ/2 + … + (γ/2)⁹)": 7 + sum(γ * (γ / 2) ** k for k in range(10)),
    }
    for text, polynomial in cases.items():
        assert written(polynomial).text == text
        assert (
            sympy.expand(sympy.sympify(written(polynomial).code) - sympy.sympify(repr(polynomial)))
            == 0
        )


def test_digits_in_a_key():
    key = explain(example("two_state"), brief=True)
    assert "16/3 ≈ 5.33\n" in key.render(digits=3) and "≈ 5.333333333\n" in key.render(digits=10)


def test_until_stops_at_the_first_small_change():
    """Sweep k changes the value by 10^(1−k), which doubles do not hold exactly."""
    model = parse("discount 0.1\na --> a reward 1")
    assert len(trace(model, until=0.001).rounds) == 1 + 4
    assert "Sweep 5 changes no value by more than 0.0009" in trace(model, until=0.0009).render()
    assert trace(model, until=0.001, steps=2).within is None
    # 0.9^k first falls below 0.001 at k = 66.
    assert len(trace(parse("discount 0.9\na --> a reward 1"), until="1e-3").rounds) == 1 + 67


def test_until_is_refused_where_it_cannot_stop(monkeypatch):
    monkeypatch.setattr("mdpdsl.analysis.trace.MAX_STEPS", 60)
    text = "discount 1\na --> a reward 1"
    for model, settings, message in [
        (parse(text), {}, "still change"),
        (parse(text), {"until": 0}, "above 0"),
        (parse(text), {"method": "pi"}, "ends by itself"),
        (parse(text, horizon=3), {}, "ends by itself"),
        (parse(text, average=True), {}, "never stop"),
    ]:
        with pytest.raises(MdpError, match=message):
            trace(model, **{"until": 0.5} | settings)


def test_the_recipe_makes_thirty_different_exams_with_whole_answers(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/teaching.md").read_text("utf-8")
    model, recipe = re.findall(r"(?s)```\w+\n(.*?)```", page.partition("## Thirty")[2])[:2]
    monkeypatch.chdir(tmp_path)
    Path("exam.mdp").write_text(model, "utf-8")
    exec(recipe, {})
    exams = set()
    for n in range(1, 31):
        key = Path(f"key{n}.tex").read_text("utf-8")
        rest, work, pay = map(int, re.findall(r"(\d) \+ \\gamma", key)[:3])
        stay, go = 2 * rest, Fraction(4 * work + 2 * pay, 3)
        home, office = max(stay, go), pay + Fraction(max(stay, go), 2)
        assert stay != go and home % 1 == office % 1 == 0
        assert f"{{home}})}} &= {home} " in key and f"{{office}})}} &= {office}\n" in key
        assert f"${pay}$" in Path(f"question{n}.tikz").read_text("utf-8")
        exams.add((rest, work, pay))
    assert len(exams) == 30


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_brief_key_of_two_states_fits_in_half_a_page(tmp_path):
    names = ["two_state", "stay_or_go", "recycling_robot"]
    keys = (explain(example(name), brief=True).render("latex") for name in names)
    body = "".join(rf"\setbox2\vbox{{{key}}}\typeout{{height \the\ht2}}" for key in keys)
    head = r"\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{amsmath,graphicx}"
    (tmp_path / "a.tex").write_text(f"{head}\\begin{{document}}{body}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    heights = [float(height) for height in re.findall(r"height ([\d.]+)pt", log)]
    assert len(heights) == 3 and max(heights) < 681 / 2


def test_more_digits_are_never_more_than_are_proven():
    with with_digits(15):
        assert figure(1 / 3, 2e-9) == "0.3333333"
        assert figure(2 / 3, 1e-17) in ("0.666666666666667", "0.66666666666667")
