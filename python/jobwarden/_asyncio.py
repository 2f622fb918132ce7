"""The session for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import math
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, Literal, Union, cast, overload

from . import _requests as requests
from ._connection import Connection
from ._pipe import Completed, Input, Output, Pipe, Spawned
from ._record import JobRef, Json
from ._requests import Request
from ._steps import Awaited, Steps, T, wait_until
from ._subscription import Subscription
from ._tools import CallOptions, Described, SetName, ToolResult, describe
from .types import (
    Batch,
    Event,
    Exit,
    JobRecord,
    JobSpec,
    KillArguments,
    ListArguments,
    Listing,
    ReadArguments,
    Result,
    RunArguments,
    SendArguments,
    SendRequest,
    Settings,
    StartArguments,
    StartRequest,
    WaitArguments,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Verdict = Union[str, bool, None, Awaitable[Union[str, bool, None]]]


def open_async(
    *,
    on_start: Callable[[StartRequest], Verdict] | None = None,
    on_send: Callable[[SendRequest], Verdict] | None = None,
    env: Mapping[str, str | None] | None = None,
    program: str | os.PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> Opening:
    """Like `open`, to be awaited or used in `async with`. The callbacks run in the loop, and may be coroutines."""
    return Opening(_open({"start": on_start, "send": on_send}, env, program, settings))


class Opening:
    """A session that opens when it is awaited or entered."""

    def __init__(self, opening: Coroutine[Any, Any, AsyncSession]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, AsyncSession]:
        return self._opening.__await__()

    async def __aenter__(self) -> AsyncSession:
        self._session = await self._opening
        return self._session

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()


async def _open(
    callbacks: Mapping[str, Callable[[Any], object] | None],
    env: Mapping[str, str | None] | None,
    program: str | os.PathLike[str] | None,
    settings: Settings,
) -> AsyncSession:
    loop = asyncio.get_running_loop()

    async def call(callback: Callable[[], object], answer: futures.Future[Json]) -> None:
        returned: object = "the callback was cancelled"
        try:
            pending = callback()
            returned = await pending if inspect.isawaitable(pending) else pending
        except Exception as error:
            returned = error
        finally:
            requests.settle(answer, returned)

    def decide(callback: Callable[[], object], answer: futures.Future[Json]) -> None:
        if loop.is_closed():
            requests.settle(answer, "the event loop of the callback has been closed")
            return
        deciding = asyncio.run_coroutine_threadsafe(call(callback, answer), loop)
        answer.add_done_callback(lambda _: answer.cancelled() and deciding.cancel())

    return AsyncSession(*await _await(requests.connect(program, env, settings, callbacks, decide)))


async def _await(steps: Steps[T]) -> T:
    try:
        while True:
            await _wait(*next(steps))
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()


async def _wait(future: Awaited, deadline: float) -> None:
    """Unlike `asyncio.wrap_future`, cancelling this leaves `future` as it is."""
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake() -> None:
        if not woken.done():
            woken.set_result(None)

    def wake_from_thread(_: object) -> None:
        # The loop may have been closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(wake)

    future.add_done_callback(wake_from_thread)
    timer = None if deadline == math.inf else loop.call_later(deadline - time.monotonic(), wake)
    try:
        await woken
    finally:
        if timer:
            timer.cancel()


class AsyncSession:
    """Owns jobs. Calls may run at once, and cancelling a task cancels its call."""

    def __init__(self, connection: Connection, greeting: Json) -> None:
        self._connection = connection
        self.name: str = greeting["session"]
        "What `jobwarden --session` takes, for a person who wants to look"
        self.version: str = greeting["version"]
        "The program's version"
        self.pid = connection.pid
        "The server's process"
        self._subscribing: set[futures.Future[Json]] = set()

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends the jobs, unless the session is a detached one, and returns when they are gone."""
        await _await(self._connection.closing())

    @overload
    async def run(
        self,
        command: str | Sequence[str],
        *,
        input: Input | None = None,
        check: bool = False,
        text: Literal[False] = False,
        **arguments: Unpack[RunArguments],
    ) -> Completed[bytes]: ...
    @overload
    async def run(
        self,
        command: str | Sequence[str],
        *,
        input: Input | None = None,
        check: bool = False,
        text: Literal[True],
        **arguments: Unpack[RunArguments],
    ) -> Completed[str]: ...
    async def run(self, command: object, **arguments: Any) -> Any:
        """Runs a script, or a list of a program and its arguments, to its end, and gives exactly what it wrote.

        What the command leaves is ended. `check` raises CommandError unless it exits with 0, and a timeout raises
        TimeoutError. Cancelling the call ends the job.
        """
        return await self._perform(Pipe(self._connection).run(command, arguments))

    async def spawn(self, command: str | Sequence[str], **arguments: Unpack[RunArguments]) -> AsyncSubprocess:
        """Starts a command to talk to, with exact streams of bytes. A slow reader slows the command."""
        pipe = Pipe(self._connection)
        await self._perform(pipe.spawn(command, arguments))
        return AsyncSubprocess(pipe)

    @overload
    async def start(
        self,
        command: str | Sequence[str] | None = None,
        *,
        argv: Sequence[str] | None = None,
        **arguments: Unpack[StartArguments],
    ) -> Result: ...
    @overload
    async def start(self, *, commands: Sequence[str], **arguments: Unpack[StartArguments]) -> Batch: ...
    @overload
    async def start(self, *, specs: Sequence[JobSpec], **arguments: Unpack[StartArguments]) -> Batch: ...
    @overload
    async def start(self, *, stack: str | os.PathLike[str], **arguments: Unpack[StartArguments]) -> Batch: ...
    async def start(self, command: object = None, **arguments: Any) -> Any:
        """Starts a script, or a list of a program and its arguments, and waits up to `wait_ms` (10 s).

        The job goes on if the wait runs out. Cancelling the call ends it.
        """
        return await self._run(requests.start(command, arguments))

    @overload
    async def wait(
        self,
        job: JobRef | None = None,
        *,
        jobs: Sequence[JobRef] | None = None,
        all: Literal[False] = False,
        **arguments: Unpack[WaitArguments],
    ) -> Result: ...
    @overload
    async def wait(
        self, *, all: Literal[True], jobs: Sequence[JobRef] | None = None, **arguments: Unpack[WaitArguments]
    ) -> Batch: ...
    async def wait(self, job: object = None, **arguments: Any) -> Any:
        """Waits up to `wait_ms` (30 s) for a job, the first of `jobs`, `all` of them, or the next job to end."""
        return await self._run(requests.on_jobs("job_wait", job, arguments))

    async def read(self, job: JobRef, **arguments: Unpack[ReadArguments]) -> Result:
        """Gives a job's new output without waiting, or looks back with `cursor`, `tail`, `grep` or `screen`."""
        return cast(Result, await self._run(requests.on_jobs("job_read", job, {**arguments})))

    async def send(self, job: JobRef, text: Input | None = None, **arguments: Unpack[SendArguments]) -> Result:
        """Sends text, bytes, keys or a signal, and waits up to `wait_ms` (5 s) for the answer."""
        return cast(Result, await self._run(requests.send(job, text, arguments)))

    @overload
    async def kill(self, job: JobRef, **arguments: Unpack[KillArguments]) -> Result: ...
    @overload
    async def kill(self, *, jobs: Sequence[JobRef], **arguments: Unpack[KillArguments]) -> Batch: ...
    async def kill(self, job: object = None, **arguments: Any) -> Any:
        """Ends a job or several, and returns when all their processes are gone."""
        return await self._run(requests.on_jobs("job_kill", job, arguments))

    @overload
    async def list(self, *, all: bool = False, **arguments: Unpack[ListArguments]) -> Listing: ...
    @overload
    async def list(self, job: JobRef) -> JobRecord: ...
    async def list(self, job: object = None, **arguments: Any) -> Any:
        """Lists the live jobs and the last ten ended, or `all` in pages. With a job, gives its full record."""
        return await self._run(requests.listing(job, arguments))

    def events(self, job: JobRef | None = None, *, output: bool = True) -> AsyncEvents:
        """What one job does, from its start. With none: what the live jobs and all later ones do."""
        subscription = Subscription(self._connection, job, output)
        self._subscribing.add(subscription.opened)
        subscription.opened.add_done_callback(self._subscribing.discard)
        return AsyncEvents(subscription)

    async def tools(self, name: SetName = "jobs") -> AsyncToolSet:
        """The six tools for a model, or those of a dialect."""
        return AsyncToolSet(self, await self._run(describe(name)))

    async def _run(self, request: Request) -> Any:
        return await self._perform(requests.perform(self._connection, request))

    async def _perform(self, steps: Steps[T]) -> T:
        # So that a stream misses no job that is started after `events` has returned.
        for opened in list(self._subscribing):
            await _await(wait_until(opened))
        return await _await(steps)


