"""Every command on every kind of model gives the value worked by hand, or a stated refusal.

All kinds are forms of one machine. Work pays 1 in state 0, and moves it to 1 with chance 1/2.
There it pays 3, and stays. Rest pays 5/4, and leads to 0.

`python -m tests.test_commands_against_kinds` prints the table for docs/commands.md.
"""

import pickle
from contextlib import nullcontext
from pathlib import Path

import highspy
import numpy as np
import pytest

import mdpdsl
from mdpdsl.model.untimed import untimed
from tests.language.test_factoring import always_factored

MACHINE = """
param bonus = 0 ~ normal(0, 1e-9)
var x in 0..1
action work:
    up ~ {draw}
    x' = min(1, x + up)
    {word} {sign}(1 + 2 * x + bonus + {extra})
    measure worked = 1
    {more}
action rest:
    x' = 0
    {word} {sign}5/4
    {more}
"""
RACE = """
param bonus = 0 ~ normal(0, 1e-9)
discount rate 1
var x in 0..1
start x = 0
action work:
    reward 1 + 2 * x + bonus
    at rate 1:
        x' = 1
action rest:
    reward 5/4
    at rate 1:
        x' = 0
"""
TABLE = [("s", "a", "next", "p", "r"), (0, "work", 0, 0.5, 1), (0, "work", 1, 0.5, 1)]
TABLE += [(1, "work", 1, 1, 3), (0, "rest", 0, 1, 1.25), (1, "rest", 0, 1, 1.25)]
P, R = [[[0.5, 0.5], [0, 1]], [[1, 0], [1, 0]]], [[1, 1.25], [3, 1.25]]


def machine(head, start="start x = 0", **changes):
    parts = {"draw": "bernoulli(1/2)", "word": "reward", "sign": "", "extra": 0, "more": ""}
    head += "\nfeatures [x, 3 - time]" * ("horizon" in head)
    return lambda: mdpdsl.parse(f"{head}\n{start}" + MACHINE.format(**parts | changes))


# At discount 1/2, V(1) = 6 and V(0) = 1 + (V(0) + 6) / 4. With 3, 2 and 1 steps left, V(1) is 9, 6
# and 3, and V(0) is 89/16, 25/8 and 5/4. If work also pays the time, they are 12, 9, 5 and 17/2,
# 6, 3. With one unit of work, the occupancies are 2/3 and 1/3 of work, and 1 of rest.
# Steps that take 2 are discounted by 1/4: V(1) = 4, and V(0) = 1 + (V(0) + 4) / 8. With rates,
# (1 + 1) V(1) = 3 + V(1) and (1 + 1) V(0) = 1 + V(1).
KINDS = {
    "a discount": (machine("discount 1/2"), 10 / 3),
    "costs": (machine("discount 1/2", word="cost", sign="-"), -10 / 3),
    "discount 1": (machine("discount 1", more="stop ~ bernoulli(1/2)\n    if stop: end"), 10 / 3),
    "`average`": (machine("average"), 3),
    "a horizon": (machine("horizon 3"), 89 / 16),
    "`time`": (machine("horizon 3", extra="time"), 17 / 2),
    "`states reachable` under a horizon": (
        machine(
            "horizon 3\nvar n in 0..3\nstates reachable", "start x = 0, n = 0", more="n' = n + 1"
        ),
        89 / 16,
    ),
    "`time` and `states reachable`": (machine("horizon 3\nstates reachable", extra="time"), 17 / 2),
    "constraints": (machine("discount 1/2\nconstraint worked <= 1"), 35 / 12),
    "factored transitions": (machine("discount 1/2"), 10 / 3),
    "draws in doubles": (machine("discount 1/2", draw="poisson(log(2))"), 10 / 3),
    "durations": (machine("discount 1/2", more="duration 2"), 12 / 7),
    "durations and `average`": (machine("average", more="duration 2"), 3 / 2),
    "rates": (lambda: mdpdsl.parse(RACE), 2),
    "real values": (machine("discount 1/2", draw="interpolated(1/2, linspace(-1, 2, 4))"), 10 / 3),
    "`log(0)`": (machine("discount 1/2\naction idle: reward log(0)"), 10 / 3),
    "a state worth -inf": (
        machine(
            "discount 1/2\nvar y in 0..1\naction leap:\n    y' = 1\n    reward 9 + log(1 - y)",
            "start x = 0, y = 0",
            more="reward log(1 - y)",
        ),
        10 / 3,
    ),
    "a table": (lambda: mdpdsl.from_table(TABLE, 0.5), 14 / 3),
    "arrays": (lambda: mdpdsl.from_arrays(P, R, 0.5, layout="actions", start=0), 10 / 3),
}


