"""Where independent pieces of work run: here, in threads, in processes, or on a Dask cluster."""

import logging
import os
import pkgutil
import signal
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from numbers import Integral
from threading import Thread
from typing import Any

from mdpdsl.runtime import __version__
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require

SECONDS_TO_CONNECT = 5
SECONDS_FOR_A_WORKER = 30
MAX_WAITING_THREADS = 256
SAME_VERSIONS = "install the same Python, Dask and mdpdsl here, on the scheduler and on the workers"


class WorkerLost(MdpError):
    """A process died at its work. Other work may still succeed."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def executor(
    jobs: int | None = None, scheduler: str | None = None, *, threads: bool = False
) -> AbstractContextManager[Executor]:
    """A Dask cluster's workers, or up to `jobs` processes, or a thread for each core, or neither.

    Work that leaves this process must be picklable. A lost worker is an `MdpError`.
    """
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise MdpError(f"the number of jobs must be a whole number from 1 up, not {jobs}")
    if jobs is not None and scheduler is not None:
        raise MdpError("give a number of local jobs or a scheduler, not both")
    if scheduler is not None:
        return _cluster(scheduler)
    if jobs is not None and jobs > 1:
        return _processes(min(jobs, cores()))
    return ThreadPoolExecutor(cores()) if threads else InProcess()


def in_threads(function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Make short calls at the same time: the first here, the rest in threads that are kept.

    Numba's own threads are not safe after a fork, or when called from several threads.
    """
    others = [_kept_threads(os.getpid()).submit(function, *arguments) for arguments in calls[1:]]
    return [function(*calls[0]), *(future.result() for future in others)]


@cache
def _kept_threads(process: int) -> Executor:
    """A process that the user forks has none of its parent's threads, so it gets its own."""
    return ThreadPoolExecutor(max(1, cores() - 1))


class InProcess(Executor):
    """Does each piece of work as it is handed in."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """Loky starts fresh interpreters without running the caller's script again.

    A fork would inherit the locks of a solver's threads, but not the threads, and so deadlock.
    """
    from loky import ProcessPoolExecutor

    # Ctrl-C ends a worker at once, even inside a compiled loop, and without a traceback.
    interrupt = signal.SIGINT, signal.SIG_DFL
    pool = ProcessPoolExecutor(count, initializer=signal.signal, initargs=interrupt)
    try:
        yield pool
        pool.shutdown()
    except BrokenExecutor:
        hint = "it may have run out of memory: try fewer jobs"
        raise WorkerLost("a worker process ended without an answer", hint=hint) from None
    finally:
        pool.shutdown(kill_workers=True)


class OnCluster(ThreadPoolExecutor):
    """A thread hands each piece of work to Dask, and waits for it.

    The futures of Dask's own `get_executor` can fail or hang when a worker or the scheduler goes.
    """

    def __init__(self, client: Any, address: str) -> None:
        super().__init__(MAX_WAITING_THREADS)
        self.client, self.address = client, address
        self.tasks: set[Any] = set()
        self.has_no_worker = False
        Thread(target=self._watch_workers, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.tasks.add(task := self.client.submit(function, *args, pure=False, **kwargs))
        return super().submit(self._wait, task)

    def _wait(self, task: Any) -> Any:
        try:
            return task.result()
        except CancelledError:
            if not self.has_no_worker:
                raise
            hint = f"start one with `dask worker {self.address}`"
            raise MdpError(f"the Dask cluster at {self.address} has no worker", hint=hint) from None
        finally:
            self.tasks.discard(task)

    def _watch_workers(self) -> None:
        """Dask would wait for ever on a cluster that has no worker, so the work is cancelled."""
        last_seen = time.monotonic()
        while self.client.status == "running":
            # If the scheduler is lost, the tasks report it.
            with suppress(Exception):
                if self.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > SECONDS_FOR_A_WORKER:
                    self.has_no_worker = True
                    self.client.cancel(list(self.tasks))
            time.sleep(SECONDS_FOR_A_WORKER / 10)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    dask = require("distributed", "cluster")
    # The client closes before the pool, which drops the work that is left and frees the threads.
    with (
        _without_log("distributed.client"),
        OnCluster(client := _connect(dask, address), address) as pool,
        client,
    ):
        try:
            _require_same_versions(client, address)
            # A cluster that scales on demand starts its first worker only when it has a task.
            pool.submit(int).result()
            _require_same_versions(client, address)
            yield pool
        except dask.KilledWorker:
            hint = "it may have run out of memory"
            raise WorkerLost("a Dask worker ended without an answer", hint=hint) from None
        except Exception as error:
            # Dask reports the loss of its scheduler in many ways.
            is_cut_off = isinstance(error, CancelledError | dask.comm.CommClosedError)
            if client.status == "running" and not is_cut_off:
                raise
            raise MdpError(f"the Dask scheduler at {address} was lost") from None


def _connect(dask: Any, address: str) -> Any:
    hint = "give the address that `dask scheduler` prints, as tcp://HOST:PORT"
    try:
        dask.comm.get_address_host_port(address)
    except (ValueError, TypeError):
        raise MdpError(f"{address} is not the address of a Dask scheduler", hint=hint) from None
    try:
        with warnings.catch_warnings(
            action="ignore", category=dask.versions.VersionMismatchWarning
        ):
            return dask.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except OSError:
        raise MdpError(f"no Dask scheduler answers at {address}", hint=hint) from None
    except Exception as error:
        message = f"Dask {dask.__version__} cannot work with the scheduler at {address}: {error}"
        hint = f"it may run another version of Dask; {SAME_VERSIONS}"
        raise MdpError(message, hint=hint) from None


def _require_same_versions(client: Any, address: str) -> None:
    """No code is sent for this, since code from another version of Python can crash a worker."""

    def compare(who: str, what: str, theirs: object, ours: str) -> None:
        if theirs != ours:
            has = f"{what} {theirs}" if isinstance(theirs, str) else f"no {what}"
            message = f"{who} at {address} has {has}, but this program has {what} {ours}"
            raise MdpError(message, hint=SAME_VERSIONS)

    def essentials(report: dict[str, Any]) -> dict[str, str]:
        python, dask = report["packages"]["python"], report["packages"]["distributed"]
        return {"Python": ".".join(python.split(".")[:2]), "Dask": dask}

    reports = client.get_versions()
    workers = [("a Dask worker", report) for report in reports["workers"].values()]
    for who, report in [("the Dask scheduler", reports["scheduler"]), *workers]:
        for what, ours in essentials(reports["client"]).items():
            compare(who, what, essentials(report)[what], ours)
    # The scheduler unpickles each task, so it too needs mdpdsl.
    ask = pkgutil.resolve_name, "mdpdsl:__version__"
    try:
        version = client.run_on_scheduler(*ask)
    except ImportError:
        version = None
    compare("the Dask scheduler", "mdpdsl", version, __version__)
    for version in client.run(*ask, on_error="return").values():
        compare("a Dask worker", "mdpdsl", version, __version__)


@contextmanager
def _without_log(name: str) -> Iterator[None]:
    """Dask's client logs a traceback for a fault that is reported here as an error."""
    log, refuse = logging.getLogger(name), logging.Filter("nothing")
    log.addFilter(refuse)
    try:
        yield
    finally:
        log.removeFilter(refuse)
