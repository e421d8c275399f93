"""What the language's constructs mean, against values worked out by hand."""

import math
import unicodedata
from fractions import Fraction

import numpy as np
import pytest
from lark import Lark
from lark.lexer import Lexer
from scipy import stats

import mdpdsl
from mdpdsl.language.parser import Blocks, grammar
from mdpdsl.runtime import resources


def reward_of(expression, header=""):
    model = mdpdsl.parse(f"discount 0\n{header}\na --> a reward {expression}")
    return model.exact().reward.mean[0]


def test_the_grammar_has_no_conflicts():
    # The contextual lexer and priorities settle overlapping terminals, so only rules are at stake.
    assert Lark(grammar(), parser="lalr", postlex=Blocks(), strict=True, lexer=_NoLexer)


class _NoLexer(Lexer):
    def __init__(self, configuration):
        pass

    def lex(self, text):
        return iter(())


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2 ** 2", -4), ("2 ^ 3 ^ 2", 512), ("2 ** -1", Fraction(1, 2)), ("7 // -2", -4),
        ("-7 % 3", 2), ("1 < 2 < 3", 1), ("3 > 2 > 2", 0), (".1 + 1e-3", Fraction(101, 1000)),
        ("1_000", 1000), ("2 in 0..1 + 1", 1), ("3 not in {1, 2}", 1), ("not 1 == 2", 1),
        ("true + true", 2), ("0 or 5", 5), ("1 if false else 2 if true else 1 / 0", 2),
        ("comb(5, 2)", 10), ("len(3..2)", 0), ("max([1, 4.5])", Fraction(9, 2)),
        ("sum(k * k for k in 1..4 if k != 2)", 26), ("sum([1, 2])", 3), ("[[1, 2], [3]][1][0]", 3),
        ("6 ÷ 4 × 2 − 1", 2), ("1 ≤ 2 ≠ 3", 1), ("min(\n1,\n  2,\n)", 1),
    ],
)  # fmt: skip
def test_expression(expression, value):
    assert reward_of(expression) == value


def test_own_names_hide_built_in_ones():
    assert reward_of("max(min)", "param min = value\nparam value = 3\ndef max(n) = n + 1") == 4


def test_rounded_functions_work_in_doubles_and_are_refused_in_fractions():
    model = mdpdsl.parse(
        "discount 0\nvar x in 0..4\naction a:\n  reward log(x) + x ** 0.5 if x else exp(1)"
    )
    assert model.reward.mean == pytest.approx(
        [math.e, *(math.log(x) + x**0.5 for x in range(1, 5))]
    )
    with pytest.raises(mdpdsl.MdpError, match=r":4:.*double precision"):
        model.exact()


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        ("poisson(0.001)", stats.poisson(0.001)), ("poisson(7)", stats.poisson(7)),
        ("poisson(900)", stats.poisson(900)), ("binomial(1500, 0.3)", stats.binom(1500, 0.3)),
    ],
)  # fmt: skip
def test_counts_match_scipy_and_lose_no_probability(law, reference):
    rows = mdpdsl.parse(f"var n in 0..1500\naction a:\n  n' ~ {law}").transitions
    assert len(rows) == 1
    assert math.fsum(rows.probability) == pytest.approx(1, abs=1e-15)
    assert rows.probability == pytest.approx(reference.pmf(rows.indices), rel=1e-10, abs=1e-16)


def test_underflow_deletes_no_edge():
    model = mdpdsl.parse("""
        discount 1
        var x in 0..1
        action a:
            one ~ bernoulli(1e-200)
            two ~ bernoulli(1e-200)
            x' = max(x, one * two)
            cost x
    """)
    assert mdpdsl.solve(model).value("x=0") == np.inf


