"""Where independent pieces of work run: in this process, on local cores, or on a Dask cluster."""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from mdpdsl import __version__
from mdpdsl.errors import MdpError
from mdpdsl.extras import require
from mdpdsl.kernel import cores

SECONDS_TO_CONNECT = 5
SECONDS_FOR_A_WORKER = 30
MOST_AT_ONCE = 256


class WorkerLost(MdpError):
    """A process died at its work. Other work may still succeed."""


class InProcess(Executor):
    """Does each piece of work as it is handed in."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class OnCluster(ThreadPoolExecutor):
    """A thread hands each piece of work to Dask, and waits for it.

    The futures of Dask's own `get_executor` can fail or hang when a worker or the scheduler goes.
    """

    def __init__(self, client: Any) -> None:
        super().__init__(MOST_AT_ONCE)
        self.client = client

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self.client.submit(function, *args, pure=False, **kwargs).result)


@contextmanager
def executor(jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """This process alone; or up to `jobs` processes, one a core; or a Dask cluster's workers.

    Functions, arguments and results must be picklable. A lost worker is an `MdpError`.
    """
    if jobs is not None and not (isinstance(jobs, Integral) and jobs >= 1):
        raise MdpError(f"the number of jobs must be a whole number from 1 up, not {jobs}")
    if jobs is not None and scheduler is not None:
        raise MdpError("give a number of local jobs or a scheduler, not both")
    if scheduler is not None:
        with _without_log("distributed.client"), _cluster(scheduler) as pool:
            yield pool
    elif jobs is not None and jobs > 1:
        with _processes(min(jobs, cores())) as pool:
            yield pool
    else:
        yield InProcess()


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    import multiprocessing
    import signal
    from concurrent.futures import ProcessPoolExecutor

    # A fork imports nothing again, and needs no `if __name__ == "__main__"` in the caller's script.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    # Ctrl-C ends a worker at once, even inside a compiled loop, and without a traceback.
    pool = ProcessPoolExecutor(count, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        yield pool
    except BrokenExecutor:
        hint = "it may have run out of memory: try fewer jobs"
        raise WorkerLost("a worker process ended without an answer", hint=hint) from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _without_log(name: str) -> Iterator[None]:
    """Dask's client logs a traceback for a fault that is reported here as an error."""
    log, refuse = logging.getLogger(name), logging.Filter("nothing")
    log.addFilter(refuse)
    try:
        yield
    finally:
        log.removeFilter(refuse)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    dask = require("distributed", "cluster")
    try:
        client = dask.Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError):
        hint = "give the address that `dask scheduler` prints, as tcp://HOST:PORT"
        raise MdpError(f"no Dask scheduler answers at {address}", hint=hint) from None
    # The client closes first, which drops the work that is left and so frees the threads.
    with OnCluster(client) as pool, client:
        try:
            _check_workers(client, address)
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


def _check_workers(client: Any, address: str) -> None:
    """Without this a bare cluster would wait for ever, and another version might differ."""

    def installed() -> str | None:
        # An inner function travels as code, so it runs where mdpdsl is missing.
        try:
            return str(__import__("mdpdsl").__version__)
        except ImportError:
            return None

    try:
        versions = {client.submit(installed, pure=False).result(SECONDS_FOR_A_WORKER)}
    except TimeoutError:
        hint = f"start one with `dask worker {address}`"
        raise MdpError(f"the Dask cluster at {address} has no free worker", hint=hint) from None
    if versions | set(client.run(installed).values()) != {__version__}:
        raise MdpError(f"every Dask worker at {address} needs mdpdsl {__version__} installed")
