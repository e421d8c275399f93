"""The rows that time whole processes."""

import csv
import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

from . import peers, report, timing
from .plan import Plan

MDPDSL = (sys.executable, "-m", "mdpdsl")
PEER = (sys.executable, "-m", "benchmarks.peers")
MODELS = Path(__file__).parent / "models"

STORM_CASES = (
    ("maze", 400, "0.999"),
    ("maze", 400, "1"),
    ("tandem", 320, "0.999"),
    ("ladder", 200_000, "1"),
)
EXACT_CASES = (("maze", 33), ("ladder", 1000))
QUICK_SIZES = {"maze": 12, "tandem": 12, "ladder": 120}
TOOLBOX_STEPS = 30_000
HUGE = """
import time, mdpdsl
from benchmarks.families import random_thin
arrays = random_thin({states})
began = time.perf_counter()
mdpdsl.solve(arrays.model(0.9), tolerance={tolerance})
print(time.perf_counter() - began)
"""


def run(plan: Plan) -> None:
    for row in (_startup, _storm, _numpy, _exact, _learn, _read, _huge):
        row(plan)


def bundled(name: str) -> str:
    path = Path(f"{name}.mdp")
    path.write_text(timing.process("", [*MDPDSL, "examples", name], least=0).answer, "utf-8")
    return str(path)


def _solve(*words: str) -> report.Timing:
    """Time the usual table. The answer, in full, comes from a further run."""
    command = [*MDPDSL, "solve", *words]
    ours = timing.process("mdpdsl", command, least=2)
    return ours if ours.fault else ours._replace(answer=_answer(command))


def _answer(command: list[str]) -> tuple[Fraction, float]:
    """The first state's value, and the largest in size. Rows are read one by one, to stay small."""
    with subprocess.Popen([*command, "--format", "csv"], stdout=subprocess.PIPE, text=True) as run:
        values = (row["value"] for row in csv.DictReader(run.stdout))
        first = Fraction(next(values))
        sizes = (abs(Fraction(value) if "/" in value else float(value)) for value in values)
        return first, max(abs(first), max(sizes))


def _beside(plan, row, case, ours, commands, error, target, **more):
    """`commands` are the peer's processes by name, which each print the first state's value."""

    def agrees(output):
        return abs(Fraction(output.split()[-1]) - ours.answer[0]) <= 2 * error

    def run_method(name, cap):
        return timing.process(name, [*PEER, *map(str, commands[name])], max(cap, 5))

    result = report.contest(ours, commands, run_method, agrees, target, plan.patience)
    report.beside(row, case, ours, result, target, **more)


def _error(plan, ours):
    return 0 if ours.fault else plan.tolerance * float(ours.answer[1])


def _startup(plan):
    if plan.wants("startup", "two_state"):
        ours = _solve(bundled("two_state"))
        _beside(
            plan, "startup", "two_state", ours, {"pymdptoolbox": ["toolbox_two_state"]}, 1e-9, 1
        )


def _storm(plan):
    for name, size, discount in STORM_CASES:
        if plan.wants("storm", name):
            size = QUICK_SIZES[name] if plan.quick else size
            settings = f"--set=n={size}", f"--discount={discount}", f"--tolerance={plan.tolerance}"
            ours = _solve(str(MODELS / f"{name}.mdp"), *settings)
            error = _error(plan, ours)
            model = "storm", MODELS / f"{name}.prism", size, discount
            commands = {
                f"Storm {method}": [*model, method, plan.tolerance] for method in peers.STORM
            }
            _beside(
                plan,
                "storm",
                f"{name}, n = {size:,}, discount {discount}",
                ours,
                commands,
                error,
                2,
            )


def _numpy(plan):
    capacity, room = (200, 8) if plan.quick else (20_000, 65)
    cases = (
        ("inventory", f"capacity={capacity}", capacity + 1, 0.99),
        ("car_rental", f"room={room}", (room + 1) ** 2, 0.9),
    )
    for family, setting, states, discount in cases:
        if plan.wants("numpy", family):
            path = str(MODELS / "inventory.mdp") if family == "inventory" else bundled(family)
            ours = _solve(path, "--set", setting, f"--tolerance={plan.tolerance}")
            error, model = _error(plan, ours), ("numpy_then_quantecon", family, states, discount)
            commands = {f"QuantEcon {m}": [*model, m, error] for m in peers.QUANTECON[:2]}
            case = f"{family}, {states:,} states"
            _beside(plan, "numpy", case, ours, commands, error, 10, memory_share=0.2)


def _exact(plan):
    for name, size in EXACT_CASES:
        if plan.wants("exact", name):
            size = QUICK_SIZES[name] // 2 + 1 if plan.quick else size
            ours = _solve(str(MODELS / f"{name}.mdp"), f"--set=n={size}", "--discount=1", "--exact")
            model = "storm", MODELS / f"{name}.prism", size, 1
            commands = {f"Storm {m}": [*model, m, plan.tolerance] for m in ("exact", "exact pi")}
            _beside(plan, "exact", f"{name}, n = {size:,}, discount 1", ours, commands, 0, 2)


def _learn(plan):
    """The peer's time is that of fewer steps, scaled up. Learners' answers are not compared."""
    if plan.wants("learn", "machine"):
        steps, states = 10**5 if plan.quick else 10**8, 20
        words = "learn", str(MODELS / "machine.mdp"), f"--set=n={states}", f"--steps={steps}"
        ours = timing.process("mdpdsl", [*MDPDSL, *words, "--runs=1", "--seed=1"], least=2)
        command = [*PEER, "toolbox_learning", str(states), str(TOOLBOX_STEPS)]
        peer = timing.process("pymdptoolbox, scaled", command)
        if not peer.fault:
            peer = peer._replace(seconds=float(peer.answer) * steps / TOOLBOX_STEPS)
        peers_run = report.Contest([] if ours.fault else [peer])
        report.beside("learn", f"machine, {steps:,} steps", ours, peers_run, 500)


def write_arrows(path: str, lines: int) -> str:
    """Two actions of two outcomes for each state, an outcome to a line, all numbers different."""
    rng, states = random.Random(5), lines // 4
    with open(path, "w") as file:
        file.write("discount 0.9\n")
        for pair in range(2 * states):
            share = rng.randrange(1, 1000)
            for part in (share, 1000 - share):
                arrow = f"s{pair // 2} --a{pair % 2}--> s{rng.randrange(states)}"
                file.write(f"{arrow} prob {part / 1000} reward {rng.uniform(-9, 9):.4f}\n")
    return path


def _read(plan):
    if plan.wants("read", "arrows"):
        lines = 1000 if plan.quick else 100_000
        code = f"import mdpdsl; mdpdsl.load({write_arrows('arrows.mdp', lines)!r})"
        ours = timing.process("mdpdsl", [sys.executable, "-c", code], least=2)
        report.alone("read", f"{lines:,} arrow lines", ours, "under 2 s", ours.seconds < 2)


def _huge(plan):
    """The memory is the whole process's, with the caller's arrays. Making them is not timed."""
    if plan.wants("huge", "random_thin"):
        states = 1000 if plan.quick else 10**7
        code = HUGE.format(states=states, tolerance=plan.tolerance)
        ours = timing.process("mdpdsl", [sys.executable, "-c", code], cap=300)
        ours = ours if ours.fault else ours._replace(seconds=float(ours.answer), first=None)
        case = f"random_thin, {states:,} states, 4 actions, 3 successors, discount 0.9"
        report.alone("huge", case, ours, "within 8 GB", ours.megabytes * 2**20 <= 8e9)
