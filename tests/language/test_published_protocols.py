"""The benchmark's models of the PRISM suite have the published sizes and values."""

import pytest

import mdpdsl
from mdpdsl.compiler.state_space import explorer
from tests.benchmarks.protocols import MODELS, PROTOCOLS
from tests.benchmarks.timed import prism_text


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_small_size_is_as_published(name, monkeypatch):
    monkeypatch.setattr(explorer, "WORTH_LOOKING_UP", 20)
    settings, states, value = PROTOCOLS[name].small
    model = mdpdsl.load(MODELS / f"{name}.mdp", params=settings)
    assert len(model.states) == states
    assert mdpdsl.solve(model).start_value == pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize("name, parameter, size", [("network", "c", 5), ("polling", "N", 4)])
def test_a_chain_with_rates_matches_storm(name, parameter, size, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    (tmp_path / "chain.sm").write_text(prism_text(name, size), "utf-8")
    program = stormpy.parse_prism_program(str(tmp_path / "chain.sm"), prism_compatibility=True)
    question = stormpy.parse_property("R=? [ LRA ]", program)
    chain = stormpy.build_model[stormpy.Rational](program, question)
    wanted = stormpy.model_checking(chain, question).get_value(chain.initial_states[0])
    model = mdpdsl.load(MODELS / f"{name}.mdp", params={parameter: size})
    assert len(model.states) == chain.nr_states
    assert mdpdsl.solve(model).start_value == pytest.approx(float(wanted), rel=1e-12)
