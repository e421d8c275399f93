import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.model.unrolled import unrolled
from mdpdsl.model.untimed import untimed

SMALLER = {"car_rental": {"room": 6}, "lot_sizing": {"room": 30, "mean": [2, 4, 6, 4]}}
"""At full size they have millions of rows."""
NO_TABLE = {
    "maintenance": "constraint",
    "ten_armed_testbed": "differ from run to run",
}


def criterion(model):
    kind, discount, horizon, _ = model.criterion
    return (
        {"average": True}
        if kind == "average"
        else {"discount": discount, "horizon": horizon or None}
    )


def transitions(model):
    return model.transitions.take(model.row_of).matrix(len(model.states))


@pytest.mark.parametrize("name", mdpdsl.examples())
def test_a_bundled_model_survives_csv(name, tmp_path):
    model, path = mdpdsl.example(name, SMALLER.get(name)), tmp_path / "model.csv"
    if name in NO_TABLE:
        with pytest.raises(MdpError, match=NO_TABLE[name]):
            mdpdsl.convert(model, path)
        assert not list(tmp_path.iterdir())
        return
    mdpdsl.convert(model, path)
    model = unrolled(model) if model.depends_on_time else model
    back = mdpdsl.from_table(path, **criterion(model))
    assert back.states == model.states and back.minimise == model.minimise
    assert np.array_equal(
        np.array(back.actions)[back.action_of], np.array(model.actions)[model.action_of]
    )
    # A table pays what flows at each event, which comes to the same without time.
    back, model = untimed(back), untimed(model)
    assert abs(transitions(back) - transitions(model)).max() < 1e-12
    for part in ("first_choice", "start", "terminal_values", "values_at_the_end"):
        np.testing.assert_allclose(getattr(back, part), getattr(model, part), atol=1e-14)
    np.testing.assert_allclose(back.reward.mean, model.reward.mean, rtol=1e-11, atol=1e-12)


def test_names_stay_text_and_rewards_keep_their_law(tmp_path):
    text = 'discount 0.5\n"=a|b" --"x_%"--> "=a|b" prob 1/3 reward 3 | "=a|b" prob 2/3 reward 0'
    for ending in ("csv", "md", "tex", "mdp"):
        mdpdsl.convert(mdpdsl.parse(text), tmp_path / f"m.{ending}")
    assert "\n'=a|b,x_%,'=a|b,0.3333333333333333,3\n" in (tmp_path / "m.csv").read_text()
    assert r"| =a\|b | x\_% | =a\|b | 1/3 | 3 |" in (tmp_path / "m.md").read_text()
    assert r"x\_\% & =a\textbar{}b & $\frac{1}{3}$ & $3$" in (tmp_path / "m.tex").read_text()
    for model in (mdpdsl.from_table(tmp_path / "m.csv", 0.5), mdpdsl.load(tmp_path / "m.mdp")):
        assert mdpdsl.solve(model).value("=a|b") == pytest.approx(2)


def test_no_input_and_no_model_is_overwritten(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"t.csv": "s,next,p\na,a,1\n", "m.mdp": 'param p = column("t.csv", "p")\na --> a\n'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.csv").symlink_to("t.csv")
    for words in (
        "convert t.csv --output t.csv",
        "convert t.csv --output link.csv",
        "convert m.mdp --output m.mdp",
        "convert m.mdp --output t.csv",
        "convert m.mdp --output m.doc",
        "examples gambler --output m.mdp",
    ):
        done = run(*words.split())
        assert done.exit_code == 1 and "cannot write" in done.stderr
    assert {name: (tmp_path / name).read_text() for name in files} == files