def test_choices_that_restock_to_one_level_share_a_distribution():
    model = mdpdsl.example("inventory")
    assert (len(model.action_of), len(model.transitions)) == (21 * 22 // 2, 21)


def test_names_and_order_of_states_and_actions():
    model = mdpdsl.parse("""
        var x in {0.5, 1/3}
        var w in {sun, rain}
        var armed in bool
        states where w == sun or not armed
        action go(fast in bool, k in [2]): pass
    """)
    assert model.states[:4] == [
        "x=0.5,w=sun,armed=false", "x=0.5,w=sun,armed=true", "x=0.5,w=rain,armed=false",
        "x=1/3,w=sun,armed=false",
    ]  # fmt: skip
    assert list(model.actions) == ["go(false,2)", "go(true,2)"]


def test_reachable_states_of_a_long_narrow_model():
    """A guess that would fault, or that is never reached, leaves no trace."""
    model = mdpdsl.parse("""
        var n in 0..10 ** 15
        var m in 0..10 ** 15
        start n = 0, m = 0
        states reachable
        terminal when n == 30000
        action a:
            n' += 3 + 0 * (1 / (n - 30003))
    """)
    assert [model.states.at(s).n for s in (0, 1, 10000)] == [0, 3, 30000]
    assert len(model.states) == 10001


def test_a_long_run_of_plain_arrows_means_what_its_lines_mean():
    lines = [
        f's{i} --"a-{i % 2}"--> s{(i + 1) % 90} prob 1/4 cost {i}  # a | b\n'
        f'   | "s{i // 2}" prob 0.75 cost -1e-2\n\ns{i} --> s0'
        for i in range(90)
    ]
    fast = mdpdsl.parse("\n".join(["average", *lines, "  | s1 prob 0"])).exact()
    slow = mdpdsl.parse("\n".join(["average", *lines]).replace("1/4", "(1/4)")).exact()
    assert fast.render("json") == slow.render("json")
    assert fast.reward.mean[2] == Fraction(1, 4) - Fraction(3, 400)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("    ", "\t"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("'", "’").replace(" - ", " − ").replace("--", "—"),
    ],
)
@pytest.mark.parametrize("name", ["recycling_robot", "key_and_door", "season_inventory"])
def test_files_as_people_save_them(tmp_path, name, resave):
    path = tmp_path / "saved.mdp"
    path.write_bytes(resave(resources.example_path(name).read_text("utf-8")).encode())
    assert mdpdsl.load(path).render("json") == mdpdsl.example(name).render("json")


@pytest.mark.parametrize("name", ["café", "état_Ω", "状态", "स्थिति", "สถานะ", "حالة"])
def test_names_in_any_script_composed_or_not(name):
    apart = unicodedata.normalize("NFD", name)
    model = mdpdsl.parse(
        f"discount 0.5\nparam {name} = 1\n{apart} --> {name} reward {apart}", {apart: 2}
    )
    assert mdpdsl.solve(model).value(apart) == 4


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named_as_the_cause(tmp_path, encoding):
    path = tmp_path / "other.mdp"
    path.write_bytes("é --> é".encode(encoding))
    with pytest.raises(mdpdsl.MdpError, match="not UTF-8"):
        mdpdsl.load(path)


def test_parameters_from_python():
    text = "discount β = 0.5\nparam p = 1\nparam t = [1]\na --> a reward p + t[0] + β"
    model = mdpdsl.parse(text, {"p": 0.1, "t": np.array([0.2]), "beta": "1/3"}).exact()
    assert model.reward.mean[0] == Fraction(3, 10) + Fraction(1, 3)
    assert model.criterion.discount == Fraction(1, 3)
    for wrong in ({"p": float("nan")}, {"p": "1 +"}, {"p": None}, {"q": 1}, {"p": "1\nhorizon 2"}):
        with pytest.raises(mdpdsl.MdpError):
            mdpdsl.parse(text, wrong)


def test_the_callers_criterion():
    def kind(text, **settings):
        return str(mdpdsl.parse(f"{text}\na --> a reward 1", **settings).criterion)

    assert kind("discount 0.9", horizon=2) == "horizon 2, discount 0.9"
    assert kind("horizon 2", discount=0.5) == "horizon 2, discount 0.5"
    assert kind("horizon 2\ndiscount 0.5", average=True) == "average"
    assert kind("average", horizon=3) == "horizon 3"
    assert kind("average", discount=1) == "discount 1"


def test_a_state_is_found_with_its_variables_in_any_order():
    text = (
        'discount 0\nvar stock in 0..2\ngrid """\n. .\n"""\naction a: reward stock + 5 * col(pos)'
    )
    result = mdpdsl.solve(mdpdsl.parse(text))
    assert result.value("pos=(0, 1), stock=2") == 7
    with pytest.raises(mdpdsl.MdpError, match="no state"):
        result.value("pos=(0,1),stock=2,stock=1")


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('{"x": 1, "y": 2} == {"y": 2, "x": 1}', True),
        ("[1, 2] == [2, 1]", False),
        ("[1, 2] != [1, 2, 3]", True),
        ("[1, 2] in [[0, 0], [1, 2]]", True),
    ],
)
def test_tables_are_compared_key_by_key(condition, holds):
    model = mdpdsl.parse(f"discount 0\ns --> s reward ({condition})")
    assert mdpdsl.solve(model).value("s") == holds
