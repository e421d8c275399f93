"""Chains in continuous time beside Storm, and a growth model beside QuantEcon: whole processes."""

import re
from pathlib import Path

from . import peers, report, timing
from .plan import Plan
from .processes import MDPDSL, MODELS, PEER
from .protocols import CAP, ROUNDING

CHAINS = {"network": ("c", 15, 255), "polling": ("N", 5, 13)}
"""The parameter, and its quick and usual values."""


def prism_text(name: str, size: int) -> str:
    """Storm's own example, at this size."""
    from stormpy.examples import files

    folder = Path(files.testfile_dir) / "ctmc"
    if name == "network":
        return (folder / "tandem5.sm").read_text("utf-8").replace("c = 5;", f"c = {size};")
    text = (folder / "polling2.sm").read_text("utf-8").replace("N = 2;", f"N = {size};")
    server, copies = "", ""
    for i in range(1, size + 1):
        server += f"[loop{i}a] s={i} & a=0 -> gamma : (s'={i % size + 1});\n"
        server += f"[loop{i}b] s={i} & a=0 -> gamma : (a'=1);\n"
        server += f"[serve{i}] s={i} & a=1 -> mu : (s'={i % size + 1}) & (a'=0);\n"
        names = f"s1=s{i}, loop1a=loop{i}a, loop1b=loop{i}b, serve1=serve{i}"
        copies += f"module station{i} = station1 [ {names} ] endmodule\n" if i > 1 else ""
    server = f"module server\ns : [1..N];\na : [0..1];\n{server}endmodule"
    text = re.sub(r"(?s)module server.*?endmodule", server, text, count=1)
    return re.sub(r"module station2.*", copies, text).partition("// expected number")[0]


def run(plan: Plan) -> None:
    for name, (parameter, quick, usual) in CHAINS.items():
        if plan.wants("storm", name, "rates"):
            _chain(plan, name, parameter, quick if plan.quick else usual)
    if plan.wants("numpy", "growth"):
        _growth(plan, 200 if plan.quick else 2000)


def _ours(plan, name, setting):
    command = [*MDPDSL, "solve", str(MODELS / f"{name}.mdp"), f"--tolerance={plan.tolerance}"]
    ours = timing.process("mdpdsl", [*command, "--digits=12", f"--set={setting}"], CAP, least=2)
    found = re.search(r"from (?:the start|every state): (\S+)", ours.answer or "")
    return ours, float(found[1]) if found else float("nan")


def _chain(plan, name, parameter, size):
    ours, value = _ours(plan, name, f"{parameter}={size}")
    Path(f"{name}.sm").write_text(prism_text(name, size), "utf-8")
    states = (size + 1) * (2 * size + 1) if name == "network" else 3 * size * 2 ** (size - 1)

    def run_storm(method, cap):
        command = [*PEER, "storm_long_run", f"{name}.sm", method.split()[1], str(plan.tolerance)]
        return timing.process(method, command, cap)

    def agrees(output):
        counted, theirs = map(float, output.split()[-2:])
        return counted == states and abs(theirs - value) <= ROUNDING * plan.tolerance * value

    methods = ["Storm default", "Storm sound"]
    result = report.contest(ours, methods, run_storm, agrees, 2, plan.patience)
    report.beside("storm", f"{name}, {parameter} = {size}, {states:,} states", ours, result, 2)


def _growth(plan, count):
    ours, value = _ours(plan, "growth", f"n={count}")
    error = plan.tolerance * abs(value)

    def run_method(method, cap):
        words = str(count), method.removeprefix("QuantEcon "), str(error)
        return timing.process(method, [*PEER, "growth_script", *words], cap)

    def agrees(output):
        return abs(float(output.split()[-1]) - value) <= ROUNDING * error

    methods = [f"QuantEcon {method}" for method in peers.QUANTECON[:2]]
    result = report.contest(ours, methods, run_method, agrees, 2, plan.patience)
    report.beside("numpy", f"growth, {count:,} levels", ours, result, 2)
