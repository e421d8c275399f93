"""Large structured models, as whole processes. Each value comes from a separate NumPy program.

MDPAX_PYTHON may name another interpreter for mdpax, whose GPU libraries take gigabytes.
"""

import os
import re
import sys
from typing import NamedTuple

from . import report, timing
from .plan import Plan
from .processes import MDPDSL, MODELS

TIMES_AS_FAST, PEER_CAP = 20, 300


class Case(NamedTuple):
    model: str
    size: str
    settings: dict[str, object]
    value: str
    """From the start, to its last digit."""
    seconds: float
    megabytes: float


BESIDE_MDPAX = Case("perishable", "medium", {"life": 4, "lead": 2}, "1546.3733", 2.5, 500)
QUICK = Case("perishable", "small", {"life": 3, "lead": 2}, "1576.912", 2.5, 500)
CASES = (
    Case("perishable", "large", {"life": 5, "lead": 2}, "1529.1247", 45, 3000),
    Case("platelets", "medium", {"logit": "[0,1.6,2.6,2.8]"}, "322.7075", 10, 1000),
    Case("platelets", "large", {"logit": "[0,1.6,2.6,2.8,1.6]"}, "314.6593", 300, 12000),
    Case("savings", "small", {"incomes": 100}, "-57.73219", 2, 1000),
    Case("decimal_data", "small", {}, "-51.53426", 2, 1000),
    Case("fleet", "medium", {}, "112.3090", 10, 1000),
    Case("wards", "medium", {}, "6.256065", 10, 1000),
    Case("battery", "medium", {}, "-403.70716", 10, 1000),
)


def _command(verb, model, settings):
    words = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    return [*MDPDSL, verb, str(MODELS / f"{model}.mdp"), *words]


def _name(case):
    return " ".join([case.model, *(f"{name}={value}" for name, value in case.settings.items())])


def _is_right(found, case, error=0.0):
    return abs(float(found) - float(case.value)) <= error + 10.0 ** -len(case.value.split(".")[1])


def _solved(case):
    """The largest run once. By then the others have filled the cache of compiled loops."""
    command = [*_command("solve", case.model, case.settings), "--digits", "9"]
    command += ["--first-step"] * (case.model == "battery")
    least = 1 if case.size == "large" else 3
    ours = timing.process("mdpdsl", command, max(2 * case.seconds, timing.OUR_CAP), least)
    found = re.search(r"from (?:the start|every state): (\S+)", ours.answer or "")
    if not ours.fault and not (found and _is_right(found[1], case)):
        return ours._replace(fault=f"the value is {found and found[1]}, not {case.value}")
    return ours


def _beside_mdpax(case, plan):
    """It may err by the benchmark's tolerance, while mdpdsl keeps its own, of 1e-9."""
    ours, error = _solved(case), plan.tolerance * float(case.value)
    python = os.environ.get("MDPAX_PYTHON", sys.executable)
    command = [
        python,
        "-m",
        "benchmarks.peers",
        "mdpax",
        *map(str, [*case.settings.values(), error]),
    ]
    result = report.contest(
        ours,
        ["mdpax"],
        lambda name, _: timing.process(name, command, PEER_CAP),
        lambda output: _is_right(output.split()[-1], case, error),
        TIMES_AS_FAST,
        plan.patience,
    )
    report.beside("structured", _name(case), ours, result, TIMES_AS_FAST)
    _judge(case, ours._replace(first=None), f"{case.megabytes:,} MB", seconds=float("inf"))


def _judge(case, ours, target, seconds):
    is_met = ours.seconds <= seconds and ours.megabytes <= case.megabytes
    report.alone("structured", _name(case), ours, target, is_met)


def run(plan: Plan) -> None:
    case = QUICK if plan.quick else BESIDE_MDPAX
    if plan.wants("structured", case.model, case.size, "mdpax"):
        _beside_mdpax(case, plan)
    for case in sorted(CASES, key=lambda case: case.size == "large"):
        is_wanted = plan.wants("structured", case.model, case.size)
        if is_wanted and (case.size == "small" or not plan.quick):
            _judge(case, _solved(case), f"{case.seconds:g} s, {case.megabytes:,} MB", case.seconds)
