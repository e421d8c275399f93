"""The rows that time calls from Python, once the libraries are imported and the input is made."""

import gc
from functools import partial
from pathlib import Path

import numpy as np

import mdpdsl

from . import families, peers, report, timing
from .plan import Plan

FAMILIES = {
    # The states and the discount of the small, the medium and the large case.
    "random_sparse": ((30, 0.9), (10_000, 0.999), (100_000, 0.99)),
    "random_thin": ((50, 0.99), (10_000, 0.9), (1_000_000, 0.9)),
    "many_actions": ((10, 0.9), (500, 0.99), (4_000, 0.95)),
    "chain_with_resets": ((50, 0.99), (10_000, 0.999), (1_000_000, 0.99)),
    "shuffled_grid": ((49, 0.9), (10_000, 0.999), (10_000, 1), (250_000, 0.99)),
    "nearly_acyclic": ((50, 0.9), (10_000, 0.999), (10_000, 1), (500_000, 0.99)),
    "dense": ((20, 0.9), (320, 0.999), (1_000, 0.95)),
    "maze": ((100, 0.999), (12_100, 0.999), (160_000, 0.999)),
    "inventory": ((30, 0.99), (250, 0.99), (2_001, 0.99)),
    "tandem": ((49, 0.999), (10_000, 0.999), (90_000, 0.999)),
}
WITHOUT_COPY = ("dense", "random_sparse")
"""The large case of each is also timed with `copy=False`."""
LP_CASES = (
    # The states, the discount, and the target, which is higher where choices share rows.
    ("car_rental", 441, 0.9, 3),
    ("inventory", 150, 0.99, 3),
    ("savings", 1_000, 0.98, 3),
    ("maze", 10_000, 0.999, 0.8),
    ("tandem", 10_000, 0.999, 0.8),
    ("random_sparse", 500, 0.95, 0.8),
    ("many_actions", 100, 0.9, 0.8),
)
FINALISTS = 3
"""At the large size only the methods that did best at the size before compete."""
LP_AGREEMENT = 1e-3
"""cvxpy's solvers promise no bound, so the textbook LP is not held to the tolerance."""


