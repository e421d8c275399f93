"""Every form of policy that is written is read back, and attains the same values."""

import os
import random

import numpy as np
import pandas as pd
import pytest

import mdpdsl

SEEDS = int(os.environ.get("MDPDSL_SEEDS", 10))
NAMES = [
    *("a", "A", "a b", "ab", "a,b", "a;b", "a|b", "a:b", "it's", "x=1", "(0,1)", "f(1)", "f(1, 2)"),
    *("0", "1", "1.0", "1,000", "007", "1e3", "1/2", "50%", "NA", "None", "true", "TRUE"),
    *("total", "sum", "state", "action", "policy", "when", "otherwise", "prob", "time", "end"),
    *(
        "-",
        "-1",
        "-a",
        "--",
        "=a",
        "+1",
        "@a",
        "#b",
        "sep=",
        "a#b",
        "été",
        "Σ",
        "状態",
        "x²",
        "a prob 1",
        "(a",
    ),
]
QUOTED = ['say "no"', '5"']
"""Only a table or arrays can have these names, and no rule can."""
DOMAINS = [
    "in 0..3",
    "in -2..1",
    "in bool",
    "in {low, Low, NA, total}",
    'in {"a b", "a,b", "1", "1.0", "-c", "é"}',
    'in {"a#b", "a:b", "a=b"}',
    "in {1/3, 2/3, 0.25, 2}",
    "in [exp(i/3) for i in 0..4]",
    "in [-sqrt(i) / 10^7 for i in {3, 1, 2}]",
]
CRITERIA = [{"discount": 0.9}, {"average": True}, {"horizon": 3}]


def law(draw, states, actions):
    """Every state can follow every choice, so that one policy's gain is the same everywhere."""
    weights = np.array([[[draw.randint(1, 3) for _ in states] for _ in states] for _ in actions])
    rewards = np.array([[draw.randint(0, 5) for _ in actions] for _ in states])
    return weights / weights.sum(axis=2, keepdims=True), rewards


def arrows(draw, criterion):
    states, actions = draw.sample(NAMES, 4), draw.sample(NAMES, 3)
    lines = [
        f'"{state}" --"{action}"--> '
        + " | ".join(
            f'"{target}" prob 1/2 reward {draw.randint(0, 3) + 2 * n} measure used = {n}'
            for target in (states[0], draw.choice(states))
        )
        for state in states
        for n, action in enumerate(actions)
    ]
    lines += ["constraint used <= 0.7"] * draw.randint(0, 1)
    return mdpdsl.parse("\n".join(lines), **criterion)


def variables(draw, criterion):
    x, y, q = (draw.choice(DOMAINS) for _ in range(3))
    name = draw.choice(["x", "when", "state", "action", "step", "value", "q"])
    domain = "{false, true}" if x == "in bool" else x[3:]
    bits = [[draw.randint(0, 3) for _ in range(9)] for _ in range(2)]

    def place(value, of):
        """A value's place in its domain stands in for it in sums."""
        if ".." in of[:7] or of == "in bool":
            return f"({value} + 2)"
        items = of[3:] if of[3] == "[" else f"[{of[4:-1]}]"
        return f"sum(n * ({items}[n] == {value}) for n in 0..len({items}) - 1)"

    other, term = draw.choice(
        [("", "0"), (f"var y {y}", place("y", y)), ("var y[1..2] in {0, 1/3}", "3 * sum(y)")]
    )
    text = f"""
param pay = {bits}
var {name} {x}
{other}
action go(k {q}):
    {name}' ~ uniform({domain})
    reward pay[0][({place(name, x)} + {place("k", q)} + {term}) % 9]
    measure used = 1
action rest:
    reward pay[1][{place(name, x)}] / 2
"""
    return mdpdsl.parse(text + "constraint used <= 0.7" * draw.randint(0, 1), **criterion)


