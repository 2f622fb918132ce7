"""The session whose calls block."""

from __future__ import annotations

import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, cast, overload

from . import _requests as requests
from ._connection import Connection
from ._pipe import Completed, Input, Output, Pipe, Spawned
from ._record import JobRef, Json
from ._requests import Request
from ._steps import block_on, wait_until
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


def open(
    *,
    on_start: Callable[[StartRequest], str | bool | None] | None = None,
    on_send: Callable[[SendRequest], str | bool | None] | None = None,
    env: Mapping[str, str | None] | None = None,
    program: str | os.PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> Session:
    """Starts the program, and gives its session. The jobs end when that is closed, or when this process ends.

    `on_start` and `on_send` are asked first, each time in a new thread. None or True allows. A reason, False or an
    exception refuses. `env` is the server's whole environment, which jobs inherit, in place of this process's.
    """
    callbacks = {"start": on_start, "send": on_send}
    return Session(*block_on(requests.connect(program, env, settings, callbacks, _decide)))


def _decide(callback: Callable[[], object], answer: futures.Future[Json]) -> None:
    def call() -> None:
        try:
            returned = callback()
        except BaseException as error:
            returned = error
        requests.settle(answer, returned)

    threading.Thread(target=call, name="jobwarden", daemon=True).start()


class Session:
    """Owns jobs. Any number of threads may call it at once.

    An exception that interrupts a call, such as KeyboardInterrupt, cancels it.
    """

    def __init__(self, connection: Connection, greeting: Json) -> None:
        self._connection = connection
        self.name: str = greeting["session"]
        "What `jobwarden --session` takes, for a person who wants to look"
        self.version: str = greeting["version"]
        "The program's version"
        self.pid = connection.pid
        "The server's process"

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the jobs, unless the session is a detached one, and returns when they are gone."""
        block_on(self._connection.closing())

    @overload
    def run(
        self,
        command: str | Sequence[str],
        *,
        input: Input | None = None,
        check: bool = False,
        text: Literal[False] = False,
        **arguments: Unpack[RunArguments],
    ) -> Completed[bytes]: ...
    @overload
    def run(
        self,
        command: str | Sequence[str],
        *,
        input: Input | None = None,
        check: bool = False,
        text: Literal[True],
        **arguments: Unpack[RunArguments],
    ) -> Completed[str]: ...
    def run(self, command: object, **arguments: Any) -> Any:
        """Runs a script, or a list of a program and its arguments, to its end, and gives exactly what it wrote.

        What the command leaves is ended. `check` raises CommandError unless it exits with 0, and a timeout raises
        TimeoutError. Cancelling the call ends the job.
        """
        return block_on(Pipe(self._connection).run(command, arguments))

    def spawn(self, command: str | Sequence[str], **arguments: Unpack[RunArguments]) -> Subprocess:
        """Starts a command to talk to, with exact streams of bytes. A slow reader slows the command."""
        pipe = Pipe(self._connection)
        block_on(pipe.spawn(command, arguments))
        return Subprocess(pipe)

    @overload
    def start(
        self,
        command: str | Sequence[str] | None = None,
        *,
        argv: Sequence[str] | None = None,
        **arguments: Unpack[StartArguments],
    ) -> Result: ...
    @overload
    def start(self, *, commands: Sequence[str], **arguments: Unpack[StartArguments]) -> Batch: ...
    @overload
    def start(self, *, specs: Sequence[JobSpec], **arguments: Unpack[StartArguments]) -> Batch: ...
    @overload
    def start(self, *, stack: str | os.PathLike[str], **arguments: Unpack[StartArguments]) -> Batch: ...
    def start(self, command: object = None, **arguments: Any) -> Any:
        """Starts a script, or a list of a program and its arguments, and waits up to `wait_ms` (10 s).

        The job goes on if the wait runs out. Cancelling the call ends it.
        """
        return self._run(requests.start(command, arguments))

    @overload
    def wait(
        self,
        job: JobRef | None = None,
        *,
        jobs: Sequence[JobRef] | None = None,
        all: Literal[False] = False,
        **arguments: Unpack[WaitArguments],
    ) -> Result: ...
    @overload
    def wait(
        self, *, all: Literal[True], jobs: Sequence[JobRef] | None = None, **arguments: Unpack[WaitArguments]
    ) -> Batch: ...
    def wait(self, job: object = None, **arguments: Any) -> Any:
        """Waits up to `wait_ms` (30 s) for a job, the first of `jobs`, `all` of them, or the next job to end."""
        return self._run(requests.on_jobs("job_wait", job, arguments))

    def read(self, job: JobRef, **arguments: Unpack[ReadArguments]) -> Result:
        """Gives a job's new output without waiting, or looks back with `cursor`, `tail`, `grep` or `screen`."""
        return cast(Result, self._run(requests.on_jobs("job_read", job, {**arguments})))

    def send(self, job: JobRef, text: Input | None = None, **arguments: Unpack[SendArguments]) -> Result:
        """Sends text, bytes, keys or a signal, and waits up to `wait_ms` (5 s) for the answer."""
        return cast(Result, self._run(requests.send(job, text, arguments)))

    @overload
    def kill(self, job: JobRef, **arguments: Unpack[KillArguments]) -> Result: ...
    @overload
    def kill(self, *, jobs: Sequence[JobRef], **arguments: Unpack[KillArguments]) -> Batch: ...
    def kill(self, job: object = None, **arguments: Any) -> Any:
        """Ends a job or several, and returns when all their processes are gone."""
        return self._run(requests.on_jobs("job_kill", job, arguments))

    @overload
    def list(self, *, all: bool = False, **arguments: Unpack[ListArguments]) -> Listing: ...
    @overload
    def list(self, job: JobRef) -> JobRecord: ...
    def list(self, job: object = None, **arguments: Any) -> Any:
        """Lists the live jobs and the last ten ended, or `all` in pages. With a job, gives its full record."""
        return self._run(requests.listing(job, arguments))

    def events(self, job: JobRef | None = None, *, output: bool = True) -> Events:
        """What one job does, from its start. With none: what the live jobs and all later ones do."""
        subscription = Subscription(self._connection, job, output)
        block_on(wait_until(subscription.opened))
        subscription.opened.result()
        return Events(subscription)

    def tools(self, name: SetName = "jobs") -> ToolSet:
        """The six tools for a model, or those of a dialect."""
        return ToolSet(self, self._run(describe(name)))

    def _run(self, request: Request) -> Any:
        return block_on(requests.perform(self._connection, request))


class Subprocess(Spawned):
    """A command that is talked to. Leaving its `with` ends it, if it still runs."""

    def __init__(self, pipe: Pipe) -> None:
        super().__init__(pipe)
        self.stdin = cast(BinaryIO, _Writer(pipe))
        "It has no buffer to flush. A write waits while the command is 1 MiB behind"
        self.stdout = io.BufferedReader(_Reader(pipe, pipe.stdout))
        self.stderr = io.BufferedReader(_Reader(pipe, pipe.stderr))

    def __enter__(self) -> Subprocess:
        return self

    def __exit__(self, *_: object) -> None:
        block_on(self._pipe.finish())

    def wait(self, wait_ms: float | None = None) -> Exit:
        """Waits until all its processes are gone. Raises TimeoutError after `wait_ms`, and leaves it running."""
        return block_on(self._pipe.wait(wait_ms))

    def kill(self, signal: str | int | None = None, *, grace_ms: int | None = None) -> Exit:
        """Sends TERM or `signal`, and KILL after the grace. Returns when all its processes are gone."""
        return block_on(self._pipe.kill(signal, grace_ms))


class _Reader(io.RawIOBase):
    def __init__(self, pipe: Pipe, output: Output) -> None:
        self._pipe, self._output = pipe, output
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(block_on(self._pipe.read(self._output)))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count

    def close(self) -> None:
        super().close()
        self._pipe.discard(self._output)


class _Writer(io.RawIOBase):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        count = self._pipe.write(data)
        block_on(self._pipe.drain())
        return count

    def close(self) -> None:
        super().close()
        self._pipe.close_input()


class Events:
    """An iterator of events, for one thread at a time. It ends with its job, at `close`, or with the session."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    def __enter__(self) -> Events:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Events:
        return self

    def __next__(self) -> Event:
        if event := self.next():
            return event
        raise StopIteration

    def next(self, wait_ms: float = float("inf")) -> Event | None:
        """The next event, or None at the end. Raises TimeoutError after `wait_ms`, and loses nothing by that."""
        return block_on(self._subscription.next(wait_ms))

    def close(self) -> None:
        """Ends the iteration, from any thread. The jobs go on."""
        self._subscription.close()


class ToolSet(Described):
    """The tools that a model is given together. Iterating gives each `Tool`."""

    def __init__(self, session: Session, fields: Json) -> None:
        super().__init__(fields)
        self._session = session

    def call(self, name: str, arguments: Mapping[str, Any] | str, **options: Unpack[CallOptions]) -> ToolResult:
        """Carries out a model's call. The arguments may be JSON text. The model's mistakes are results."""
        return cast(ToolResult, self._session._run(self._call(name, arguments, options)))
