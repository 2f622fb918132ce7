"""Each call as data, which the blocking and the asyncio session both carry out."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Any, NamedTuple

from ._connection import Connection
from ._program import flags
from ._program import program as installed_program
from ._record import Json, Question, written
from ._steps import Steps, wait_until, wait_up_to
from .errors import InvalidArgumentError, ServerError, UnsupportedError, error_of
from .types import Batch, JobRecord, Listing, Result, SendRequest, StartRequest

PROTOCOL = 1
OPEN_SECONDS = 60.0
"""Twice as long as the server takes to say that its session has not opened."""

Decide = Callable[[Callable[[], object], "futures.Future[Json]"], None]
"""Has a callback called, and gives what it returns or raises to `settle`. It must not block."""

_QUESTIONS: dict[str, Callable[[Json], Question]] = {"start": StartRequest.from_json, "send": SendRequest.from_json}


class Request(NamedTuple):
    method: str
    params: Json
    decode: Callable[[Json], Any]
    undo: Callable[[Connection, Json], object] | None = None
    """What to do with an answer that came too late for its caller."""


def perform(connection: Connection, request: Request) -> Steps[Any]:
    reply = connection.request(request.method, request.params)
    try:
        yield from wait_until(reply)
    except BaseException:
        connection.abandon(reply, request.undo)
        raise
    return request.decode(reply.result())


def settle(answer: futures.Future[Json], returned: object) -> None:
    # The question may have been cancelled.
    with contextlib.suppress(futures.InvalidStateError):
        answer.set_result(_verdict(returned))


def _verdict(returned: object) -> Json:
    """What a callback returned or raised, as an answer. Only None and True allow."""
    if returned is None or returned is True:
        return {"allow": True}
    if isinstance(returned, BaseException):
        returned = f"the callback raised {returned!r}"
    reason = returned if isinstance(returned, str) and returned else f"the callback returned {returned!r}"
    # The server could not parse a lone surrogate, and would wait on.
    return {"allow": False, "reason": reason[:4096].encode(errors="replace").decode()}


def connect(
    program: str | os.PathLike[str] | None,
    env: Mapping[str, str | None] | None,
    settings: Mapping[str, Any],
    callbacks: Mapping[str, Callable[[Any], object] | None],
    decide: Decide,
) -> Steps[tuple[Connection, Json]]:
    """Starts the program, and gives its greeting too. `callbacks` are by what they are asked about."""
    if env is not None and (settings.get("via") or settings.get("host")):
        raise InvalidArgumentError(
            "env does not reach the jobs behind via or host, which get the far side's variables: give each call its env"
        )
    asked = {what: callback for what, callback in callbacks.items() if callback is not None}

    def on_question(method: str, params: Json, answer: futures.Future[Json]) -> None:
        what = method.removeprefix("jobwarden/approve_")
        cancelled = threading.Event()
        answer.add_done_callback(lambda _: cancelled.set() if answer.cancelled() else None)

        def call() -> object:
            question = _QUESTIONS[what](params)
            object.__setattr__(question, "cancelled", cancelled)
            return asked[what](question)

        decide(call, answer)

    argv = [os.fspath(program or installed_program()), "mcp", "--tools=jobs", "--exit-with-parent", *flags(settings)]
    argv += [f"--ask={what}" for what in asked]
    variables = None if env is None else {name: value for name, value in env.items() if value is not None}
    connection = Connection(argv, variables, on_question)
    try:
        reply = connection.request("jobwarden/open", {})
        if not (yield from wait_up_to(reply, OPEN_SECONDS)):
            raise ServerError(f"the server has not answered in {OPEN_SECONDS:.0f} s")
        greeting = reply.result()
        if greeting["protocol"] != PROTOCOL:
            version = greeting["version"]
            raise UnsupportedError(f"jobwarden {version} is not the program of this package: install both anew")
        return connection, greeting
    except BaseException:
        connection.kill()
        raise


def end_started(connection: Connection, answer: Json) -> None:
    """Ends the jobs of a start whose caller has gone, since nobody has their ids."""
    if not answer.get("isError"):
        fields = answer["structuredContent"]
        jobs = [row["job"] for row in fields.get("jobs", [fields])]
        kill = {"name": "job_kill", "arguments": {"jobs": jobs, "reason": "cancelled"}}
        connection.request("tools/call", kill)


def _tool(name: str, arguments: Json, decode: Callable[[Json], object]) -> Request:
    def decode_or_raise(answer: Json) -> object:
        if answer.get("isError"):
            raise error_of(answer["structuredContent"])
        return decode(answer["structuredContent"])

    extra = {"fields_only": True, "strict": True}
    params = {"name": name, "arguments": arguments, "_meta": {"jobwarden/call": extra}}
    # Some jobs of a stack may have run before the call, and the same call finds all of them again.
    ends_its_jobs = name == "job_start" and arguments.get("stack") is None
    return Request("tools/call", params, decode_or_raise, end_started if ends_its_jobs else None)


def _one_or_several(fields: Json) -> Result | Batch:
    return Batch.from_json(fields) if "jobs" in fields else Result.from_json(fields)


def with_command(command: object, arguments: Mapping[str, Any]) -> Json:
    """The arguments of one job, as the server takes them."""
    arguments = dict(arguments)
    if command is not None:
        name = "command" if isinstance(command, str) else "argv"
        if arguments.get(name) is not None:
            raise TypeError(f"{name} was given twice")
        arguments[name] = command
    if "input" in arguments:
        arguments["input"] = written(arguments["input"])
    return arguments


def start(command: object, arguments: Json) -> Request:
    arguments = with_command(command, arguments)
    if arguments.get("specs") is not None:
        arguments["specs"] = [with_command(None, spec) for spec in arguments["specs"]]
    return _tool("job_start", arguments, _one_or_several)


def send(job: object, text: object, arguments: Mapping[str, Any]) -> Request:
    name = "text" if isinstance(text, str) else "data"
    return on_jobs("job_send", job, {name: written(text), **arguments})


def on_jobs(name: str, job: object, arguments: Json) -> Request:
    """A wait, a read, a send or a kill."""
    return _tool(name, {"job": job, **arguments}, _one_or_several)


def listing(job: object, arguments: Json) -> Request:
    return _tool("job_list", {"job": job, **arguments}, _list_or_record)


def _list_or_record(fields: Json) -> Listing | JobRecord:
    return Listing.from_json(fields) if "jobs" in fields else JobRecord.from_json(fields)