class AsyncSubprocess(Spawned):
    """A command that is talked to. Leaving its `async with` ends it, if it still runs."""

    def __init__(self, pipe: Pipe) -> None:
        super().__init__(pipe)
        self.stdin = AsyncWriter(pipe)
        self.stdout = AsyncReader(pipe, pipe.stdout)
        self.stderr = AsyncReader(pipe, pipe.stderr)

    async def __aenter__(self) -> AsyncSubprocess:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _await(self._pipe.finish())

    async def wait(self, wait_ms: float | None = None) -> Exit:
        """Waits until all its processes are gone. Raises TimeoutError after `wait_ms`, and leaves it running."""
        return await _await(self._pipe.wait(wait_ms))

    async def kill(self, signal: str | int | None = None, *, grace_ms: int | None = None) -> Exit:
        """Sends TERM or `signal`, and KILL after the grace. Returns when all its processes are gone."""
        return await _await(self._pipe.kill(signal, grace_ms))


class _Turns:
    """A stream that is always ready never waits, so its task would keep timeouts and other tasks from running."""

    _SECONDS = 0.005
    _due = -math.inf

    async def share(self) -> None:
        if time.monotonic() >= self._due:
            await asyncio.sleep(0)
            self._due = time.monotonic() + self._SECONDS


