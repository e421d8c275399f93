import json
import random
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import mdpdsl
from mdpdsl.analysis.rules import search, short_rules, terms, writing

ZHENG_FEDERGRUEN = """
average
var x in -30..80
action order(q in 0..80 - x):
    d ~ poisson(10)
    y = x + q - d
    x' = max(y, -30)
    cost 64 * (q > 0) + max(y, 0) + 9 * max(-y, 0)
"""


def lines(text, **settings):
    return [": ".join(line) for line in mdpdsl.rules(mdpdsl.parse(text, **settings)).lines]


def assert_attains(text, exact=False):
    """The printed output is appended to the text, and the whole is read anew."""
    best = mdpdsl.solve(mdpdsl.parse(text), exact=exact)
    pasted = mdpdsl.parse(f"{text}\n{best.render(rules=True)}")
    found = mdpdsl.evaluate(pasted, list(pasted.policies)[-1], exact=exact)
    known = best.values == best.values
    if exact:
        assert found.values[known].tolist() == best.values[known].tolist()
    else:
        assert found.values[known] == pytest.approx(best.values[known], rel=1e-8, abs=1e-9)


@pytest.mark.parametrize("name", sorted(set(mdpdsl.examples()) - {"ten_armed_testbed"}))
def test_the_rules_of_a_bundled_model_attain_its_optimum(name):
    assert_attains(mdpdsl.example(name).source.file.text)


def test_zheng_and_federgruen(run):
    # Operations Research 39(4), 1991, table I: s = 6, S = 40, cost 35.022.
    block = "policy rules:\n    when x <= 6: order(40 - x)\n    otherwise: order(0)\n"
    for flags in ([], ["--rules"]):
        output = run("solve", "-", *flags, input=ZHENG_FEDERGRUEN).stdout
        assert block in output
        assert output.count("35.0216") == 1
    data = json.loads(
        run("solve", "-", "--rules", "--format", "json", input=ZHENG_FEDERGRUEN).stdout
    )
    assert data["rules"][0] == {"when": "when x <= 6", "action": "order(40 - x)"}
    assert "policy rules" not in run("solve", "-", "--all", input=ZHENG_FEDERGRUEN).stdout


def test_a_base_stock_policy_reads_the_inventory_position():
    # The level is the 0.9 quantile of three periods' demand, binomial(12, 1/2), which is 8.
    text = """
    discount 0.95
    var net in -12..22
    var due[1..2] in 0..6
    action order(q in 0..6):
        d ~ binomial(4, 1/2)
        net' = max(-12, min(22, net + due[1] - d))
        due[1]' = due[2]
        due[2]' = q
        cost max(net', 0) + 9 * max(-net', 0)
    """
    assert lines(text) == [
        "when net + sum(due) <= 2: order(6)",
        "when net + sum(due) <= 7: order(8 - (net + sum(due)))",
        "otherwise: order(0)",
    ]


def test_fractions_and_strings():
    text = """
    discount 0
    var w in {0, 0.5, 1, 1.5, 2, 2.5}
    action top(q in {0, 0.5, 1, 1.5}, by in {"van", "air"}):
        cost abs(w + q - 1.5) + (by == "air")
    """
    assert lines(text) == ['when w <= 1: top(1.5 - w, "van")', 'otherwise: top(0, "van")']


def test_ties_make_the_rules_shorter():
    text = "discount 0.5\nvar x in 0..9\naction a:\n  reward x % 2\naction b:\n  reward 1"
    assert lines(text) == ["otherwise: b"]


@pytest.mark.parametrize("criterion", ["discount 1\nterminal when x == 3", "average"])
def test_a_tie_that_never_collects_the_reward_is_not_taken(criterion):
    text = f"""{criterion}
var x in 0..3
action wait:
    pass
action go when x < 3:
    x' = x + 1
    reward x == 2
"""
    assert [mdpdsl.rules(mdpdsl.parse(text)).policy[f"x={x}"] for x in range(3)] == [{"go": 1}] * 3


def test_a_threshold_is_found_among_more_states_than_are_sampled():
    text = "discount 0\nvar x in 0..50000\naction a:\n  reward x\naction b:\n  reward 49996.5"
    assert lines(text) == ["when x >= 49997: a", "otherwise: b"]


@pytest.mark.parametrize("seed", range(12))
def test_random_models_with_many_ties(seed):
    draw = random.Random(seed)
    pay = [[draw.choice([0, 0, 0, -1]) for _ in range(3)] for _ in range(12)]
    to = [[draw.randrange(6) for _ in range(3)] for _ in range(12)]
    criterion = ["discount 0.9", "discount 1", "average", "horizon 4"][seed % 4]
    text = f"""{criterion}
param pay = {pay}
param to = {to}
var x in 0..5
var on in bool
terminal when x == 5 and on value 3
action go(k in 0..2):
    x' = to[2 * x + on][k]
    on' = k == 1
    reward pay[2 * x + on][k]
action quit:
    end
"""
    assert_attains(
        text.replace(" value 3", "" if criterion == "average" else " value 3"), exact=True
    )


@pytest.mark.parametrize(
    "criterion", ["horizon 5", "discount 0.9", "horizon 5\nconstraint n <= 1.5"]
)
def test_arrows_with_odd_names(criterion):
    assert_attains(f"""{criterion}
"a b" --"go on"--> otherwise reward 0 measure n = 1
"a b" --stay--> "a b" reward 1
otherwise --"f(1)"--> "a b" reward 4
otherwise --stay--> otherwise reward 1
policy rules:
    "a b": stay
    otherwise: stay
""")


