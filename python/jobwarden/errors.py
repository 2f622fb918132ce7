"""What a call can raise. A command that fails is a normal result, unless `run` is told to check it."""

from __future__ import annotations

import builtins
from typing import Any

from ._record import Json
from .types import ErrorKind, Status

__all__ = [
    "CommandError",
    "DeniedError",
    "Error",
    "InvalidArgumentError",
    "LimitError",
    "NameInUseError",
    "NoStdinError",
    "NotFoundError",
    "NotRunningError",
    "ServerError",
    "SpawnFailedError",
    "StorageError",
    "TimeoutError",
    "UnsupportedError",
    "WrongSessionError",
]


class Error(Exception):
    """Any failure of jobwarden's."""

    kind: ErrorKind

    def __init__(self, message: str, job: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.job = job
        """The failed job that records the error, if there is one."""


class InvalidArgumentError(Error):
    """An unknown or impossible argument. Nothing ran."""

    kind = "invalid_argument"


class NotFoundError(Error):
    """There is no such job."""

    kind = "not_found"


class WrongSessionError(Error):
    """The job belongs to another session."""

    kind = "wrong_session"


class NameInUseError(Error):
    """A running job has that name."""

    kind = "name_in_use"


class SpawnFailedError(Error):
    """The command could not start."""

    kind = "spawn_failed"


class NotRunningError(Error):
    """The job has ended, there is nothing to wait for, or the session is closed."""

    kind = "not_running"


class NoStdinError(Error):
    """The job has no open stdin."""

    kind = "no_stdin"


class LimitError(Error):
    """A stated limit, or one of the machine."""

    kind = "limit"


class DeniedError(Error):
    """A callback refused, or a file's permissions did."""

    kind = "denied"


class StorageError(Error):
    """The home cannot be read or written."""

    kind = "storage"


class UnsupportedError(Error):
    """This job, platform or version cannot do that."""

    kind = "unsupported"


_BY_KIND: dict[str, type[Error]] = {each.kind: each for each in Error.__subclasses__()}


class ServerError(Error):
    """The program could not be started, has died, has stopped answering, or has met a fault of its own."""

    kind = "not_running"


class CommandError(Error):
    """The command of a `run` with `check` did not exit with 0. It has the fields of `Completed`."""

    kind: ErrorKind = "not_running"
    status: Status
    exit_code: int | None
    signal: str | None
    detail: str | None
    runtime_ms: int
    stdout: Any
    "Bytes, or with `text` a string"
    stderr: Any


class TimeoutError(CommandError, builtins.TimeoutError):
    """The command of a `run` was ended at its timeout. `stdout` and `stderr` have its output so far."""

    kind = "limit"


def error_of(fields: Json) -> Error:
    error = _BY_KIND.get(fields["error"], Error)(fields["message"], fields.get("job"))
    error.kind = fields["error"]
    return error
