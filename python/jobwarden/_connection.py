"""The program as a child process, and the JSON-RPC messages and the frames on its stdio.

Threads do all the I/O that can block. So it needs no event loop and no signal handler, works the same on every system,
and an exception in a caller cannot leave half a message in a pipe. Callers wait for no lock, so a finalizer or a signal
handler may send a request.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import io
import itertools
import json
import os
import queue
import select
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from typing import IO, Any, Protocol, Union, cast

from ._record import Json
from ._steps import Steps, block_on, wait_up_to
from .errors import Error, InvalidArgumentError, LimitError, NotRunningError, ServerError, UnsupportedError, error_of

CLOSE_SECONDS = 30.0
"""How long the server has to end its jobs. It is then killed, and its watchdog ends them."""

_BEAT_SECONDS = 2.5
_BEATS_TO_PING = 2
_BEATS_TO_GIVE_UP = 6
"""Silence is counted in beats and not by the clock, so that a host which was suspended itself blames no server."""
_PIPE_BYTES = 1 << 20
_READ_BYTES = 16 << 10
_LAST_WORDS_SECONDS = 1.0
_LAST_WORDS_BYTES = 4096
_BY_CODE: dict[int, type[Error]] = {-32600: LimitError, -32601: UnsupportedError, -32603: ServerError}

Bytes = Union[bytes, memoryview]

OnQuestion = Callable[[str, Json, "futures.Future[Json]"], None]
"""Takes a request of the server's and the future of its answer, which the server may cancel. It must not block."""


class Receiver(Protocol):
    """Takes the frames of one pipe, in the thread that reads them."""

    def receive(self, kind: bytes, body: bytes) -> None: ...

    def fail(self, error: Error) -> None: ...

    def disown(self, error: Error) -> None: ...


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


encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


