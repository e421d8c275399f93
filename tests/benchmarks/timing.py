"""Two stopwatches, each with a time cap and a measure of peak memory. They need Linux."""

import gc
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from .report import Timing

OUR_CAP = 120.0
SECONDS_OF_REPEATS = 0.3
MAX_REPEATS = 200


def _memory(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def call(name: str, prepare: Callable, cap: float = OUR_CAP, least: int = 1) -> Timing:
    """Time `work` in a fork, where `work, read = prepare()` and the answer is `read(work())`.

    The time is the best of `least` runs or more. The memory is the most that is added to the input.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        # A peer's own printing would land in the middle of the table.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            sender.send(_repeated(name, *prepare(), cap, least))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            sender.send(Timing(name, cap, fault=reason[:120]))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        return Timing(name, cap, fault=_fault(process.exitcode))
    finally:
        process.join()


def _fault(status: int | None) -> str:
    return "capped" if status == -signal.SIGALRM else f"exit status {status}"


def _repeated(name: str, work: Callable, read: Callable, cap: float, least: int) -> Timing:
    gc.freeze()  # Or collecting would copy the parent's pages, on the clock.
    before, times = _memory("VmRSS"), []
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    while len(times) < least or (sum(times) < SECONDS_OF_REPEATS and len(times) < MAX_REPEATS):
        result = None
        # Nothing handles the alarm, so it ends this process even inside compiled code.
        signal.setitimer(signal.ITIMER_REAL, OUR_CAP if times else cap)
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
        signal.setitimer(signal.ITIMER_REAL, 0)
    peak = _memory("VmHWM") - before
    return Timing(name, min(times), peak, read(result), times[0])


def process(name: str, command: Sequence[str], cap: float = OUR_CAP, least: int = 1) -> Timing:
    """Time a whole process, and keep the two ends of its output. Quick ones run up to six times."""
    runs = [_once(name, command, cap)]
    while not runs[-1].fault and (
        len(runs) < least or (len(runs) < 6 and sum(run.seconds for run in runs) < 0.5 * least)
    ):
        runs.append(_once(name, command, OUR_CAP))
    return runs[-1]._replace(seconds=min(run.seconds for run in runs), first=runs[0].seconds)


def _once(name: str, command: Sequence[str], cap: float) -> Timing:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        child = subprocess.Popen(
            command,
            stdout=output,
            stderr=errors,
            preexec_fn=lambda: signal.setitimer(signal.ITIMER_REAL, cap),
        )
        _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        if child.returncode:
            said = errors.read().decode(errors="replace").strip().splitlines()
            reasons = [line for line in said if "error" in line.lower()] or said
            is_told = child.returncode > 0 and reasons
            return Timing(
                name, cap, fault=reasons[-1][:120] if is_told else _fault(child.returncode)
            )
        # A long output would swell this process, and a child's peak starts from its parent's size.
        size = output.seek(0, os.SEEK_END)
        ends = (os.pread(output.fileno(), 4096, start) for start in (0, max(size - 4096, 4096)))
        return Timing(name, elapsed, usage.ru_maxrss / 1024, b"".join(ends).decode(errors="ignore"))
