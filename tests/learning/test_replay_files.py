"""Tables of steps as people save them."""

import pytest

import mdpdsl
from mdpdsl import MdpError

CAFE = mdpdsl.parse(
    """
    discount 0.5
    terminal "the end"
    café --go--> -1
    café --stay--> café
    -1 --go--> "the end"
    """
)
CLEAN = 'café,go,-1.5,-1\n-1,go,2,"the end"\n'


@pytest.fixture
def replay(tmp_path):
    def call(content, model=CAFE, algorithm=None):
        path = tmp_path / "steps.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mdpdsl.learn(model, algorithm, alpha=0.5, replay=path)

    return call


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeffs,a,r,s'\r\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        CLEAN.replace(",", "\t").replace('"', ""),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ",\xa0"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("-1.5", "–3/2"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n", ",,\n") + ",,,,,\n",
        CLEAN.replace('"the end"', "“the end”"),
        "# From the exam\n\n  State, Action, Reward, Next state\n" + CLEAN,
        "S_t\tA_t\tR_{t+1}\tS_{t+1}\n" + CLEAN.replace(",", "\t"),
        "t;s′;r;a;s\n0;-1;-1.5;go;café\n1;the end;+2;go;-1",
        '"café","go","-1.5","-1"\n"-1","go","2","the end"',
        "(café, go, -1.5, -1),\n(-1, go, 2, the end)",
        "| s | a | r | s’ |\n|---|---|--:|---|\n| café | go | -1.5 | -1 |\n|-1|go|2|the end|",
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_every_spelling_gives_the_clean_result(replay, content):
    assert replay(content).estimates.tolist() == [-0.75, 0, 1]


@pytest.mark.parametrize(
    "row",
    [
        "pos=(0,1),go(right),-1,pos=(0,2)",
        '"pos=(0,1)",go(right),-1,"pos=(0,2)"',
        "pos=(0, 1) go(right) -1 pos=(0, 2)",
        "(0,1), go(right), -1, (0,2)",
        "((0,1), go(right), -1, (0,2))",
        "(0,1), right, -1, (0,2)",
    ],
)
def test_places_hold_commas(replay, row):
    assert replay(row, mdpdsl.example("four_by_three")).q("pos=(0,1)", "go(right)") == -0.5


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
def test_states_of_several_variables_hold_commas(replay, separator):
    row = separator.join(["position=1,velocity=−1", "watch", "4", "position=0,velocity=-1"])
    assert replay(row, mdpdsl.example("bouncing_ball")).q("position=1,velocity=-1", "watch") == 2


def test_a_chain_needs_no_actions_and_an_episode_column_ends_episodes(replay):
    walk = mdpdsl.example("random_walk")
    assert replay("D 0 E\nE 1 right", walk, "monte-carlo").value("D") == 0.5
    assert replay("episode s r s'\n1 D 0 E\n2 E 1 right", walk, "monte-carlo").value("D") == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the table is empty"),
        ("s,a,r,s'\n", "no rows under the header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        (CLEAN + "cafe,go,1,-1", r"(?s)steps.csv:3:1: .*no state cafe.*did you mean café"),
        ("café,run,1,-1", "1:6: .* has no action run"),
        ("café,go,one,-1", "must be a number, and is one"),
        ("café,go,nan,-1", "must be a number"),
        ("café,go,1e999,-1", "must lie within"),
        ("café;go;1,000;-1", "two ways"),
        ("café,go,1,5,-1", "decimal with a point"),
        ("café,go,,-1", "row 1, column 3 .*: a cell is empty"),
        ("café,go,-1", "this one has 3"),
        (CLEAN + "café;go;1;-1", "as in the first row"),
        ("the end,go,1,-1", "is terminal"),
        ("s,a,payout,s'\n" + CLEAN, "unknown column, payout"),
        ("s,a,r,s\n" + CLEAN, "column s twice"),
        ("s,a,r\ncafé,go,1", "no column s'"),
        ("s,r,s'\ncafé,1,-1", "does not say what was done"),
    ],
)
def test_a_fault_is_named(replay, content, message):
    with pytest.raises(MdpError, match=message):
        replay(content)


def test_sarsa_asks_for_a_missing_next_action(replay):
    with pytest.raises(MdpError, match="1:1: error: sarsa needs the action taken next"):
        replay("café,stay,1,café", algorithm="sarsa")


def test_costs_stay_costs():
    model = mdpdsl.parse("discount 1\ns --a--> s cost 1\ns --b--> s cost 1")
    result = mdpdsl.learn(model, alpha=1, replay=[("s", "a", 5, "s"), ("s", "b", 2, "s")] * 2)
    assert result.updates["new"].tolist() == [5, 2, 7, 4]
    assert result.actions("s") == ["b"]
