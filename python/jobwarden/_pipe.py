"""The job of a `run` or a `spawn`, as far as it is the same with and without asyncio."""

from __future__ import annotations

import builtins
import copy
import errno
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from signal import Signals
from typing import Any, AnyStr, Generic, Union

from . import _requests as requests
from ._connection import Connection, encode
from ._record import Json
from ._steps import Steps, Wakeup, wait_until
from .errors import CommandError, Error, InvalidArgumentError, NotRunningError, TimeoutError, error_of
from .types import Exit, RunArguments

_WINDOW_BYTES = 1 << 20
"""How many bytes of a stream may be on their way, or wait to be taken."""
_STEP_BYTES = 256 << 10
"""How many bytes one `…-taken` frame stands for."""
_QUOTED_BYTES = 1000
_SPAWN_NAMES = (*RunArguments.__annotations__,)
_RUN_NAMES = ("input", "text", "check", *_SPAWN_NAMES)

Input = Union[bytes, bytearray, memoryview, str]


@dataclass(frozen=True, repr=False)
class Completed(Exit, Generic[AnyStr]):
    """A command that has ended, with all that it wrote."""

    stdout: AnyStr
    stderr: AnyStr


class Output:
    """What has come of one stream, and has not been read."""

    def __init__(self, taken_kind: bytes) -> None:
        self.chunks: deque[bytes] = deque()
        self.taken_kind = taken_kind
        self.taken = 0
        """How many bytes have been read that the server has not been told of."""
        self.is_discarded = False


class Pipe:
    """The connection's thread brings its frames, and any other may wait for them."""

    def __init__(self, connection: Connection) -> None:
        self.stdout, self.stderr = Output(b"stdout-taken"), Output(b"stderr-taken")
        self.started: Json = {}
        self._connection = connection
        self._number = 0
        self._end: Exit | Error | None = None
        self._output_waiters: set[Wakeup] = set()
        self._other_waiters: set[Wakeup] = set()
        self._lock = threading.RLock()
        """Guards the input, and the counts of bytes taken. Nothing waits while it holds this."""
        self._input: deque[memoryview] = deque()
        self._window = _WINDOW_BYTES
        self._owes_eof = False
        self._has_lost_input = False
        self.is_input_closed = False

    def run(self, command: object, arguments: Mapping[str, Any]) -> Steps[Completed[Any]]:
        _check_names("run", arguments, _RUN_NAMES)
        given = dict(arguments)
        data, check, text = given.pop("input", None), given.pop("check", False), given.pop("text", False)
        view = None if data is None else _view(data)
        try:
            self._begin(b"run", command, {**given, "stdin": view is not None})
            if view is not None:
                self._queue(view)
                self.close_input()
            end = yield from self.wait(None)
        finally:
            self.close()
        outputs: list[Any] = [b"".join(output.chunks) for output in (self.stdout, self.stderr)]
        last_words = (outputs[1] or outputs[0])[-_QUOTED_BYTES:]
        if text:
            outputs = [output.decode(errors="replace") for output in outputs]
        done = Completed(**vars(end), stdout=outputs[0], stderr=outputs[1])
        if done.status == "timed_out" or (check and not done.success):
            raise _failure(done, last_words)
        return done

    def spawn(self, command: object, arguments: Mapping[str, Any]) -> Steps[None]:
        _check_names("spawn", arguments, _SPAWN_NAMES)
        try:
            self._begin(b"spawn", command, {**arguments, "stdin": True})
            yield from self._until(self._other_waiters, lambda: self.started)
            if not self.started:
                self._exit()
        except BaseException:
            self.close()
            raise

    def wait(self, wait_ms: float | None) -> Steps[Exit]:
        deadline = math.inf if wait_ms is None else time.monotonic() + wait_ms / 1000
        if not (yield from self._until(self._other_waiters, lambda: False, deadline)):
            raise builtins.TimeoutError(f"{self.started['job']} is still running after {wait_ms} ms")
        return self._exit()

    def kill(self, signal: str | int | None, grace_ms: int | None) -> Steps[Exit]:
        if isinstance(signal, int):
            # A number is this machine's, and the job may run on another.
            signal = next((known.name for known in Signals if known == signal), str(signal))
        if self._end is None:
            arguments = {"signal": signal, "grace_ms": grace_ms, "peek": True, "max_bytes": 1}
            yield from requests.perform(self._connection, requests.on_jobs("job_kill", self.started["job"], arguments))
        return (yield from self.wait(None))

    def finish(self) -> Steps[None]:
        """Ends the job if it still runs, at the end of a `with`."""
        try:
            if self._end is None:
                yield from self.kill(None, None)
        except NotRunningError:
            # Closing the session ends the job too.
            if not self._connection.is_closed:
                raise
        finally:
            self.close()

    def close(self) -> None:
        """Ends the job if it still runs, without waiting."""
        if self._end is None:
            self._connection.close_pipe(self._number, NotRunningError("the process was closed"))

    def read(self, output: Output) -> Steps[bytes]:
        """The next bytes, or none at the end."""
        yield from self._until(self._output_waiters, lambda: output.chunks or output.is_discarded)
        with self._lock:
            if output.chunks:
                self._take(output, len(output.chunks[0]))
                return output.chunks.popleft()
        if not output.is_discarded:
            self._exit()
        return b""

    def discard(self, output: Output) -> None:
        """Throws the stream away from now on, so that it does not hold the job up."""
        with self._lock:
            output.is_discarded = True
            while output.chunks:
                self._take(output, len(output.chunks.popleft()))
        _wake(self._output_waiters)

    def write(self, data: Input) -> int:
        if self.is_input_closed:
            raise ValueError("stdin has been closed")
        view = _view(data)
        self._queue(view)
        return len(view)

    def drain(self) -> Steps[None]:
        """Waits until all input is on its way. Raises BrokenPipeError if the job has ended before that."""
        yield from self._until(self._other_waiters, lambda: not self._input)
        with self._lock:
            if self._end is not None:
                job = self._exit().job
                if self._has_lost_input:
                    raise BrokenPipeError(errno.EPIPE, f"{job} has ended")

    def close_input(self) -> None:
        with self._lock:
            if not self.is_input_closed:
                self.is_input_closed = self._owes_eof = True
                self._send_input()

    def receive(self, kind: bytes, body: bytes) -> None:
        if kind in (b"stdout", b"stderr"):
            output = self.stdout if kind == b"stdout" else self.stderr
            output.chunks.append(body)
            if output.is_discarded:
                self.discard(output)
            _wake(self._output_waiters)
        elif kind == b"stdin-taken":
            with self._lock:
                self._window += _STEP_BYTES
                self._send_input()
            if not self._input:
                _wake(self._other_waiters)
        elif kind == b"started":
            self.started = json.loads(body)
            _wake(self._other_waiters)
        elif kind == b"ended":
            self._set_end(Exit.from_json(json.loads(body)))
        elif kind == b"failed":
            self.fail(error_of(json.loads(body)))

    def fail(self, error: Error) -> None:
        self._set_end(error)

    def disown(self, error: Error) -> None:
        """Fails the pipe in a forked child, where a thread that is gone may hold the lock."""
        self._lock, self._end = threading.RLock(), error

    def _begin(self, kind: bytes, command: object, arguments: Json) -> None:
        arguments["split"] = not arguments.pop("merge", False)
        spec = encode(requests.with_command(command, arguments)).encode()
        self._number = self._connection.open_pipe(self)
        self._connection.send_frame(self._number, kind, spec)

    def _set_end(self, end: Exit | Error) -> None:
        with self._lock:
            self._end = end
            self._send_input()
        _wake(self._output_waiters)
        _wake(self._other_waiters)

    def _exit(self) -> Exit:
        assert self._end
        if isinstance(self._end, Error):
            raise copy.copy(self._end)
        return self._end

    def _until(self, waiters: set[Wakeup], holds: Callable[[], object], deadline: float = math.inf) -> Steps[bool]:
        """Waits until that holds or the pipe is over, and says whether that was in time."""
        while not (holds() or self._end):
            woken = Wakeup()
            waiters.add(woken)
            try:
                if not (holds() or self._end or (yield from wait_until(woken, deadline))):
                    return False
            finally:
                waiters.discard(woken)
        return True

    def _take(self, output: Output, count: int) -> None:
        steps, output.taken = divmod(output.taken + count, _STEP_BYTES)
        for _ in range(steps):
            self._connection.send_frame(self._number, output.taken_kind)

    def _queue(self, data: memoryview) -> None:
        with self._lock:
            self._input.append(data)
            self._send_input()

    def _send_input(self) -> None:
        if self._end is not None:
            self._has_lost_input |= any(self._input)
            self._input.clear()
        while self._input and self._window:
            count = min(self._window, _STEP_BYTES)
            part, rest = self._input[0][:count], self._input[0][count:]
            self._window -= len(part)
            if rest:
                self._input[0] = rest
            else:
                self._input.popleft()
            self._connection.send_frame(self._number, b"stdin", part)
        if self._owes_eof and not self._input:
            self._owes_eof = False
            self._connection.send_frame(self._number, b"eof")


