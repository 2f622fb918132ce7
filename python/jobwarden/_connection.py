"""The program as a child process, and JSON-RPC on its stdio.

Threads do all the I/O. So it needs no event loop and no signal handler, works the same on every system, and an
exception in a caller cannot leave half a message in a pipe. Callers take no lock, so a finalizer or a signal handler
may send a request.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import IO, Any

from ._record import Json
from .errors import Error, InvalidArgumentError, LimitError, NotRunningError, ServerError, UnsupportedError, error_of

CLOSE_SECONDS = 30.0
"""How long the server has to end its jobs. It is then killed, and its watchdog ends them."""

_LAST_WORDS_SECONDS = 1.0
_LAST_WORDS_BYTES = 4096
_BY_CODE: dict[int, type[Error]] = {-32600: LimitError, -32601: UnsupportedError, -32603: ServerError}

Question = Callable[[str, Json, Callable[[Json], None]], None]
"""Takes a request of the server's and a function that answers it. It must not block."""


class Reply(futures.Future[Json]):
    """The answer to a request, once that has come."""

    id: int


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, (bytes, bytearray, memoryview)):
        return list(value)
    if isinstance(job := getattr(value, "job", None), str):
        return job
    raise TypeError(f"jobwarden takes no {type(value).__name__} in an argument")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


class Connection:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None, on_question: Question) -> None:
        self.ended: futures.Future[None] = futures.Future()
        """Done when the server has exited and every request has its answer."""
        self.is_closed = False
        self._on_question = on_question
        self._ids = itertools.count(1)
        self._pending: dict[int, Reply] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._failure: Error | None = None
        self._last_words = b""
        self._drained = threading.Event()
        with _no_fork:
            self._process = _spawn(argv, env)
            _open.add(self)
        _thread(self._read_messages)
        _thread(self._write_messages)
        _thread(self._await_exit, _thread(self._read_stderr))

    @property
    def pid(self) -> int:
        return self._process.pid

    def request(self, method: str, params: Json) -> Reply:
        reply = Reply()
        reply.id = next(self._ids)
        # The id comes first, where the server finds it even in a line that it cannot parse.
        line = _encode({"id": reply.id, "jsonrpc": "2.0", "method": method, "params": params})
        # Whoever sets the failure empties this table afterwards, so one of us sees the other.
        self._pending[reply.id] = reply
        if self._failure is None:
            self._outbox.put(f"{line}\n".encode())
        elif self._pending.pop(reply.id, None):
            reply.set_exception(copy.copy(self._failure))
        return reply

    def abandon(self, reply: Reply, undo: Callable[[Connection, Json], object] | None) -> None:
        """Cancels a request. If it is too late for that, `undo` gets the answer."""
        if undo:
            reply.add_done_callback(lambda _: reply.exception() or undo(self, reply.result()))
        if not reply.done():
            self._send({"method": "notifications/cancelled", "params": {"requestId": reply.id}})
            # An answer that is already on its way comes before this one, and none comes after.
            self.request("ping", {}).add_done_callback(lambda _: self._pending.pop(reply.id, None))

    def leave(self) -> None:
        """Tells the server to end its jobs and exit."""
        if self._failure is None:
            self.is_closed = True
            self._send({"method": "jobwarden/leave"})
            self._failure = NotRunningError("the session is closed")
            self._outbox.put(None)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._process.kill()

    def close(self) -> None:
        self.leave()
        if not futures.wait([self.ended], CLOSE_SECONDS).done:
            self.kill()
            futures.wait([self.ended], CLOSE_SECONDS)

    def _send(self, message: Json) -> None:
        if self._failure is None:
            self._outbox.put(f"{_encode({'jsonrpc': '2.0', **message})}\n".encode())

    def _write_messages(self) -> None:
        if sys.platform != "win32":
            # A host may have SIGPIPE at its default, which a write to a dead server would raise.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            for line in iter(self._outbox.get, None):
                rest = memoryview(line)
                while rest:
                    rest = rest[pipe.write(rest) :]

    def _read_messages(self) -> None:
        parts: list[bytes] = []
        try:
            for chunk in _chunks(self._process.stdout):
                *ends, start = chunk.split(b"\n")
                for end in ends:
                    self._receive(json.loads(b"".join([*parts, end]).decode()))
                    parts.clear()
                parts.append(start)
        except Exception as cause:
            self._failure = ServerError(f"a message from the server could not be handled: {cause!r}")
        self._drained.set()
        # With its stdout gone, the server can answer nothing more.
        if not futures.wait([self.ended], CLOSE_SECONDS if self.is_closed else _LAST_WORDS_SECONDS).done:
            self.kill()

    def _receive(self, message: Json) -> None:
        if "method" in message:
            if "id" in message:
                asked = message["id"]
                params = message.get("params", {})
                self._on_question(message["method"], params, lambda it: self._send({"id": asked, "result": it}))
            return
        outcome = _error(message["error"]) if "error" in message else message["result"]
        if reply := self._pending.pop(message.get("id", 0), None):
            if isinstance(outcome, Error):
                reply.set_exception(outcome)
            else:
                reply.set_result(outcome)

    def _read_stderr(self) -> None:
        for chunk in _chunks(self._process.stderr):
            self._last_words = (self._last_words + chunk)[-_LAST_WORDS_BYTES:]
            if "JOBWARDEN_LOG" in os.environ:
                with contextlib.suppress(OSError):
                    os.write(2, chunk)

    def _await_exit(self, stderr_reader: threading.Thread) -> None:
        """Goes by the process and not by its pipes, which something that it started may hold open."""
        code = self._process.wait()
        self._drained.wait(_LAST_WORDS_SECONDS)
        stderr_reader.join(_LAST_WORDS_SECONDS)
        how = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
        said = self._last_words.decode(errors="replace").strip()
        self._failure = self._failure or ServerError(f"the jobwarden server {how}{': ' if said else ''}{said}")
        self._outbox.put(None)
        with contextlib.suppress(KeyError):
            while True:
                self._pending.popitem()[1].set_exception(copy.copy(self._failure))
        _open.discard(self)
        self.ended.set_result(None)

    def _disown(self) -> None:
        """In a forked child: lets go of the pipes, so that the server sees its host's death."""
        self._failure = NotRunningError("this session belongs to the process that opened it: open another after a fork")
        self._pending = {}
        self._process.returncode = 0
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            if pipe:
                with contextlib.suppress(OSError):
                    pipe.close()
        self.ended = futures.Future()
        self.ended.set_result(None)


