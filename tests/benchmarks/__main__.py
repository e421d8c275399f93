"""Install a wheel in a scratch folder, and run the rows that were asked for against it."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from . import report
from .plan import ROWS, Plan

HERE = Path(__file__).resolve().parent
LIBRARIES = (
    "quantecon",
    "mdpsolver",
    "stormpy",
    "pymdptoolbox",
    "cvxpy",
    "sympy",
    "numba",
    "numpy",
)
PARTS = {
    "processes": ("startup", "storm", "numpy", "exact", "learn", "read", "huge"),
    "protocols": ("storm",),
    "timed": ("storm", "numpy"),
    "many": ("many",),
    "large": ("structured",),
    "calls": ("arrays", "lp", "formula"),
    "learning": ("loop",),
    "commands": ("commands",),
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks",
        description="Time mdpdsl beside its peers, which the `bench` extra installs.",
        epilog="rows:\n" + "\n".join(f"  {row:9} {meaning}" for row, meaning in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("filters", nargs="*", help="rows; families, models or commands; small, medium or large")
    add("--quick", action="store_true", help="small sizes only, to see that everything runs")
    add("--current", action="store_true", help="use this interpreter's mdpdsl, not a new wheel")
    add(
        "--thorough",
        action="store_true",
        help="every method at every size, with ten times the caps",
    )
    add("--tolerance", type=float, default=1e-6, help="as a share of the largest value or reward")
    return parser.parse_args()


def describe(tolerance: float) -> None:
    try:
        versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    except PackageNotFoundError as missing:
        sys.exit(f"{missing.name} is missing: run pip install -e '.[bench]'")
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0))
    print(f"{next(names, platform.machine())}, {cores} cores, {memory:.0f} GB.")
    print(f"Python {platform.python_version()}, {versions}. Tolerance {tolerance:g}.")


def prepare(scratch: Path, current: bool) -> dict[str, str]:
    """Away from the checkout, so that it cannot stand in for the installed package."""
    shutil.copytree(HERE, scratch / "benchmarks", ignore=shutil.ignore_patterns("__pycache__"))
    environment = dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    if not current:
        install = [
            "install",
            "--quiet",
            "--no-deps",
            "--compile",
            "--target",
            str(scratch / "site"),
        ]
        install += ["--no-build-isolation"] * bool(find_spec("hatchling"))
        command = [sys.executable, "-m", "pip", *install, str(HERE.parents[1])]
        subprocess.run(command, env=environment, check=True, stdout=sys.stderr)
        environment |= {
            "PYTHONPATH": str(scratch / "site"),
            "XDG_CACHE_HOME": str(scratch / "cache"),
        }
    return environment


def run_part(part: str, plan: Plan, scratch: Path, environment: dict[str, str]) -> list[str]:
    """Each part is a process, so that one's imports are not in another's memory."""
    code = f"from benchmarks.plan import Plan; import benchmarks.{part} as part; part.run({plan!r})"
    options = {"cwd": scratch, "env": environment, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    lines = []
    with subprocess.Popen([sys.executable, "-c", code], **options) as child:
        for line in child.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return lines + [report.WRONG] * bool(child.returncode)


def main() -> None:
    given, began = arguments(), time.perf_counter()
    plan = Plan(given.filters, given.quick, given.thorough, given.tolerance)
    parts = [part for part, rows in PARTS.items() if any(map(plan.wants_row, rows))]
    describe(plan.tolerance)
    with tempfile.TemporaryDirectory() as folder:
        environment = prepare(Path(folder), given.current)
        if parts != ["commands"]:
            report.header(*report.HEADERS)
        lines = [line for part in parts for line in run_part(part, plan, Path(folder), environment)]
    print(f"\nThe run took {time.perf_counter() - began:.0f} s.")
    if not lines:
        sys.exit("no case matches these filters; see --help")
    sys.exit(any(report.WRONG in line for line in lines))


main()
