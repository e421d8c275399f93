"""`sweep` over many points of a small model, beside a hand-written loop over the points.

The processes run before anything large is imported: a child's peak starts from its parent's size.
"""

import csv
import random
import subprocess
from fractions import Fraction
from functools import partial
from itertools import product
from math import inf, isnan, nan, prod
from typing import NamedTuple

from . import peers, report, timing
from .plan import Plan
from .processes import MDPDSL, MODELS, PEER

MOST_GROWTH = 1.2
"""Of the time and the memory for each point, from one size to the next."""
MEMORY_NOISE = 5
"""In megabytes."""


class Case(NamedTuple):
    model: str
    ranges: dict[str, tuple[str, str]]
    grids: tuple[tuple[int, ...], ...]
    """How many values each parameter takes, at three sizes. The peer meets the middle one."""
    quick_grids: tuple[tuple[int, ...], ...]
    methods: dict[str, str]
    target: float

    @property
    def path(self) -> str:
        return str(MODELS / f"{self.model}.mdp")


CASES = (
    Case(
        "cohort",
        {"onset": ("0.05", "0.1"), "hazard": ("2", "6"), "quality": ("0.5", "0.8")},
        ((10, 10, 10), (25, 20, 20), (50, 50, 40)),
        ((2, 2, 2), (3, 3, 2), (3, 3, 3)),
        {"NumPy loop": "backwards"},
        2,
    ),
    Case(
        "shop",
        {"holding": ("0.2", "1"), "mean": ("3", "6")},
        ((40, 25), (100, 100), (400, 250)),
        ((3, 3), (5, 4), (6, 5)),
        {f"QuantEcon {method}": method for method in peers.QUANTECON},
        1,
    ),
)


def run(plan: Plan) -> None:
    ways = {"process": _process, "grid": _grid, "random": _random, "growth": _growth}
    for way, rows in ways.items():
        for case in CASES:
            if plan.wants("many", case.model, way):
                rows(plan, case, case.quick_grids if plan.quick else case.grids)
    if plan.wants("many", "cohort", "draws"):
        _draws(100 if plan.quick else 10_000)


def _draws(count):
    words = f"--draws={count}", "--seed=1", "--policy=treat", "--policy=wait"
    command = [*MDPDSL, "sweep", str(MODELS / "cohort_draws.mdp"), *words]
    ours = timing.process("mdpdsl", command, least=2)
    title = f"cohort, {count:,} draws, two policies, whole process"
    report.alone("many", title, ours, "about 2 s", ours.seconds < 2.5)


def _axes(case, counts):
    spans = zip(case.ranges.items(), counts, strict=True)
    return {name: peers.evenly_spaced(*ends, count) for (name, ends), count in spans}


def _complete(timed):
    is_short = not timed.fault and any(map(isnan, timed.answer))
    return timed._replace(fault="a point has no answer") if is_short else timed


def _beside(plan, case, title, ours, run_method):
    """Answers are lists of start values. `run_method` takes a name, an error and a cap."""
    error = 0 if ours.fault else plan.tolerance * max(map(abs, ours.answer))

    def agrees(values):
        return all(abs(a - b) <= 2 * error for a, b in zip(ours.answer, values, strict=True))

    def run_peer(name, cap):
        return run_method(name, error, cap)

    result = report.contest(ours, case.methods, run_peer, agrees, case.target, plan.patience)
    report.beside("many", f"{case.model}, {title}", ours, result, case.target)


def _with_values(name, command, cap=timing.OUR_CAP, least=1):
    """Time a process that prints CSV. Its values, in full, come from a further run."""
    timed = timing.process(name, command, cap, least)
    if timed.fault:
        return timed
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as again:
        values = [float(row["start_value"] or nan) for row in csv.DictReader(again.stdout)]
    return _complete(timed._replace(answer=values))


def _process(plan, case, grids):
    command = [*MDPDSL, "sweep", case.path, "--format=csv", f"--tolerance={plan.tolerance}"]
    spans = []
    for (name, (low, high)), count in zip(case.ranges.items(), grids[1], strict=True):
        step = (Fraction(high) - Fraction(low)) / (count - 1)
        command.append(f"--vary={name}={low}..{high}:{step}")
        spans.append(f"{name},{low},{high},{count}")

    def run_method(name, error, cap):
        script = [*PEER, "grid_script", case.model, case.methods[name], str(error), *spans]
        return _with_values(name, script, max(cap, 10))

    title = f"a grid of {prod(grids[1]):,} points, whole process"
    _beside(plan, case, title, _with_values("mdpdsl", command, least=2), run_method)


def _sweep(plan, case, **where):
    """Reading the model is on the clock."""
    from mdpdsl import load, sweep

    def work():
        return sweep(load(case.path), tolerance=plan.tolerance, **where).start_values

    return _complete(timing.call("mdpdsl", lambda: (work, lambda v: v.ravel().tolist()), least=2))


def _call(plan, case, title, points, where):
    loop = peers.LOOPS[case.model]

    def run_method(name, error, cap):
        loop(points[:1], case.methods[name], error)  # Import and compile off the clock.
        work = partial(loop, points, case.methods[name], error)
        return timing.call(name, lambda: (work, list), cap, least=2)

    _beside(plan, case, f"{title}, from Python", _sweep(plan, case, **where), run_method)


def _grid(plan, case, grids):
    axes = _axes(case, grids[1])
    points = list(product(*axes.values()))
    _call(plan, case, f"a grid of {len(points):,} points", points, {"vary": axes})


def _random(plan, case, grids):
    rng, ranges = random.Random(1), [tuple(map(float, ends)) for ends in case.ranges.values()]
    points = [[rng.uniform(*ends) for ends in ranges] for _ in range(prod(grids[1]))]
    table = [dict(zip(case.ranges, point, strict=True)) for point in points]
    _call(plan, case, f"{len(points):,} random points", points, {"points": table})


def _growth(plan, case, grids):
    before, points_before = report.Timing("", inf, inf), 1
    for counts in grids:
        ours = _sweep(plan, case, vary=_axes(case, counts))
        most = MOST_GROWTH * prod(counts) / points_before
        is_lean = ours.megabytes <= most * max(before.megabytes, MEMORY_NOISE)
        is_met = is_lean and ours.seconds <= most * before.seconds
        target = f"{most:.3g}× the time and memory above, at most" if before.name else "none"
        report.alone("many", f"{case.model}, growth, {prod(counts):,} points", ours, target, is_met)
        if ours.fault:
            return
        before, points_before = ours, prod(counts)