def arrays(draw, criterion):
    states, actions = draw.sample(NAMES + QUOTED, 4), draw.sample(NAMES + QUOTED, 3)
    names = draw.choice([{}, *[{"states": states, "actions": actions}] * 3])
    return mdpdsl.from_arrays(*law(draw, states, actions), layout="actions", **names, **criterion)


def table(draw, criterion):
    # In a table, a name that is spelt much like another is taken for a slip.
    names = [name for name in NAMES + QUOTED if name not in ("A", "ab", "TRUE")]
    states, actions = draw.sample(names, 4), draw.sample(names, 3)
    rows = [
        [state, action, target, 0.5, draw.randint(0, 5)]
        for state in states
        for action in actions
        for target in (states[0], draw.choice(states[1:]))
    ]
    header = ["state", "action", "next", "probability", "reward"]
    return mdpdsl.from_table([header, *rows], **criterion)


def saved(path, text):
    path.write_text(text + "\n", encoding="utf-8")
    return path


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", [arrows, variables, arrays, table])
def test_what_is_written_is_read(tmp_path, kind, seed):
    model = kind(random.Random(f"{kind.__name__} {seed}"), CRITERIA[seed % 3])
    best = mdpdsl.solve(model)
    forms = [
        saved(tmp_path / "policy.csv", best.render("csv")),
        saved(tmp_path / "q.csv", best.render("csv", q=True)),
        best.to_frame(),
    ]
    try:
        rules = mdpdsl.rules(best)
    except mdpdsl.MdpError as error:
        assert "cannot read" in error.message and any(name in error.message for name in QUOTED)
    else:
        endings = {"txt": "table", "md": "markdown", "csv": "csv"}
        forms += [saved(tmp_path / f"rules.{e}", rules.render(f)) for e, f in endings.items()]
        forms.append(rules.to_frame())
    for form in forms:
        found = mdpdsl.evaluate(model, mdpdsl.read_policy(form))
        assert found.values == pytest.approx(best.values, abs=1e-8), form


def values(model, policy):
    return mdpdsl.evaluate(model, mdpdsl.read_policy(policy)).values.tolist()


@pytest.mark.parametrize("ending", ["txt", "csv"])
def test_the_rules_of_a_table_at_the_command_line(run, tmp_path, ending):
    rows = "a b,go,c,1,1\na b,stay,a b,1,0\nc,go,a b,1,0\nc,stay,c,1,2"
    model = saved(tmp_path / "t.csv", f"state,action,next,probability,reward\n{rows}")
    path, flags = tmp_path / f"r.{ending}", ("--discount", "0.9", "--exact")
    run("solve", model, *flags, "--rules", "--output", path)
    found = run("evaluate", model, *flags, "--policy", path, "--format", "csv").stdout
    assert "a b,19,go" in found and "c,20,stay" in found


DOUBLES = "discount 0\nvar k in [exp(i/{}) for i in 0..{}]\naction a: reward 1\naction b: reward {}"


@pytest.mark.parametrize(
    ("text", "first"),
    [
        # The values are 1, 1.40, 1.95, 2.72 and 3.79.
        (DOUBLES.format(3, 4, "k - 0.5"), {"when k < 1.7: a", "when k > 1.7: b"}),
        (DOUBLES.format(3, 4, "2 * (abs(k - 2) < 0.1)"), {"when 1.7 < k < 2: b"}),
        # These are too many for a line each. 2 lies between exp(0.692) and exp(0.694).
        (DOUBLES.format(500, 999, "k - 1"), {"when k < 2: a", "when k > 2: b"}),
    ],
)
def test_doubles_are_told_apart_by_short_thresholds(text, first):
    line, _ = mdpdsl.rules(mdpdsl.parse(text)).lines
    assert str(line) in first


def test_a_column_of_doubles_that_a_spreadsheet_has_rounded():
    rows = [[f"{np.exp(i / 3):.15g}", action] for i, action in enumerate("babab")]
    model = mdpdsl.parse(DOUBLES.format(3, 4, "7"))
    assert values(model, [["k", "action"], *rows]) == [7, 1, 7, 1, 7]