def from_start(model, value_in):
    starts = np.flatnonzero(model.start)
    return sum(model.start[s] * float(value_in(model.states[int(s)])) for s in starts)


def by_occupancies(model):
    steps = model.steps() if model.depends_on_time else [untimed(model)]
    rewards = np.concatenate([step.reward.mean for step in steps])
    return mdpdsl.solve(model, method="lp").occupancy @ rewards


def by_formula(model):
    found = mdpdsl.formula(model, symbols=[])
    return from_start(model, found.value)


def by_trace(model):
    found = mdpdsl.trace(model, steps=model.criterion.horizon or 100)
    gains = found.values[-1] - found.values[-2]
    values = np.nan_to_num(gains if model.criterion.is_average else found.values[-1])
    return model.start @ values[: len(model.states)]


def by_chain(model):
    """The mean reward at each step, under the distribution that the chain has then."""
    policy, steps = mdpdsl.solve(model).policy, model.criterion.horizon or 40
    if model.timing:
        # State 0 is left at the rate 1, or else after two steps of 2, on average.
        expected = 1 if model.timing.is_race.any() else 4
        assert mdpdsl.chain(model, policy).time_spent[0] == pytest.approx(expected)
        return None
    shares = mdpdsl.chain(model, policy, steps=steps, each=True).each_step
    schedule = policy.schedule() if policy.schedule else [policy] * steps
    paid = [shares[t] @ p.rows.expect(p.model.reward.mean) for t, p in enumerate(schedule)]
    return paid[-1] if model.criterion.is_average else paid @ model.discount ** np.arange(steps)


def by_check(model):
    """With all of its variables, a state is Markov."""
    assert mdpdsl.check(model, [v.name for v in model.states.variables]).difference is None


def by_sweep(model):
    vary = {"bonus": [0]} if "bonus" in model.parameters else {"γ": [0.5]}
    return mdpdsl.sweep(model, vary).start_values[0]


def by_draws(model):
    """Next to nothing is uncertain."""
    (found,) = mdpdsl.sweep(model, draws=4, seed=1, policy="nominal").summary
    return found.mean


def by_simulation(model):
    found = mdpdsl.simulate(model, "optimal", episodes=4000, seed=1)
    assert found.mean_return.mean == pytest.approx(found.exact, rel=0.03)
    return found.exact


def by_learning(model, **settings):
    found = mdpdsl.learn(model, steps=40_000, seed=1, **settings)
    learned = found.gain.mean if found.gain else from_start(model, found.value)
    assert learned == pytest.approx(mdpdsl.solve(model).start_value, rel=0.05)


def features_for(model):
    """Under a horizon, the model's own. Otherwise one for each state."""
    return True if model.criterion.horizon else np.identity(len(model.states))


def by_features(model):
    if not model.criterion.horizon:
        return by_learning(model, features=features_for(model))
    found = mdpdsl.learn(model, policy="optimal", features=features_for(model), seed=1)
    assert found.weights == pytest.approx(found.linear.limit.weights, rel=0.05)
    return None


def by_approximation(model, policy=None):
    found = mdpdsl.approximate(model, policy, features=features_for(model))
    errors = (found.values - found.true_values).astype(float)
    if not model.criterion.horizon:
        assert abs(errors[found.state_weights > 0]).max() <= 1e-6 or found.gain_bound
    elif policy is None:
        assert errors.min() >= -1e-6
    return found.gain_bound or found.truth.start_value


def by_marking(model):
    state = model.states[int(model.start.argmax())]
    value = mdpdsl.solve(model).value(state)
    rows = [("student", "state", "value"), ("right", state, value), ("wrong", state, value + 1)]
    assert [each.right for each in mdpdsl.mark(model, rows).students.values()] == [1, 0]


def by_picture(model):
    picture = mdpdsl.draw(model, solution=True, kind="graph")
    value = picture.solution.values[model.start.argmax()]
    assert str(int(abs(value))) in picture.render("dot")
    return picture.solution.start_value


def by_table(model):
    mdpdsl.convert(model, "model.csv")
    kind, discount, horizon, _ = model.criterion
    criterion = {"discount": discount, "horizon": horizon or None}
    back = mdpdsl.from_table("model.csv", **{"average": True} if kind == "average" else criterion)
    return mdpdsl.solve(back).start_value


def by_program_file(model):
    mdpdsl.convert(model, "model.lp")
    solver = highspy.Highs()
    solver.silent()
    solver.readModel("model.lp")
    solver.run()
    return solver.getObjectiveValue()


def by_gymnasium(model):
    criterion = {"average": True} if model.criterion.is_average else {"discount": model.discount}
    back = mdpdsl.from_gymnasium(mdpdsl.to_gymnasium(model), **criterion)
    return model.sign * mdpdsl.solve(back).start_value


