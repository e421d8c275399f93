"""What holds for every public name."""

import doctest
import inspect
import pickle
import re
import subprocess
import sys

import pytest

import mdpdsl
from tests import api_page


@pytest.mark.parametrize("name", api_page.NAMES)
def test_the_docstring_is_whole_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thing, parts = getattr(mdpdsl, name), api_page.sections(name)[1]
    if inspect.isfunction(thing):
        assert "Returns" in parts
        heads = re.findall(r"(?m)^\S[^:\n]*", parts.get("Parameters", ""))
        assert set(inspect.signature(thing).parameters) <= set(re.findall(r"\w+", " ".join(heads)))
    tests = doctest.DocTestFinder().find(thing, globs={"mdpdsl": mdpdsl})
    outcomes = [doctest.DocTestRunner().run(test) for test in tests]
    assert "Examples" in parts
    assert not any(outcome.failed for outcome in outcomes)


def test_the_page_is_up_to_date():
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "run python -m tests.api_page"


CALLS = [
    "solve(example('recycling_robot'))",
    "solve(example('recycling_robot'), 'lp')",
    "solve(example('recycling_robot'), exact=True)",
    "solve(example('recycling_robot'), temperature=1)",
    "solve(example('season_inventory'))",
    "solve(example('season_inventory'), exact=True)",
    "solve(example('maintenance', average=True))",
    "evaluate(example('corner_grid'), 'uniform')",
    "chain(example('weather'), steps=2)",
    "check(example('weather'))",
    "formula(example('stay_or_go'))",
    "explain(example('two_state'))",
    "explain(example('recycling_robot'), state='low')",
    "explain(example('recycling_robot'), method='lp')",
    "trace(example('recycling_robot'))",
    "sweep(example('two_state'), {'gamma': [0.1, 0.2]})",
    "simulate(example('two_state'), seed=1)",
    "learn(example('recycling_robot'), steps=100, seed=1)",
    "bandit(example('slot_machines'), steps=10, runs=2, seed=1)",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_result_has_a_public_type_and_pickles(call):
    result = eval(call, {name: getattr(mdpdsl, name) for name in api_page.NAMES})
    assert getattr(mdpdsl, type(result).__name__) is type(result)
    assert pickle.loads(pickle.dumps(result)).render("json") == result.render("json")


def test_an_answer_does_not_depend_on_what_ran_before():
    """The first round is interpreted as far as it can be, and the second is compiled."""
    script = """
import mdpdsl
from mdpdsl.runtime.kernels import always_compile

def answers():
    for name, options in [
        ("inventory", {}), ("frozen_lake", {}), ("maintenance", {"average": True}),
        ("season_inventory", {}), ("inventory", {"params": {"capacity": 150}}), ("car_rental", {}),
    ]:
        yield mdpdsl.solve(mdpdsl.example(name, **options)).render("json", q=True)

first = list(answers())
always_compile()
assert first == list(answers())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
