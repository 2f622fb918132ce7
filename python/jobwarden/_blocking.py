"""The session whose calls block."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from . import _requests as requests
from ._connection import Connection, Reply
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

# On Windows, Ctrl+C does not interrupt a wait for a lock.
_LONGEST_SLEEP = 0.1 if sys.platform == "win32" else 3600.0


def open(
    *,
    on_start: Callable[[StartRequest], str | bool | None] | None = None,
    on_send: Callable[[SendRequest], str | bool | None] | None = None,
    env: Mapping[str, str] | None = None,
    program: str | os.PathLike[str] | None = None,
    **settings: Unpack[Settings],
) -> Session:
    """Starts the program, and gives its session. The jobs end when that is closed, or when this process ends.

    `on_start` and `on_send` are asked first, each time in a new thread. None or True allows. A reason, False or an
    exception refuses. `env` is the server's whole environment, which jobs inherit, in place of this process's.
    """
    callbacks = requests.callbacks(on_start, on_send)

    def decide(method: str, params: Json, answer: Callable[[Json], None]) -> None:
        try:
            returned = callbacks[method](params)
        except BaseException as error:
            returned = error
        answer(requests.verdict(returned))

    def on_question(*question: object) -> None:
        threading.Thread(target=decide, args=question, name="jobwarden", daemon=True).start()

    connection = requests.connect(program, env, settings, callbacks, on_question)
    try:
        reply = connection.request(requests.OPEN.method, requests.OPEN.params)
        if not _wait(reply, time.monotonic() + requests.OPEN_SECONDS):
            raise ServerError(f"the server has not answered in {requests.OPEN_SECONDS:.0f} s")
        return Session(connection, requests.OPEN.decode(reply.result()))
    except BaseException:
        connection.kill()
        raise


def _wait(reply: Reply, deadline: float = float("inf")) -> bool:
    """Whether the reply came in time."""
    while True:
        try:
            reply.exception(min(deadline - time.monotonic(), _LONGEST_SLEEP))
            return True
        except futures.TimeoutError:
            if time.monotonic() >= deadline:
                return False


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
        self._connection.close()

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

    def send(self, job: JobRef, text: str | None = None, **arguments: Unpack[SendArguments]) -> Result:
        """Sends text, keys or a signal, and waits up to `wait_ms` (5 s) for the answer."""
        return cast(Result, self._run(requests.on_jobs("job_send", job, {"text": text, **arguments})))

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
        _wait(subscription.opened)
        subscription.opened.result()
        return Events(subscription)

    def tools(self, name: SetName = "jobs") -> ToolSet:
        """The six tools for a model, or those of a dialect."""
        return ToolSet(self, self._run(describe(name)))

    def _run(self, request: Request) -> Any:
        reply = self._connection.request(request.method, request.params)
        try:
            _wait(reply)
        except BaseException:
            self._connection.abandon(reply, request.undo)
            raise
        return request.decode(reply.result())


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
        deadline = time.monotonic() + wait_ms / 1000
        while isinstance(step := self._subscription.step(), Reply):
            if not _wait(step, deadline):
                raise TimeoutError(f"there was no event in {wait_ms} ms")
        return step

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