def solved(change=lambda model: model, **options):
    return lambda model: mdpdsl.solve(change(model), **options).start_value


COMMANDS = {
    "`solve`": solved(),
    "`solve --exact`": solved(exact=True),
    "`solve --method vi`": solved(method="vi"),
    "`solve --method pi`": solved(method="pi"),
    "`solve --method lp`": by_occupancies,
    "`solve --rules`": lambda model: mdpdsl.evaluate(model, mdpdsl.rules(model)).start_value,
    "`evaluate`": lambda model: mdpdsl.evaluate(model, "optimal").start_value,
    "`sweep`": by_sweep,
    "`sweep --draws`": by_draws,
    "`chain`": by_chain,
    "`check`": by_check,
    "`formula`": by_formula,
    "`explain`": lambda model: from_start(model, mdpdsl.explain(model).value),
    "`explain --method lp`": lambda model: mdpdsl.explain(model, method="lp").dual_objective,
    "`trace`": by_trace,
    "`mark`": by_marking,
    "`simulate`": by_simulation,
    "`learn`": by_learning,
    "`learn --features`": by_features,
    "`approximate`": by_approximation,
    "`approximate --policy`": lambda model: by_approximation(model, "optimal"),
    "`draw`": by_picture,
    "`convert` to `.mdp`": solved(lambda model: mdpdsl.parse(mdpdsl.dumps(model))),
    "`convert` to `.csv`": by_table,
    "`convert` to `.lp`": by_program_file,
    "`linear_program`": lambda model: mdpdsl.linear_program(model).solve(),
    "`to_arrays`": solved(lambda model: mdpdsl.from_arrays(**mdpdsl.to_arrays(model))),
    "`to_gymnasium`": by_gymnasium,
    "`pickle`": solved(lambda model: pickle.loads(pickle.dumps(model))),
}
REFUSALS = [
    (
        ["constraints"],
        [
            "`solve --method vi`",
            "`solve --method pi`",
            "`formula`",
            "`explain`",
            "`trace`",
            *("`learn`", "`learn --features`", "`approximate`"),
        ],
        "cannot honour|does not follow from Bellman|cannot keep to",
        "The optimum does not follow from Bellman's equations. The last five work with `--policy`",
    ),
    (
        ["constraints"],
        ["`convert` to `.csv`", "`to_arrays`", "`to_gymnasium`"],
        "cannot hold the constraint",
        "These forms have no place for one",
    ),
    (
        ["draws in doubles", "`log(0)`", "a state worth -inf"],
        ["`solve --exact`", "`formula`", "`explain`", "`explain --method lp`"],
        "computed in double precision|which is worth -inf",
        "Numbers such as `exp(-2)` are not fractions, so no command takes `--exact`",
    ),
    (
        ["durations", "rates", "durations and `average`"],
        ["`to_gymnasium`"],
        "time",
        "Its agents discount every step alike",
    ),
    (
        ["a table", "arrays"],
        ["`sweep --draws`"],
        "nothing to draw",
        "Nothing in them is uncertain, unless a table is a log or holds counts",
    ),
    (
        ["a state worth -inf"],
        [
            *("`trace`", "`learn`", "`convert` to `.mdp`", "`convert` to `.csv`"),
            *("`convert` to `.lp`", "`linear_program`", "`to_gymnasium`"),
            *("`learn --features`", "`approximate`", "`approximate --policy`"),
        ],
        "which is worth -inf",
        "They work with finite numbers. `trace` works under a horizon",
    ),
]
"""The kinds, the commands, what the error says, and the reason for the docs."""

FORMS = ("`learn --features`", "`approximate --policy`")


def table():
    rows = []
    for kinds, which, _, why in REFUSALS:
        plain = [kind for kind in kinds if " and " not in kind]
        commands = [command for command in which if command not in FORMS]
        rows.append(f"| {', '.join(plain)} | {', '.join(commands)} | {why} |")
    return "\n".join(["| A model with | Is refused by | Because |", "|---|---|---|", *rows])


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_command_on_a_kind(kind, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, value = KINDS[kind]
    refusals = [why for k, commands, why, _ in REFUSALS if kind in k and command in commands]
    with always_factored() if kind == "factored transitions" else nullcontext():
        model = make()
        assert model.transitions.is_factored == (kind == "factored transitions")
        with pytest.raises(mdpdsl.MdpError, match=refusals[0]) if refusals else nullcontext():
            found = COMMANDS[command](model)
            assert refusals or found is None or float(found) == pytest.approx(value, rel=1e-6)


def test_the_docs_have_the_refusals():
    assert table() in (Path(__file__).parents[1] / "docs/commands.md").read_text("utf-8")


if __name__ == "__main__":
    print(table())
