"""Tables as models. The expected values are worked by hand."""

import pickle
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.data.numerals import readings
from mdpdsl.runtime import limits

HEADER = "state,action,next,prob,reward\n"
BODY = "ok,run,ok,0.5,2\nok,run,usé,0.5,2\nusé,run,usé,1,0\nusé,mend,ok,1,-1\n"
MACHINE = HEADER + BODY
WEATHER = ",sun,rain\nsun,0.9,0.1\nrain,0.5,0.5\n"


@pytest.fixture
def read(tmp_path):
    def call(content, discount=0.5, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mdpdsl.from_table(path, discount, **options)

    return call


def values(model):
    return dict(zip(model.states, mdpdsl.solve(model, exact=True).values, strict=True))


def law(model):
    model = model.exact()
    return {
        model.states[int(state)]: {model.states[t]: p for t, p in model.transitions[row]}
        for state, row in zip(model.state_of, model.row_of, strict=True)
    }


def assert_machine(model):
    assert values(model) == {"ok": Fraction(14, 5), "usé": Fraction(2, 5)}


@pytest.mark.parametrize(
    "content",
    [
        MACHINE,
        "\ufeff" + MACHINE.replace("\n", "\r\n"),
        MACHINE.replace("\n", "\r"),
        MACHINE.replace("\n", "\n\n"),
        MACHINE.replace(",", "\t"),
        MACHINE.replace(",", "  "),
        MACHINE.replace(",", " , "),
        MACHINE.replace(",", ";").replace(".", ","),
        MACHINE.replace("0.5", '"0,5"'),
        MACHINE.replace("0.5", "50%").replace("-1", "−1"),
        MACHINE.replace("0.5", "50").replace(",1,", ",100,"),
        MACHINE.replace("0.5", "1/2").replace("-1", "($1.00)"),
        MACHINE.replace("é", "e\u0301", 1),
        MACHINE.replace("\n", ",,\n"),
        HEADER + "-,-,-,-,-\n" + BODY,
        "sep=;\n" + MACHINE.replace(",", ";"),
        "Machine 4; by shift, 2025\n\n# a comment\n" + MACHINE + "\nSource: the plant, 2025\n",
        MACHINE + "Total,,,3,3\n",
        "FROM,Action,Next State,p(s'|s),Reward ($)\n" + BODY,
        MACHINE.replace("usé,run", HEADER + "usé,run"),
        "|s|a|s'|p|r|\n|-|-|-|-:|-|\n"
        + "".join(f"|{r}|\n" for r in BODY.split()).replace(",", "|"),
        MACHINE.replace("ok,run,ok,0.5,2", "ok,run,ok,0.1,10\nok,run,ok,0.4,0\nok,run,usé,0,7"),
    ],
)
def test_every_way_of_saving_gives_the_clean_result(read, content):
    assert_machine(read(content))


@pytest.mark.parametrize("header", ["", "Zustand,Aktion,Folge,W,Lohn\n", "A title\n"])
def test_columns_name_an_absent_or_unknown_header(read, header):
    assert_machine(read(header + BODY, columns="state,action,next,prob,reward"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the table is empty"),
        (HEADER, "no rows under the header"),
        (BODY, "--columns|columns="),
        (MACHINE.encode("latin-1"), "not UTF-8"),
        (MACHINE.replace("0.5,2", "0,5,2"), "row 2: a row has 5 cells"),
        (MACHINE.replace("-1", ""), r"row 5, column 5 \(reward\): a cell is empty"),
        (MACHINE.replace("-1", "n/a"), r"row 5, column 5 \(reward\): this must be a number"),
        (MACHINE.replace("-1", "1e999"), "must lie within"),
        (MACHINE.replace(",", ";").replace("0.5", "1/2").replace("-1", "1.250"), "two ways"),
        (MACHINE.replace(",", ";").replace(".", ",").replace("-1", "1.250"), "two ways"),
        (MACHINE.replace("mend,ok", "mend,OK"), r"row 5, column 3 \(next\): OK is spelt much like"),
        (MACHINE.replace("usé,run", "usé,Run"), "Run is spelt much like run"),
        (MACHINE.replace("usé,mend", ",mend"), r"row 5, column 1 \(state\): a cell is empty"),
        (MACHINE.replace("usé,mend", '"usé,mend'), "row 5: a quote is never closed"),
        (MACHINE.replace("ok,0.5", "ok,0.4"), "row 2: .* state ok, action run sum to 0.9,"),
        (MACHINE.replace("ok,0.5", "ok,-0.5").replace("é,0.5", "é,1.5"), "cannot be negative"),
        (MACHINE.replace("prob", "odds"), r"column 4 \(odds\): these may be probabilities"),
        ("s,a,r,then\nup,x,1,down\ndown,x,1,up", r"\(then\): this may be the next state"),
        ("s,next,p,reward,cost\na,a,1,2,3", "could both be"),
        ("t,s,r\n0,a,1\n1,b,1\n0,a,1", "row 4, .*time does not go forward"),
        ("From/To,a,b\na,0.9,0.5\nb,0.1,0.5", "it is the columns that sum to 1"),
        (",a,b\na,0.5000,0.4990\nb,0,1", "more than their rounding explains"),
        (",a,b\na,0.5,0.4985\nb,0,1", "more than their rounding explains"),
        (",a,b,c\na,0.33,0.33,0.33\nb,0,1,0\nc,0,0,1", "(?s)sum to 0.99.*more digits"),
        (",a,b\na,1,0\nc,0,1", "row 3: the row c has no column"),
        ("state,to sun,to rain\nsun,0.9,0.1\nrain,0.5,0.5", "no state comes twice"),
        ("0.5,0.5,0\n0,1,0", "2 rows and 3 columns of numbers\n  hint: make it square"),
        (",x,y\na,0.9,0.1\nb,0.5,0.5", "rows are called a, b, but the columns x, y\n.*same labels"),
        (
            ",a,b\na,3,1\nb,2,2",
            "sum to 4, not 1\n.*\n  hint: if these are counts, give counts=True",
        ),
        (",a,b\na,0.5,0.5\nb,0,0", "(?s)state b sum to 0.*1 in its own column"),
        (",a,b\na,0.5000,0.3\nb,0.4990,0.7", r"column 2 \(a\): .* state a sum to 0.999,"),
        (",a,b\n1,0.9,0.1\n0,0.5,0.5", "rows are called 1, 0"),
        (",a,b,Total\na,10,10,21\nb,20,10,30", "row 2, column 4.*may be a total"),
        (",a,b,Gesamt\na,3,1,4\nb,2,5,7", "column 4.*may be a state, or the sums"),
        (",Issuers,a,b\na,812,90,10\nb,95,50,50", 'too many.*"ignore=Issuers"'),
        (",a,b\na,0,0\nb,0,0", "every number in this matrix is 0"),
        (",a,b\na,1/2,2-Jan\nb,0,1", "is the date 2-Jan"),
        (MACHINE.replace("mend,ok", "mend,NA"), "NA is no name"),
        (MACHINE.replace("usé,mend", "Usé,mend"), "Usé is spelt much like usé"),
        ("s,next,p\n1,1.000,1\n2,1,1", "1.000 is spelt much like 1"),
        (MACHINE + "Total,,,3,3.1", "row 6, column 5.*may hold totals, but this column sums to 3"),
    ],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(MdpError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("separator", "half", "written", "meant"),
    [
        (",", "0.5", '"1,250"', 1250),
        (",", "0.5", "1.250", Fraction(5, 4)),
        (";", "0,5", "1,250", Fraction(5, 4)),
        (";", "0,5", "1.250,5", Fraction(2501, 2)),
        (";", "0,5", "1 250 €", 1250),
        (",", "0.5", "0.1234567890123456789012", Fraction("0.1234567890123456789012")),
    ],
)
def test_other_numbers_show_the_decimal_mark(read, separator, half, written, meant):
    rows = [["s", "next", "p", "r"], ["a", "b", "1", written], ["b", "b", "1", half]]
    assert read("\n".join(map(separator.join, rows))).exact().reward.mean[0] == meant


@pytest.mark.parametrize(
    "text", ["1,2,3", "1.2.3", "1 2", "12,34,567", "1e", "²", ".", "(1,2)", "1/0"]
)
def test_these_are_no_numbers(text):
    assert not readings(text)


@pytest.mark.parametrize(
    "content",
    [
        WEATHER,
        "Weather, daily\n" + WEATHER,
        "From,SUN,RAIN\nsun,90,10\nrain,50,50",
        "state,rain,sun,Total\nsun,0.1,0.9,1\nrain,0.5,0.5,1\nTotal,0.6,1.4,2",
        "sun,rain\n0.9,0.1\n0.5,0.5",
        "sun,0.9,0.1\nrain,0.5,0.5",
        '"sun" "rain"\n"sun" 0.9 0.1\n"rain" 0.5 0.5',
        ",sun,rain\nsun,0.9,0.5\nrain,0.1,0.5",
        ",SUN,RAIN,Sum\nsun,90,10,100\nrain,50,50,100",
        ",Total,sun,rain\nsun,1,0.9,0.1\nrain,1,0.5,0.5",
        ",sun,rain\n0,0.9,0.1\n1,0.5,0.5",
        '"","sun","rain"\n"1",0.9,0.1\n"2",0.5,0.5',
        ",from,rain,sun\n0,sun,0.1,0.9\n1,rain,0.5,0.5",
        "No.,state,sun,rain\n1,sun,0.9,0.1\n2,rain,0.5,0.5",
        ",sun,snow,rain\nsun,0.9,0,0.1\nsnow,0,0,0\nrain,0.5,0,0.5",
        ",sun,snow,rain\nsun,0.9,-,0.5\nsnow,-,-,-\nrain,0.1,-,0.5",
        "sun,rain,,remark\n0.9,0.1,sun,dry\n0.5,0.5,rain,wet",
    ],
)
def test_a_matrix_is_a_chain(read, content):
    half, tenth = Fraction(1, 2), Fraction(1, 10)
    expected = {"sun": {"sun": 9 * tenth, "rain": tenth}, "rain": {"sun": half, "rain": half}}
    assert law(read(content, None)) == expected


@pytest.mark.parametrize(
    "content",
    [
        *("0,1\n1,0", ",0,1\n0,0,1\n1,1,0", "i,1,0\n0,1,-\n1,,1", "0,1\n0,1\n1,0"),
        '"0","1"\n"0",0,1\n"1",1,0',
        ",from,0,1\n0,1,1,0\n1,0,0,1",
    ],
)
def test_a_matrix_of_numbered_states(read, content):
    assert law(read(content)) == {"0": {"1": 1}, "1": {"0": 1}}


@pytest.mark.parametrize(
    "content",
    [
        ",a,b,c\na,3,1,0\nb,0,10,30\nc,0,0,0",
        "row_0,a,b,c,All\na,3,1,0,4\nb,0,10,30,40\nAll,3,11,30,44",
        "von,a,b,c,Gesamt\na,3,1,0,4\nb,0,10,30,40\nSumme,3,11,30,44",
        ",a,b,Total,c\na,3,1,4,0\nb,0,10,10,30",
        ",2020\n2010,a,b,c\na,3,1,0\nb,0,10,30",
        ",a,b,c,Total\na,3,1,,4\nb,,10,30,40\nTotal,3,11,30,44",
    ],
)
def test_a_matrix_of_counts(read, content):
    model, quarter = read(content, counts=True), Fraction(1, 4)
    assert law(model) == {"a": {"a": 0.75, "b": quarter}, "b": {"b": quarter, "c": 0.75}}
    assert "counted 44 steps; seen least: state a (4); state b (40)" in model.notes


@pytest.mark.parametrize(
    "content",
    [
        ",none,total\nnone,0.9,0.1\ntotal,0.9,0.1",
        ",none,total\nnone,0.5,0.5\ntotal,0.5,0.5",
        ",none,sum,Total\nnone,0.9,0.1,1\nsum,0.9,0.1,1\nTotal,1.8,0.2,2",
        "s,a,next,p\nnone,go,none,1\ntotal,go,none,1",
    ],
)
def test_a_state_may_be_called_total(read, content):
    assert len(law(read(content))) == 2


@pytest.mark.parametrize(
    ("row", "is_taken"),
    [
        ([0.333, 0.333, 0.333], True),
        ([0.8841, 0.0519, 0.0641], True),
        ([0.999, 0, 0], True),
        ([0.33, 0.33, 0.33], False),
        ([0.5, 0.4985, 0], False),
        ([0.5, 0.25, 0.2499], True),
        ([0.5, 0.25, 0.24987], False),
        ([1 / 3, 1 / 3, 0.33321], False),
        ([0.14285715, 0.2857143, 0.5714286], True),
        ([Fraction(1, 3), Fraction(1, 3), Fraction(3333, 10000)], False),
    ],
)
def test_files_and_arrays_have_one_rule_for_rounding(read, row, is_taken):
    P = [row, [0, 1, 0], [0, 0, 1]]
    text = "\n".join(",".join(map(str, each)) for each in P)
    makers = [lambda: read(text), lambda: mdpdsl.from_arrays(P)]
    if isinstance(row[0], float):
        makers.append(lambda: mdpdsl.from_arrays(np.array(P, np.float32)))
    for make in makers:
        if is_taken:
            model = make()
            assert model.transitions[0][0][1] == pytest.approx(row[0] / sum(row))
            assert "by rounding" in model.notes[0]
        else:
            with pytest.raises(MdpError, match=r"state 0.* sum to"):
                make()


@pytest.mark.parametrize("size", [3, 1500])
def test_rows_that_were_scaled_in_single_precision(size):
    P = np.random.default_rng(1).random((size, size), np.float32)
    P /= P.sum(axis=1, keepdims=True)
    model = mdpdsl.from_arrays(P, np.ones(size, np.float32), 0.99)
    assert mdpdsl.solve(model).values == pytest.approx(100, rel=1e-9)


def test_a_column_of_a_matrix_may_be_ignored(read):
    model = read("Rates\n,Issuers,a,b\na,812,90,10\nb,95,50,50", columns="ignore=issuers")
    assert law(model)["b"] == {"a": 0.5, "b": 0.5}


def test_labels_may_look_like_headings(read):
    assert law(read("state,S,A,R\nS,0,1,0\nA,0,0,1\nR,1,0,0"))["R"] == {"S": 1}


def test_ratings_with_rounding_and_columns_that_have_no_row(read):
    model = read(
        "One-year transition rates (%), made up\nFrom/to,A,BBB,CCC/C,D,NR\n"
        "A,88.41,5.19,0.01,0.05,6.35\nBBB,3.33,86.47,0.1,0.16,9.93\n"
        "CCC/C,0.00,0.18,43.51,40.98,15.33\n\nSources: none. NR--Not rated.\n"
    )
    assert law(model)["A"]["NR"] == Fraction(635, 10001)
    assert model.notes[-1] == "never left, and so terminal: D, NR"
    assert "2 rows miss 100 by rounding" in model.notes[-2]
    assert model.transitions[0][0][1] == pytest.approx(8841 / 10001, rel=1e-14)


@pytest.mark.parametrize(
    "content",
    [
        "episode,s,r,next\n1,a,1,b\n1,b,4,end\n2,b,0,end",
        "episode,t,s,r\n1,0,a,1\n2,0,b,0\n1,1,b,4",
        "episode,s,r\n1,a,1\n1,b,4\n1,end,\n2,b,0\n2,end,NA",
        "s,r\na,1\nb,4\nend,\nb,0\nend,",
        "s,r,done\na,1,False\nb,4,True\nb,0,True\na,9,False",
        "obs,reward,next_obs,terminated\na,1,b,0\nb,4,a,1\nb,0,b,1",
        "episode,s,r,truncated\n1,a,1,0\n1,b,4,0\n2,b,0,0\n3,a,50,1",
        "s,next,r,count\na,b,1,7\nb,end,4,20\nb,end,0,20",
    ],
)
def test_episodes_do_not_run_into_each_other(read, content):
    assert values(read(content)) == {"a": 2, "b": 2, "end": 0}


def test_a_log_keeps_each_reward_and_says_what_it_counted(read):
    model = read("s,a,r,sp,who\n1,x,0,1.0,me\n1,x,6,1,me\n1,x,6,1,me\n1,y,1,1,me")
    assert {o.reward: p for o, p in model.exact().outcomes.walk()(0).items()} == {
        0: Fraction(1, 3),
        6: Fraction(2, 3),
    }
    assert model.notes == (
        "these columns are ignored: who",
        "counted 4 steps; seen least: state 1, action y (1); state 1, action x (3)",
    )


@pytest.mark.parametrize("content", ["state\na\nb\na\na", "Day,State\n1,a\n2,b\n3,a\n4,a"])
def test_a_list_of_states_is_a_log(read, content):
    assert law(read(content)) == {"a": {"a": 0.5, "b": 0.5}, "b": {"a": 1}}


def test_costs_are_minimised(read):
    assert values(read("s,a,next,p,cost\nx,dear,x,1,5\nx,cheap,x,1,2")) == {"x": 4}


def test_many_distinct_numbers_with_decimal_commas(read):
    rows = "".join(f"a;a;{k},5\n" for k in range(30_000))
    assert read("s;next;r\n" + rows).reward.mean[0] == pytest.approx(15_000, rel=1e-12)


def test_data_frames(read, tmp_path):
    read(MACHINE)
    frame = pd.read_csv(tmp_path / "table.csv")
    for given in (frame, frame.set_index(["state", "action"]), frame.astype({"next": "category"})):
        assert_machine(mdpdsl.from_table(given, 0.5))
    assert_machine(mdpdsl.from_table(pd.DataFrame(frame.values), 0.5, columns=frame.columns))
    for labels in ([0, 1], ["0", "1"]):
        square = pd.DataFrame([[0, 1], [1, 0]], labels, labels)
        assert law(mdpdsl.from_table(square)) == {"0": {"1": 1}, "1": {"0": 1}}
    with pytest.raises(MdpError, match=r"row 2, column 5 \(reward\): a cell is empty"):
        mdpdsl.from_table(frame.replace(2, np.nan).iloc[::-1].reset_index(drop=True)[1:], 0.5)


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = [line.split(",") for line in MACHINE.split()]
    for row in [["Machine"], [], rows[0], *([*r[:3], *map(float, r[3:])] for r in rows[1:])]:
        book.active.append([None, *row])
    book.create_sheet("Cover").append(["Made on Monday"])
    book.save(path)
    assert_machine(mdpdsl.from_table(path, 0.5))
    book["Cover"].append(["by", "me"])
    book.save(path)
    with pytest.raises(MdpError, match=r"(?s)several sheets.*book.xlsx#Sheet"):
        mdpdsl.from_table(path, 0.5)
    assert_machine(mdpdsl.from_table(f"{path}#Sheet", 0.5))
    book.active["F5"] = "two"
    book.save(path)
    with pytest.raises(MdpError, match=r"row 5, column 6 \(reward\)"):
        mdpdsl.from_table(f"{path}#Sheet", 0.5)
    book.active["XFD1000000"] = 1
    book.save(path)
    with pytest.raises(MdpError, match="reaches XFD1000000"):
        mdpdsl.from_table(path, 0.5)
    path.write_text(MACHINE, "utf-8")
    with pytest.raises(MdpError, match="cannot be read as a workbook"):
        mdpdsl.from_table(path, 0.5)


def test_the_size_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_CELLS", 20)
    with pytest.raises(MdpError, match="more than 20 cells"):
        read(MACHINE)


def test_the_file_is_read_once(read):
    model = read(MACHINE)
    read(WEATHER)
    assert_machine(pickle.loads(pickle.dumps(model)))
    assert_machine(mdpdsl.parse(mdpdsl.dumps(model)))


def test_a_chain_from_one_array():
    model = mdpdsl.from_arrays([[0.9, 0.1], [0.5, 0.5]])
    assert law(model)["1"] == {"0": Fraction(1, 2), "1": Fraction(1, 2)}


def test_arrays_are_matched_by_their_labels():
    P = pd.DataFrame([[0.5, 0.5], [1, 0]], ["up", "down"], ["down", "up"])
    R = pd.Series({"down": 7, "up": 3})
    model = mdpdsl.from_arrays(P, R, 1, start="up", terminal={"down": 1})
    assert values(model) == {"up": 7, "down": 1}
    assert model.start.tolist() == [1, 0]
    assert mdpdsl.from_arrays(P, terminal="down").is_terminal.tolist() == [False, True]
    assert mdpdsl.from_arrays(P, start={"down": 0.75, "up": 0.25}).start.tolist() == [0.25, 0.75]
    by_action = pd.DataFrame({"b": [0, 1], "a": [0, 2]}, ["down", "up"])
    model = mdpdsl.from_arrays([P, P], by_action, 0, actions=["a", "b"])
    assert mdpdsl.solve(model).actions("up") == ["a"]
    with pytest.raises(MdpError, match="R is labelled down, top"):
        mdpdsl.from_arrays(P, R.rename({"up": "top"}), 0.5)
    with pytest.raises(MdpError, match="label or an index"):
        mdpdsl.from_arrays(pd.DataFrame(np.eye(2), [1, 2], [1, 2]), start=1)


def test_a_frame_whose_numbered_rows_were_reordered_is_no_matrix():
    frame = pd.DataFrame([[0.9, 0.1], [0.5, 0.5]], columns=["sun", "rain"])
    assert mdpdsl.chain(mdpdsl.from_table(frame)).stationary[0] == pytest.approx(5 / 6)
    with pytest.raises(MdpError, match="were reordered"):
        mdpdsl.from_table(frame.sort_values("sun"))


def test_of_several_faulty_columns_the_same_one_is_named_in_every_run(read):
    header = "state,next,prob,final_value,terminal_value,start_probability\n"
    with pytest.raises(mdpdsl.MdpError, match=r"\(start_probability\): this is given twice for a"):
        read(header + "a,a,0.5,1,1,1\na,b,0.5,1,1,1\n")
