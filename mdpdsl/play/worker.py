"""Jobs run in another process, so the page never waits for one, and any of them can be stopped."""

import asyncio
import pickle
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mdpdsl.play.messages import Failed, Fault, Progress

ASK_AFTER, KILL_AFTER = 0.4, 2.0
"""Seconds for which a job may keep a newer one waiting. A quick one finishes, so that the answer
moves while a slider does."""


class Job(NamedTuple):
    request: tuple[Any, ...]
    """The name of a function of `jobs`, and its arguments."""
    receive: Callable[[Any], None]


class Worker:
    """It runs one job at a time. Of those that wait, only the newest is kept."""

    def __init__(self) -> None:
        self.progress = Progress("starting")
        self._waiting: Job | None = None
        self._running: Job | None = None
        self._busy_since = 0.0
        self._has_job = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def busy_for(self) -> float:
        """The seconds since it was last idle or had something to show."""
        return time.monotonic() - self._busy_since if self._waiting or self._running else 0

    def start(self) -> None:
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._serve())

    def ask(self, receive: Callable[[Any], None], *request: Any) -> None:
        if not self.busy_for:
            self._busy_since = time.monotonic()
        self._waiting = Job(request, receive)
        self._has_job.set()
        self.start()

    def stop(self) -> None:
        self._waiting = None
        self._has_job.clear()
        if self._running and self._task:
            self._task.cancel()
            self._task = self._running = None

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _serve(self) -> None:
        while True:
            self.progress = Progress("starting")
            # With -P, a file such as random.py beside the model is not imported.
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "mdpdsl.play.process", stdin=PIPE, stdout=PIPE
            )
            try:
                await _read(process)
                while await self._run_next(process):
                    pass
            except (asyncio.IncompleteReadError, ConnectionError):
                job, self._waiting, self._running = self._waiting or self._running, None, None
                self._has_job.clear()
                self._task = None
                if job:
                    fault = Fault("the calculation broke off", "it may have run out of memory")
                    job.receive(Failed([fault]))
                return
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _run_next(self, process: Process) -> bool:
        """False if the job would not give way to a newer one, so that the process must go."""
        while not self._waiting:
            await self._has_job.wait()
        job = self._running = self._waiting
        self._waiting = None
        self._has_job.clear()
        _write(process, job.request)
        try:
            async with asyncio.timeout(None) as limit:
                hurry = asyncio.create_task(self._hurry(process, limit))
                try:
                    await self._relay(process, job)
                finally:
                    hurry.cancel()
        except TimeoutError:
            pass
        self._running = None
        return not limit.expired()

    async def _relay(self, process: Process, job: Job) -> None:
        while (message := await _read(process)) is not None:
            if isinstance(message, Progress):
                self.progress = message
                continue
            self._busy_since = time.monotonic()
            try:
                job.receive(message)
            except Exception as error:
                context = {"message": "the page could not show an answer", "exception": error}
                asyncio.get_running_loop().call_exception_handler(context)

    async def _hurry(self, process: Process, limit: asyncio.Timeout) -> None:
        await asyncio.sleep(ASK_AFTER)
        await self._has_job.wait()
        _write(process, None)
        limit.reschedule(asyncio.get_running_loop().time() + KILL_AFTER)


def _write(process: Process, request: object) -> None:
    assert process.stdin
    process.stdin.write(pickle.dumps(request))


async def _read(process: Process) -> Any:
    assert process.stdout
    size = int.from_bytes(await process.stdout.readexactly(8))
    return pickle.loads(await process.stdout.readexactly(size))