class AsyncReader:
    """A process's stdout or stderr, read as an `asyncio.StreamReader` is. Cancelling a read loses nothing."""

    def __init__(self, pipe: Pipe, output: Output) -> None:
        self._pipe, self._output = pipe, output
        self._buffer = bytearray()
        self._turns = _Turns()

    def __aiter__(self) -> AsyncReader:
        return self

    async def __anext__(self) -> bytes:
        if line := await self.readline():
            return line
        raise StopAsyncIteration

    async def read(self, n: int = -1) -> bytes:
        """Up to `n` bytes as soon as there are any, or without `n` all up to the end."""
        while (n < 0 or (n > 0 and not self._buffer)) and await self._fill():
            pass
        return self._take(len(self._buffer) if n < 0 else n)

    async def readline(self) -> bytes:
        """A line of any length with its newline, which the last may lack."""
        searched = 0
        while (newline := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if not await self._fill():
                return self._take(searched)
        return self._take(newline + 1)

    async def readexactly(self, n: int) -> bytes:
        while len(self._buffer) < n:
            if not await self._fill():
                raise asyncio.IncompleteReadError(self._take(n), n)
        return self._take(n)

    def close(self) -> None:
        """Throws the rest of the stream away, so that it does not hold the command up."""
        self._buffer.clear()
        self._pipe.discard(self._output)

    async def _fill(self) -> bool:
        await self._turns.share()
        chunk = await _await(self._pipe.read(self._output))
        self._buffer += chunk
        return bool(chunk)

    def _take(self, count: int) -> bytes:
        taken = bytes(memoryview(self._buffer)[:count])
        del self._buffer[:count]
        return taken


class AsyncWriter:
    """A process's stdin, written as an `asyncio.StreamWriter` is."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._turns = _Turns()

    def write(self, data: Input) -> None:
        """Queues the bytes. Follow it with `drain`, to keep that queue short."""
        self._pipe.write(data)

    async def drain(self) -> None:
        """Waits while the command is over 1 MiB behind. Raises BrokenPipeError if its end cut the input short."""
        await self._turns.share()
        await _await(self._pipe.drain())

    def close(self) -> None:
        """Ends the input, after all that has been written."""
        self._pipe.close_input()

    async def wait_closed(self) -> None:
        """After `close`, waits until all the input is on its way."""
        await self.drain()


class AsyncEvents:
    """An iterator of events. It ends with its job, at `close`, or with the session. Cancelling a read loses nothing."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    async def __aenter__(self) -> AsyncEvents:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> AsyncEvents:
        return self

    async def __anext__(self) -> Event:
        if event := await _await(self._subscription.next()):
            return event
        raise StopAsyncIteration

    def close(self) -> None:
        """Ends the iteration. The jobs go on."""
        self._subscription.close()


class AsyncToolSet(Described):
    """The tools that a model is given together. Iterating gives each `Tool`."""

    def __init__(self, session: AsyncSession, fields: Json) -> None:
        super().__init__(fields)
        self._session = session

    async def call(self, name: str, arguments: Mapping[str, Any] | str, **options: Unpack[CallOptions]) -> ToolResult:
        """Carries out a model's call. The arguments may be JSON text. The model's mistakes are results."""
        return cast(ToolResult, await self._session._run(self._call(name, arguments, options)))
