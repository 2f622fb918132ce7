"""How logic that waits is written once, for the blocking and the asyncio session.

It is a generator that yields each future or wakeup which it needs, with the time until which it waits for that. An
interrupt or a cancel is raised at the `yield`, and leaves the future as it is.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Generator
from concurrent import futures
from typing import Any, TypeVar, Union, cast


class Wakeup:
    """Wakes one waiter once. A read of a pipe waits for this, which costs a fraction of what a future does."""

    def __init__(self) -> None:
        self._is_done = False
        self._callback: Callable[[Wakeup], None] | None = None
        self._asleep = threading.Lock()
        self._asleep.acquire()

    def done(self) -> bool:
        return self._is_done

    def wake(self) -> None:
        self._is_done = True
        self._asleep.release()
        if self._callback:
            self._callback(self)

    def wait(self, seconds: float) -> None:
        self._asleep.acquire(timeout=max(seconds, 0))

    def add_done_callback(self, callback: Callable[[Wakeup], None]) -> None:
        """It replaces an earlier one. If `wake` runs at the same moment, it may be called twice."""
        self._callback = callback
        if self._is_done:
            callback(self)


T = TypeVar("T")
Awaited = Union["futures.Future[Any]", Wakeup]
Steps = Generator[tuple[Awaited, float], None, T]

# On Windows, Ctrl+C does not interrupt a wait for a lock.
_LONGEST_SLEEP = 0.1 if sys.platform == "win32" else 3600.0


def wait_until(future: Awaited, deadline: float = math.inf) -> Steps[bool]:
    """Whether the future was done in time."""
    while not future.done():
        if time.monotonic() >= deadline:
            return False
        yield future, deadline
    return True


def wait_up_to(future: futures.Future[Any], seconds: float) -> Steps[bool]:
    return wait_until(future, time.monotonic() + seconds)


def block_on(steps: Steps[T]) -> T:
    try:
        while True:
            future, deadline = next(steps)
            seconds = min(deadline - time.monotonic(), _LONGEST_SLEEP)
            if isinstance(future, Wakeup):
                future.wait(seconds)
                continue
            try:  # noqa: SIM105 (this is on the path of every call)
                future.exception(seconds)
            except futures.TimeoutError:
                pass
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()
