"""The session for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Generator, Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, Literal, Union, cast, overload

from . import _requests as requests
from ._connection import CLOSE_SECONDS, Connection, Reply
from ._record import JobRef, Json
from ._requests import Request
from ._subscription import Subscription
from ._tools import CallOptions, Described, SetName, ToolResult, describe
from .errors import ServerError
from .types import (
    Batch,
    Event,
    JobRecord,
    KillArguments,
    ListArguments,
    Listing,
    ReadArguments,
    Result,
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
    env: Mapping[str, str] | None = None,
    program: str | os.PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> Opening:
    """Like `open`, to be awaited or used in `async with`. The callbacks run in the loop, and may be coroutines."""
    return Opening(_open(requests.callbacks(on_start, on_send), env, program, settings))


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
    callbacks: requests.Callbacks,
    env: Mapping[str, str] | None,
    program: str | os.PathLike[str] | None,
    settings: Settings,
) -> AsyncSession:
    loop = asyncio.get_running_loop()
    deciding: set[futures.Future[None]] = set()

    async def decide(method: str, params: Json, answer: Callable[[Json], None]) -> None:
        returned: object = "the callback was cancelled"
        try:
            pending = callbacks[method](params)
            returned = await pending if inspect.isawaitable(pending) else pending
        except Exception as error:
            returned = error
        finally:
            answer(requests.verdict(returned))

    def on_question(method: str, params: Json, answer: Callable[[Json], None]) -> None:
        if loop.is_closed():
            answer(requests.verdict("the event loop of the callback has been closed"))
            return
        decision = asyncio.run_coroutine_threadsafe(decide(method, params, answer), loop)
        deciding.add(decision)
        decision.add_done_callback(deciding.discard)

    connection = requests.connect(program, env, settings, callbacks, on_question)
    connection.ended.add_done_callback(lambda _: [decision.cancel() for decision in list(deciding)])
    try:
        reply = connection.request(requests.OPEN.method, requests.OPEN.params)
        if not await _wait_up_to(reply, requests.OPEN_SECONDS):
            raise ServerError(f"the server has not answered in {requests.OPEN_SECONDS:.0f} s")
        return AsyncSession(connection, requests.OPEN.decode(reply.result()))
    except BaseException:
        connection.kill()
        raise


async def _wait(future: futures.Future[Any]) -> None:
    """Unlike `asyncio.wrap_future`, cancelling this leaves `future` as it is."""
    if future.done():
        return
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake(_: object) -> None:
        # The loop may have been closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: None if woken.done() else woken.set_result(None))

    future.add_done_callback(wake)
    await woken


async def _wait_up_to(future: futures.Future[Any], seconds: float) -> bool:
    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(_wait(future), seconds)
    return future.done()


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
        self._connection.leave()
        if not await _wait_up_to(self._connection.ended, CLOSE_SECONDS):
            self._connection.kill()
            await _wait_up_to(self._connection.ended, CLOSE_SECONDS)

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

    async def send(self, job: JobRef, text: str | None = None, **arguments: Unpack[SendArguments]) -> Result:
        """Sends text, keys or a signal, and waits up to `wait_ms` (5 s) for the answer."""
        return cast(Result, await self._run(requests.on_jobs("job_send", job, {"text": text, **arguments})))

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
        # So that a stream misses no job that is started after `events` has returned.
        for opened in list(self._subscribing):
            await _wait(opened)
        reply = self._connection.request(request.method, request.params)
        try:
            await _wait(reply)
        except BaseException:
            self._connection.abandon(reply, request.undo)
            raise
        return request.decode(reply.result())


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
        while isinstance(step := self._subscription.step(), Reply):
            await _wait(step)
        if step is None:
            raise StopAsyncIteration
        return step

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