def run(plan: Plan) -> None:
    for family in FAMILIES:
        _arrays_rows(plan, family)
    for family, states, discount, target in LP_CASES:
        if plan.wants("lp", family):
            _lp_row(plan, family, states // 5 if plan.quick else states, discount, target)
    if plan.wants("formula", "walk"):
        _formula_rows(plan, *((2, 4) if plan.quick else (5, 10)))


def _ours(arrays, discount, method, tolerance, copy=True):
    """The timing, and the absolute error that the tolerance comes to."""

    def work():
        return mdpdsl.solve(arrays.model(discount, copy), method, tolerance=tolerance)

    ours = timing.call("mdpdsl", lambda: (work, lambda solution: solution.values), least=2)
    return ours, 0 if ours.fault else tolerance * max(abs(ours.answer).max(), abs(arrays.R).max())


def _within(error, ours, values):
    return bool(abs(np.asarray(values, float) - ours.answer).max() <= error)


def _case(family, arrays, discount):
    transitions = f"{arrays.P.size:,} transitions"
    return f"{family}, {arrays.P.shape[1]:,} states, {transitions}, discount {discount}"


def _arrays_rows(plan: Plan, family: str) -> None:
    every = [f"QuantEcon {method}" for method in peers.QUANTECON]
    ranked = every = every + [f"mdpsolver {method}" for method in peers.MDPSOLVER]
    cases = FAMILIES[family]
    sizes = ["small", *["medium"] * (len(cases) - 2), "large"]
    for size, (states, discount) in zip(sizes, cases, strict=True):
        if not plan.wants("arrays", family, size) or (plan.quick and size != "small"):
            continue
        methods = ranked[:FINALISTS] if ranked != every and not plan.thorough else ranked
        methods = ["QuantEcon vi"] if discount == 1 else methods if size == "large" else every
        result = _arrays_row(plan, family, states, discount, methods)
        if size == "large" and family in WITHOUT_COPY:
            _arrays_row(plan, family, states, discount, methods, copy=False)
        if size == "medium" and discount < 1:
            ranked = [each.name for each in result.timings] or every


def _arrays_row(plan, family, states, discount, methods, copy=True):
    _warm_up(family)
    arrays = getattr(families, family)(states)
    ours, error = _ours(arrays, discount, "auto", plan.tolerance, copy)

    def prepare(name):
        library, method = name.split(maxsplit=1)
        if library == "QuantEcon":
            return partial(peers.quantecon_values, arrays, discount, method, error), np.asarray
        gc.disable()
        work = partial(
            peers.mdpsolver_model, peers.mdpsolver_lists(arrays), discount, method, error
        )
        return work, lambda model: model.getValueVector()

    def run_method(name, cap):
        return timing.call(name, partial(prepare, name), cap)

    target = 2 if copy and (arrays.P.shape[1] >= 10_000 or arrays.P.size >= 1_000_000) else 1
    agrees = partial(_within, 2 * error, ours)
    result = report.contest(ours, methods, run_method, agrees, target, plan.patience)
    case = _case(family, arrays, discount) + ("" if copy else ", copy=False")
    # Users meet the cost of calls of about a millisecond in a sweep, which has its own rows.
    report.beside("arrays", case, ours, result, target if ours.seconds > 0.002 else 0)
    return result


def _warm_up(family):
    """Import both peers and compile QuantEcon's loops before the forks, and off the clock."""
    import mdpsolver  # noqa: F401

    for method in ("mpi k=1", "pi", "vi"):
        peers.quantecon_values(getattr(families, family)(9), 0.5, method, 0.1)


def _lp_row(plan, family, states, discount, target):
    peers.textbook_lp(families.dense(3), 0.5, None)
    arrays = getattr(families, family)(states)
    ours, error = _ours(arrays, discount, "lp", plan.tolerance)
    solvers = {"cvxpy, Clarabel": "CLARABEL", "cvxpy, HiGHS": "HIGHS"}

    def run_method(name, cap):
        work = partial(peers.textbook_lp, arrays, discount, solvers[name])
        return timing.call(name, lambda: (work, np.asarray), cap)

    agrees = partial(_within, error / plan.tolerance * LP_AGREEMENT, ours)
    result = report.contest(ours, solvers, run_method, agrees, target, plan.patience)
    report.beside("lp", _case(family, arrays, discount), ours, result, target)


def _formula_rows(plan, height, width):
    """Every state's value in a random walk on a grid, which pays 1 in a corner."""
    import stormpy
    import sympy

    count, at = height * width, sympy.Rational(9, 10)
    moves = [
        [
            min(max(state // width + i, 0), height - 1) * width
            + min(max(state % width + j, 0), width - 1)
            for i, j in ((0, 1), (1, 0), (0, -1), (-1, 0))
        ]
        for state in range(count)
    ]
    arrows = [f"{s} --> {t} prob 1/4 reward {int(s == 0)}" for s in range(count) for t in moves[s]]

    def with_mdpdsl():
        found = mdpdsl.formula(mdpdsl.parse("\n".join(["discount 0.9", *arrows])))
        return [found.value(state) for state in range(count)]

    def with_sympy():
        gamma, v = sympy.Symbol("γ"), sympy.symbols(f"v:{count}")
        onward = [sum(v[t] for t in moves[s]) / 4 for s in range(count)]
        found = sympy.solve([int(s == 0) + gamma * onward[s] - v[s] for s in range(count)], v)
        return [found[value] for value in v]

    def with_storm():
        program = stormpy.parse_prism_program("walk.prism")
        question = stormpy.parse_property(f"R=? [ F s = {count} ]", program)
        model = stormpy.build_model[stormpy.RationalFunction](program, question)
        return stormpy.model_checking(model, question).get_value(model.initial_states[0])

    def read(values):
        return values[0].subs(dict.fromkeys(values[0].free_symbols, at))

    def read_storm(value):
        return read([sympy.parse_expr(str(value).replace("^", "**"))])

    steps = [" + ".join(f"g / 4 : (s' = {t})" for t in targets) for targets in moves]
    commands = [f"[] s = {s} -> {step} + 1 - g : (s' = {count});" for s, step in enumerate(steps)]
    lines = ["dtmc", "const double g;", "module walk", f"s : [0..{count}] init 0;", *commands]
    Path("walk.prism").write_text("\n".join([*lines, "endmodule", "rewards s = 0 : 1; endrewards"]))
    contenders = {"sympy.solve": (with_sympy, read), "Storm, parametric": (with_storm, read_storm)}
    ours = timing.call("mdpdsl", lambda: (_afresh(with_mdpdsl), read), least=2)

    def run_method(name, cap):
        work, reader = contenders[name]
        return timing.call(name, lambda: (_afresh(work), reader), max(cap, 10))

    for name in contenders:
        result = report.contest(
            ours, [name], run_method, lambda v: v == ours.answer, 20, plan.patience
        )
        report.beside("formula", f"walk, {count} states", ours, result, 20)


def _afresh(work):
    """SymPy remembers what it has built, which would flatter every run but the first."""
    from sympy.core.cache import clear_cache

    return lambda: clear_cache() or work()
