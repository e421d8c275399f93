"""What is only the working of an answer is shown on request."""

import mdpdsl


def test_a_constrained_answer_keeps_its_occupancies_and_biases_back():
    found = mdpdsl.solve(mdpdsl.example("maintenance", average=True))
    for word in ("occupancy", "bias"):
        assert word not in found.render()
        assert word in found.render(whole=True) and word in found.render("csv")


def test_a_trace_keeps_its_convergence_back():
    found = mdpdsl.trace(mdpdsl.example("two_state"))
    assert "Convergence" not in found.render() and "Convergence" in found.render(whole=True)


def test_a_learner_leads_with_how_it_did():
    found = mdpdsl.learn(mdpdsl.example("mini_chain"), steps=5, seed=1)
    assert found.render().startswith("Not converged")