def _spawn(argv: Sequence[str], env: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
    # Out of reach of the terminal's Ctrl+C, which is the host's to handle.
    if sys.platform == "win32":
        apart: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
    else:
        apart: dict[str, Any] = {"start_new_session": True}
    try:
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, **apart)
    except OSError as cause:
        raise ServerError(f"{argv[0]} could not be started: {cause.strerror}") from cause


def _thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, name="jobwarden", daemon=True)
    thread.start()
    return thread


def _chunks(pipe: IO[bytes] | None) -> Iterator[bytes]:
    assert pipe
    with contextlib.suppress(OSError), pipe:
        while chunk := pipe.read(1 << 16):
            yield chunk


def _error(error: Json) -> Error:
    if isinstance(data := error.get("data"), dict) and "error" in data:
        return error_of(data)
    return _BY_CODE.get(error["code"], InvalidArgumentError)(error["message"])


_open: set[Connection] = set()
_no_fork = threading.RLock()
"""Held while a server has pipes and is not yet in `_open`."""


@atexit.register
def _close_all() -> None:
    connections = list(_open)
    for connection in connections:
        connection.leave()
    for connection in connections:
        connection.close()


def _disown_all() -> None:
    _no_fork.release()
    while _open:
        _open.pop()._disown()


if sys.platform != "win32":
    os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown_all)