def test_a_model_from_arrays():
    model = mdpdsl.from_arrays(
        np.array([np.eye(2)] * 2), np.array([[1, 0], [0, 1]]), discount=0.5, layout="actions"
    )
    assert mdpdsl.evaluate(model, mdpdsl.rules(model), exact=True).start_value == Fraction(2)


def test_wrong_rules_are_never_returned(monkeypatch):
    monkeypatch.setattr(writing, "line_of", lambda *_: writing.Line("otherwise", "order(0)"))
    found = mdpdsl.rules(mdpdsl.parse(ZHENG_FEDERGRUEN))
    assert found.policy["x=6"] == {"order(34)": 1}


def test_refusals(monkeypatch):
    model = mdpdsl.example("inventory")
    with pytest.raises(mdpdsl.MdpError, match="softmax"):
        mdpdsl.rules(mdpdsl.solve(model, temperature=1))
    with pytest.raises(mdpdsl.MdpError, match="`time` of its own"):
        lines(
            "horizon 3\nvar time in 0..2\naction a: reward 1\naction b:\n time' = 2\n reward 2*time"
        )
    monkeypatch.setattr(search, "decision_list", lambda *_: None)
    text = "discount 0\nvar x in 0..999\naction a(k in 0..1):\n  reward k == x % 2"
    with pytest.raises(mdpdsl.MdpError, match="300 rules or fewer"):
        lines(text)


@pytest.mark.parametrize(
    ("format", "part"),
    [("markdown", "```mdp\n#"), ("html", "x &lt;= 6"), ("latex", r"\textless{}= 6")],
)
def test_formats(format, part):
    assert part in mdpdsl.rules(mdpdsl.parse(ZHENG_FEDERGRUEN)).render(format)


def test_a_step_that_is_random_has_a_line_of_its_own():
    """The budget buys one fast step and a half, and the later steps pay more."""
    text = """
horizon 3
var x in 0..0
action fast:
    reward 1 + time
    measure wear = 2
action slow:
    pass
constraint wear <= 3
"""
    random, *others = lines(text)
    assert random == "when x == 0 and time == 1: fast prob 0.5 | slow prob 0.5"
    assert len(others) == 2 and "prob" not in str(others)
    assert_attains(text)


def test_an_argument_that_never_varies_is_a_number():
    """The first worn machine is mended, so no argument needs a variable."""
    text = """
discount 0
var w[1..3] in 0..2
action fix(k in 1..3):
    reward k == (1 if w[1] == 2 else 2 if w[2] >= 1 else 3)
"""
    model = mdpdsl.parse(text)
    words = terms.Vocabulary([model])
    count = len(model.states)
    best = np.argmax(model.reward.mean.reshape(count, 3), axis=1)
    ones = np.ones(count, int)
    cases = search.Cases(words, np.arange(count), 0 * ones, ones == 1, ones, best)
    minus_first = search.Response(0, (search.Form(0, -1),), (3,))
    rule = search.Rule((search.Test(0, "==", 2),), minus_first)
    assert writing.line_of(rule, cases).action == "fix(3 - w[1])"
    (plain,) = search._with_constants([rule], cases)
    assert writing.line_of(plain, cases).action == "fix(1)"
    assert not any("w" in line.partition(":")[2] for line in lines(text))


def test_a_hopeless_search_looks_at_few_cases(monkeypatch):
    sizes, make = [], search.Search
    monkeypatch.setattr(
        search, "Search", lambda cases, count: sizes.append(len(cases)) or make(cases, count)
    )
    text = "discount 0\nvar x in 1..5000\naction go(k in 0..1):\n    reward k == ({})"
    assert short_rules(mdpdsl.solve(mdpdsl.parse(text.format("x * x % 101 < 50"))), 6) is None
    assert max(sizes) < 200
    assert len(short_rules(mdpdsl.solve(mdpdsl.parse(text.format("x > 4990"))), 6).lines) == 2


SHELF = """
discount 0.9
var stock in 0..{}
action order(q in 0..max(9 - stock, 0)):
    demand ~ {{0: 0.3, 1: 0.5, 4: 0.2}}
    stock' = max(stock + q - demand, 0)
    cost 3 * (q > 0) + 0.1 * stock' + 4 * max(demand - stock - q, 0)
"""


def test_checking_the_cases_in_parts_changes_no_rule(monkeypatch):
    whole = lines(SHELF.format(199), horizon=130)
    assert_attains("horizon 130" + SHELF.format(199))
    monkeypatch.setattr(search, "PART", 199)
    assert lines(SHELF.format(199), horizon=130) == whole


def test_a_long_horizon_takes_a_few_bytes_for_each_state_and_step(monkeypatch):
    monkeypatch.setattr(search, "PART", 10_000)
    solution = mdpdsl.solve(mdpdsl.parse(SHELF.format(4999), horizon=200))
    mdpdsl.rules(solution)  # Whatever is imported or compiled is not counted.
    tracemalloc.start()
    mdpdsl.rules(solution)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 25 * 5000 * 200


def test_a_long_list_that_is_fitted_to_samples_is_right_in_every_state(monkeypatch):
    monkeypatch.setattr(search, "SAMPLE", 150)
    monkeypatch.setattr(search, "FRESH_FITS", 0)
    model = mdpdsl.parse(
        "discount 0.5\nvar x in 0..99\nvar y in 0..99\n"
        "action pick(a in 0..1):\n    reward a == (x * y > 900)"
    )
    found = mdpdsl.rules(model)
    assert search.READABLE < len(found.lines) < 100
    taken = [model.action(choice).arguments[0] for choice in found.policy.choices]
    assert taken == [x * y > 900 for x in range(100) for y in range(100)]