class Spawned:
    """What a blocking and an asyncio process both have."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self.job: str = pipe.started["job"]
        "The job's id, which the session's calls take"
        self.pid: int | None = pipe.started["pid"]
        "The command's process, or None if the job was queued at first"


def _check_names(call: str, arguments: Mapping[str, Any], names: tuple[str, ...]) -> None:
    """The server cannot do this: it never sees `input`, and takes a `stdin` that only this package may give."""
    for name in arguments:
        if name not in names:
            raise InvalidArgumentError(f'"{name}" is not an argument; {call} takes {", ".join(names)}')


def _wake(waiters: set[Wakeup]) -> None:
    while waiters:
        try:
            woken = waiters.pop()
        except KeyError:
            return
        woken.wake()


def _view(data: Input) -> memoryview:
    """A buffer that its owner could change is copied."""
    if isinstance(data, str):
        data = data.encode()
    return memoryview(data if isinstance(data, bytes) else memoryview(data).tobytes())


def _failure(done: Completed[Any], last_words: bytes) -> CommandError:
    if done.status == "timed_out":
        how = "was ended at its timeout"
    elif done.status != "exited":
        how = f"was ended ({done.detail or done.status})"
    else:
        how = f"was ended by {done.signal}" if done.signal else f"exited with {done.exit_code}"
    said = last_words.decode(errors="replace").strip()
    kind = TimeoutError if done.status == "timed_out" else CommandError
    error = kind(f"the command of {done.job} {how}{': ' if said else ''}{said}")
    vars(error).update(vars(done))
    return error