def test_rules_that_the_language_cannot_say_are_not_called_missing():
    stay = np.array([np.eye(2)] * 2)
    model = mdpdsl.from_arrays(stay, np.eye(2), 0.5, layout="actions", actions=['5"', "b"])
    with pytest.raises(mdpdsl.MdpError, match=r'rules were found, but .* cannot read `0: "5""`'):
        mdpdsl.rules(model)


def test_a_mixture_of_actions_with_bars_in_their_names():
    model = mdpdsl.parse('discount 0\ns --"a|b"--> s reward 4\ns --c--> s reward 8')
    assert values(model, [["state", "action"], ["s", "a|b prob 0.25 | c prob 0.75"]]) == [7]


def test_a_rule_that_is_spelt_like_the_header():
    arrows = "when --action--> s reward 1\nwhen --b--> s\ns --action--> s\ns --b--> s reward 2"
    model = mdpdsl.parse(arrows, discount=0)
    assert values(model, mdpdsl.rules(model).to_frame()) == [1, 2]


PICK = "discount 0\ndef inverse(n) = 1 / n\nvar {}\naction pick(n in 0..3): reward n"


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("x in 0..1", "When;Action\nwhen x >= 1;pick(x + 2)\n\notherwise;pick(1)"),
        ("x in 0..1", ",when,action\n0,x=1,pick(3)\n1,otherwise,pick(1)"),
        ("when in 0..1", "when,action\nwhen when >= 1,pick(3)\notherwise,pick(1)"),
        ("when in 0..1", "when,action\n1,pick(3)\n0,pick(1)"),
        ('when in {"now", "otherwise"}', "when,action\notherwise,pick(3)\nnow,pick(1)"),
    ],
)
def test_tables_with_a_column_called_when(tmp_path, variable, text):
    model, path = mdpdsl.parse(PICK.format(variable)), saved(tmp_path / "r.csv", text)
    assert values(model, path) == [1, 3]
    assert values(model, pd.read_csv(path, sep=None, engine="python")) == [1, 3]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("when y > 0,pick(1)", "y is not defined"),
        ("when x >,pick(1)", ""),
        ("x=7,pick(1)", "there is no state x=7"),
        ("x=0,pik(1)", "there is no action pik"),
        ("x=0,pick", r"pick takes 1 argument\(s\), not 0"),
        ("x=0,pick(9)", "the state x=0 has no action pick"),
        ("x=0,pick(inverse(x))", "this divides by zero, in state x=0"),
        ("x=0,", "a cell is empty"),
    ],
)
def test_a_faulty_rule_is_named_by_its_row(tmp_path, row, message):
    path = saved(tmp_path / "r.csv", f"when,action\nx=1,pick(1)\n\n{row}\notherwise,pick(0)")
    with pytest.raises(mdpdsl.MdpError, match=f"r.csv: error: row 4[:,].*{message}"):
        values(mdpdsl.parse(PICK.format("x in 0..1")), path)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("format", ["table", "markdown", "latex", "json"])
def test_a_form_that_is_not_read_names_those_that_are(tmp_path, format, exact):
    model = mdpdsl.parse(PICK.format("x in 0..1"))
    path = saved(tmp_path / "saved", mdpdsl.evaluate(model, "uniform", exact=exact).render(format))
    with pytest.raises(mdpdsl.MdpError, match=r"save a solution as \.csv, or its rules as"):
        values(model, path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a,x\nb,y", "row 3.*b has no action y"), ("b,x", "no row says what to do in state a")],
)
def test_a_policy_file_that_does_not_fit_says_where(rows, message, tmp_path):
    model = mdpdsl.parse("discount 0.5\na --x--> b\na --y--> a\nb --x--> b")
    (path := tmp_path / "policy.csv").write_text(f"state,action\n{rows}\n")
    with pytest.raises(mdpdsl.MdpError, match=message):
        mdpdsl.evaluate(model, mdpdsl.read_policy(path))
