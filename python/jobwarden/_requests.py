"""Each call as data, which the blocking and the asyncio session both carry out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ._connection import Connection, Question
from ._program import flags
from ._program import program as installed_program
from ._record import Json
from .errors import UnsupportedError, error_of
from .types import Batch, JobRecord, Listing, Result, SendRequest, StartRequest

PROTOCOL = 1
OPEN_SECONDS = 60.0
"""Twice as long as the server takes to say that its session has not opened."""

Callbacks = dict[str, Callable[[Json], object]]


class Request(NamedTuple):
    method: str
    params: Json
    decode: Callable[[Json], Any]
    undo: Callable[[Connection, Json], object] | None = None
    """What to do with an answer that came too late for its caller."""


def callbacks(
    on_start: Callable[[StartRequest], object] | None, on_send: Callable[[SendRequest], object] | None
) -> Callbacks:
    """By the method that asks for them."""
    found: Callbacks = {}
    if on_start is not None:
        found["jobwarden/approve_start"] = lambda params: on_start(StartRequest.from_json(params))
    if on_send is not None:
        found["jobwarden/approve_send"] = lambda params: on_send(SendRequest.from_json(params))
    return found


def verdict(returned: object) -> Json:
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
    env: Mapping[str, str] | None,
    settings: Mapping[str, Any],
    asked: Callbacks,
    on_question: Question,
) -> Connection:
    argv = [os.fspath(program or installed_program()), "mcp", "--tools=jobs", "--exit-with-parent", *flags(settings)]
    argv += [f"--ask={method.rpartition('_')[2]}" for method in asked]
    return Connection(argv, env, on_question)


def _greeting(answer: Json) -> Json:
    if answer["protocol"] != PROTOCOL:
        raise UnsupportedError(f"jobwarden {answer['version']} is not the program of this package: install both anew")
    return answer


OPEN = Request("jobwarden/open", {}, _greeting)


def end_started(connection: Connection, answer: Json) -> None:
    """Ends the jobs of a start whose caller has gone, since nobody has their ids."""
    if not answer.get("isError"):
        fields = answer["structuredContent"]
        jobs = [row["job"] for row in fields.get("jobs", [fields])]
        kill = {"name": "job_kill", "arguments": {"jobs": jobs, "reason": "cancelled"}}
        connection.request("tools/call", kill)


def _tool(name: str, arguments: Json, decode: Callable[[Json], object], labels: object = None) -> Request:
    def decode_or_raise(answer: Json) -> object:
        if answer.get("isError"):
            raise error_of(answer["structuredContent"])
        return decode(answer["structuredContent"])

    extra: Json = {"fields_only": True, "strict": True}
    if labels:
        extra["labels"] = labels
    params = {"name": name, "arguments": arguments, "_meta": {"jobwarden/call": extra}}
    # Some jobs of a stack may have run before the call, and the same call finds all of them again.
    ends_its_jobs = name == "job_start" and arguments.get("stack") is None
    return Request("tools/call", params, decode_or_raise, end_started if ends_its_jobs else None)


def _one_or_several(fields: Json) -> Result | Batch:
    return Batch.from_json(fields) if "jobs" in fields else Result.from_json(fields)


def start(command: object, arguments: Json) -> Request:
    if command is not None:
        name = "command" if isinstance(command, str) else "argv"
        if arguments.get(name) is not None:
            raise TypeError(f"{name} was given twice")
        arguments[name] = command
    labels = arguments.pop("labels", None)
    return _tool("job_start", arguments, _one_or_several, labels)


def on_jobs(name: str, job: object, arguments: Json) -> Request:
    """A wait, a read, a send or a kill."""
    return _tool(name, {"job": job, **arguments}, _one_or_several)


def listing(job: object, arguments: Json) -> Request:
    return _tool("job_list", {"job": job, **arguments}, _list_or_record)


def _list_or_record(fields: Json) -> Listing | JobRecord:
    return Listing.from_json(fields) if "jobs" in fields else JobRecord.from_json(fields)