class Connection:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None, on_question: OnQuestion) -> None:
        self.ended: futures.Future[None] = futures.Future()
        """Done when the server has exited and every request has its answer."""
        self.is_closed = False
        self._on_question = on_question
        self._ids = itertools.count(1)
        self._pending: dict[int, Reply] = {}
        self._pipes: dict[int, Receiver] = {}
        self._questions: dict[object, futures.Future[Json]] = {}
        self._unsent: deque[Sequence[Bytes]] = deque()
        self._to_write: queue.SimpleQueue[bool] = queue.SimpleQueue()
        """True for each message in `_unsent`, and then False."""
        self._writing = threading.RLock()
        self._silent_beats = 0
        self._is_unresponsive = False
        self._failure: Error | None = None
        self._last_words = b""
        self._drained = threading.Event()
        with _no_fork:
            self._process = _spawn(argv, env)
            _open.add(self)
        _thread(self._watch)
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
        line = encode({"id": reply.id, "jsonrpc": "2.0", "method": method, "params": params})
        # Whoever sets the failure empties this table afterwards, so one of us sees the other.
        self._pending[reply.id] = reply
        if self._failure is None:
            self._write(f"{line}\n".encode())
        elif self._pending.pop(reply.id, None):
            reply.set_exception(copy.copy(self._failure))
        return reply

    def abandon(self, reply: Reply, undo: Callable[[Connection, Json], object] | None) -> None:
        """Cancels a request. If it is too late for that, `undo` gets the answer."""
        if undo:
            reply.add_done_callback(lambda _: reply.exception() or undo(self, reply.result()))
        if not reply.done():
            self._cancel(reply.id)
            # An answer that is already on its way comes before this one, and none comes after.
            self.request("ping", {}).add_done_callback(lambda _: self._pending.pop(reply.id, None))

    def open_pipe(self, receiver: Receiver) -> int:
        """Gives the number for a new pipe's frames."""
        number = next(self._ids)
        self._pipes[number] = receiver
        if self._failure is not None:
            self._pipes.pop(number, None)
            raise copy.copy(self._failure)
        return number

    def send_frame(self, pipe: int, kind: bytes, body: Bytes = b"") -> None:
        if self._failure is None and pipe in self._pipes:
            self._write(b"@%d %b %d\n" % (pipe, kind, len(body)), body)

    def close_pipe(self, pipe: int, error: Error) -> None:
        """Ends the pipe's job, unless the pipe is over."""
        self.send_frame(pipe, b"close")
        if receiver := self._pipes.pop(pipe, None):
            receiver.fail(error)

    def leave(self) -> None:
        """Tells the server to end its jobs and exit."""
        if self._failure is None:
            self.is_closed = True
            self._send({"method": "jobwarden/leave"})
            self._failure = NotRunningError("the session is closed")
            self._to_write.put(False)
            if self._is_unresponsive:
                self.kill()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._process.kill()

    def closing(self) -> Steps[None]:
        self.leave()
        if not (yield from wait_up_to(self.ended, CLOSE_SECONDS)):
            self.kill()
            yield from wait_up_to(self.ended, CLOSE_SECONDS)

    def _cancel(self, request: int) -> None:
        self._send({"method": "notifications/cancelled", "params": {"requestId": request}})

    def _send(self, message: Json) -> None:
        if self._failure is None:
            self._write(f"{encode({'jsonrpc': '2.0', **message})}\n".encode())

    def _write(self, head: bytes, body: Bytes = b"") -> None:
        """Writes at once where that cannot block or be cut short, which saves waking a thread."""
        parts: list[Bytes] = [head + body] if len(body) <= _READ_BYTES else [head, body]
        try:
            if len(parts) == 1 and self._writing.acquire(blocking=False) and not self._unsent:
                assert self._process.stdin
                if _write_whole(self._process.stdin, parts[0]):
                    return
        finally:
            # An interrupt may come between any two lines, and only the lock knows whether it was taken.
            with contextlib.suppress(RuntimeError):
                self._writing.release()
        self._unsent.append(parts)
        self._to_write.put(True)

    def _write_messages(self) -> None:
        if sys.platform != "win32":
            # A host may have SIGPIPE at its default, which a write to a dead server would raise.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        pipe = self._process.stdin
        assert pipe
        with contextlib.suppress(OSError):
            while self._to_write.get():
                with self._writing:
                    for part in self._unsent[0]:
                        rest = memoryview(part)
                        while rest:
                            rest = rest[_write_some(pipe, rest) :]
                    self._unsent.popleft()
        with contextlib.suppress(OSError), self._writing:
            pipe.close()

    def _read_messages(self) -> None:
        try:
            with io.BufferedReader(cast(io.RawIOBase, self._process.stdout), _READ_BYTES) as pipe:
                while (line := pipe.readline()).endswith(b"\n"):
                    self._silent_beats, self._is_unresponsive = 0, False
                    if not line.startswith(b"@"):
                        self._receive(json.loads(line.decode()))
                        continue
                    number, kind, length = line[1:].split()
                    body = pipe.read(int(length))
                    find = self._pipes.pop if kind in (b"ended", b"failed") else self._pipes.get
                    if len(body) == int(length) and (receiver := find(int(number), None)):
                        receiver.receive(kind, body)
        except OSError:
            pass
        except Exception as cause:
            self._failure = ServerError(f"a message from the server could not be handled: {cause!r}")
        self._drained.set()
        # With its stdout gone, the server can answer nothing more.
        if not futures.wait([self.ended], CLOSE_SECONDS if self.is_closed else _LAST_WORDS_SECONDS).done:
            self.kill()

    def _receive(self, message: Json) -> None:
        if message.get("method") == "notifications/cancelled":
            if answer := self._questions.get(message["params"].get("requestId")):
                answer.cancel()
        elif "method" in message:
            if "id" in message:
                self._ask(message["id"], message["method"], message.get("params", {}))
        elif reply := self._pending.pop(message.get("id", 0), None):
            if "error" in message:
                reply.set_exception(_error(message["error"]))
            else:
                reply.set_result(message["result"])

    def _ask(self, asked: object, method: str, params: Json) -> None:
        def send(answer: futures.Future[Json]) -> None:
            self._questions.pop(asked, None)
            if not answer.cancelled():
                self._send({"id": asked, "result": answer.result()})

        answer = self._questions[asked] = futures.Future()
        answer.add_done_callback(send)
        self._on_question(method, params, answer)

    def _watch(self) -> None:
        """Fails what waits for a server that answers no ping. If that goes on later, so does the session."""
        while not self._drained.wait(_BEAT_SECONDS):
            is_awaited = (self._pending or self._pipes) and not self.is_closed
            self._silent_beats = self._silent_beats + 1 if is_awaited else 0
            if self._silent_beats == _BEATS_TO_PING:
                self.request("ping", {})
            elif self._silent_beats >= _BEATS_TO_GIVE_UP:
                self._silent_beats, self._is_unresponsive = 0, True
                why = f"the jobwarden server (process {self.pid}) does not answer, so the call was cancelled"
                self._fail_all(ServerError(f"{why}: resume it if it is suspended, or open another session"))

    def _fail_all(self, error: Error) -> None:
        for number in list(self._pending):
            if reply := self._pending.pop(number, None):
                self._cancel(number)
                reply.set_exception(copy.copy(error))
        for number in list(self._pipes):
            self.close_pipe(number, error)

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
        self._to_write.put(False)
        self._fail_all(self._failure)
        for answer in list(self._questions.values()):
            answer.cancel()
        _open.discard(self)
        self.ended.set_result(None)

    def _disown(self) -> None:
        """In a forked child: lets go of the pipes, so that the server sees its host's death."""
        self._failure = NotRunningError("this session belongs to the process that opened it: open another after a fork")
        for receiver in list(self._pipes.values()):
            receiver.disown(self._failure)
        self._pending, self._pipes = {}, {}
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
        process = subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, **apart)
    except OSError as cause:
        raise ServerError(f"{argv[0]} could not be started: {cause.strerror}") from cause
    if sys.platform != "win32":
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
    if sys.platform == "linux":
        import fcntl

        # Python 3.9 has no name for F_SETPIPE_SZ. The kernel refuses a size beyond the user's quota.
        for end in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                fcntl.fcntl(end, 1031, _PIPE_BYTES)
    return process


def _write_whole(pipe: IO[bytes], message: Bytes) -> bool:
    """A pipe takes up to PIPE_BUF bytes whole or not at all. Says whether they were written."""
    if sys.platform != "win32" and len(message) <= select.PIPE_BUF and not pipe.closed:
        is_safe = signal.getsignal(signal.SIGPIPE) == signal.SIG_IGN
        try:
            return is_safe and bool(pipe.write(message))
        except OSError:
            # The server has gone, and its exit says why.
            return True
    return False


def _write_some(pipe: IO[bytes], data: memoryview) -> int:
    """Waits until the pipe has room, and says how many bytes it took."""
    while not (count := pipe.write(data)):
        if sys.platform != "win32":
            room = select.poll()
            room.register(pipe, select.POLLOUT)
            room.poll()
    return count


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
        block_on(connection.closing())


def _disown_all() -> None:
    _no_fork.release()
    while _open:
        _open.pop()._disown()


if sys.platform != "win32":
    os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_disown_all)
