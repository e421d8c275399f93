"""Timings, the choice of the best peer, and rows of Markdown."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NamedTuple

HEADERS = (
    *("Row", "Case", "mdpdsl", "First run", "Memory"),
    *("Best peer", "Its time", "Its memory", "Ratio", "Target", "Verdict"),
)
SHORTEST_CAP, FIRST_CAP, LONGEST_CAP = 1.0, 30.0, 30.0
WRONG = "WRONG"


class Timing(NamedTuple):
    name: str
    seconds: float
    """The best run; or the cap, if there was no answer in that time."""
    megabytes: float = 0
    answer: Any = None
    first: float | None = None
    fault: str = ""
    """Why there is no answer: "capped", or an error."""


class Contest(NamedTuple):
    """The peers' methods, fastest first, with those that erred or disagreed last."""

    timings: list[Timing]

    @property
    def best(self) -> Timing | None:
        return next((t for t in self.timings if t.fault in ("", "capped")), None)


def contest(
    ours: Timing,
    methods: Iterable[str],
    run: Callable[[str, float], Timing],
    agrees: Callable[[Any], bool],
    target: float,
    patience: float,
) -> Contest:
    """Give each method time enough to show that the target is met twice over, or to be the best.

    The first gets longer, so that there is an answer to compare.
    """
    cap = min(max(2 * target * ours.seconds, SHORTEST_CAP), LONGEST_CAP) * patience
    timings = []
    for method in () if ours.fault else methods:
        timing = run(method, cap if timings else max(cap, FIRST_CAP))
        if not timing.fault and not agrees(timing.answer):
            timing = timing._replace(fault="disagrees")
        if not timing.fault:
            cap = min(cap, (1.1 * timing.seconds + 0.2) * patience)
        timings.append(timing._replace(answer=None))
    ranks = {"": 0, "capped": 1}
    return Contest(
        sorted(timings, key=lambda t: (ranks.get(t.fault, 2), inf if t.fault else t.seconds))
    )


def seconds(time: float | None) -> str:
    if time is None:
        return ""
    return f"{time * 1000:.3g} ms" if time < 0.1 else f"{time:.3g} s"


def megabytes(timing: Timing) -> str:
    return "" if timing.fault else f"{timing.megabytes:,.0f} MB"


def line(*cells: str) -> None:
    print("| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    line(*titles)
    line(*["---"] * len(titles))


def _ours(timing: Timing) -> list[str]:
    if timing.fault:
        return [""] * 3
    return [seconds(timing.seconds), seconds(timing.first), megabytes(timing)]


def alone(row: str, case: str, ours: Timing, target: str, is_met: bool) -> None:
    verdict = f"{WRONG}: {ours.fault}" if ours.fault else "met" if is_met else "MISSED"
    line(row, case, *_ours(ours), "", "", "", "", target, verdict)


def beside(
    row: str, case: str, ours: Timing, peers: Contest, target: float, memory_share: float = inf
) -> None:
    """A capped peer gives a lower bound on the ratio, and leaves the answer unchecked."""
    wanted = f"{target:g}×" + (f", {memory_share:.0%} of the memory" if memory_share < inf else "")
    wanted = wanted if target else "none"
    notes = [f"{t.name}: {t.fault}" for t in peers.timings if t.fault not in ("", "capped")]
    if (best := peers.best) is None:
        alone(row, case, ours._replace(fault=ours.fault or "; ".join(notes)), wanted, False)
        return
    ratio, over = best.seconds / ours.seconds, "> " if best.fault else ""
    is_lean = memory_share == inf or ours.megabytes <= memory_share * best.megabytes
    is_met = ratio >= target and is_lean
    verdict = "met" if is_met else "unknown" if over else "MISSED"
    if over and any(timing.fault == "disagrees" for timing in peers.timings):
        verdict = "unknown"  # The only answers that were compared differ.
    notes += ["answer not compared"] * bool(over)
    name = "none finished" if over else best.name
    theirs = name, over + seconds(best.seconds), megabytes(best), f"{over}{ratio:.3g}×"
    line(row, case, *_ours(ours), *theirs, wanted, "; ".join([verdict, *notes]))
