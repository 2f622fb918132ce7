"""How logic that waits is written once, for the blocking and the asyncio session.

It is a generator that yields each future which it needs, with the time until which it waits for that. An interrupt or
a cancel is raised at the `yield`, and leaves the future as it is.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Generator
from concurrent import futures
from typing import Any, TypeVar, cast

T = TypeVar("T")
Steps = Generator[tuple["futures.Future[Any]", float], None, T]

# On Windows, Ctrl+C does not interrupt a wait for a lock.
_LONGEST_SLEEP = 0.1 if sys.platform == "win32" else 3600.0


def wait_until(future: futures.Future[Any], deadline: float = math.inf) -> Steps[bool]:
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
            try:  # noqa: SIM105 (this is on the path of every call)
                future.exception(min(deadline - time.monotonic(), _LONGEST_SLEEP))
            except futures.TimeoutError:
                pass
    except StopIteration as end:
        return cast(T, end.value)
    finally:
        steps.close()
