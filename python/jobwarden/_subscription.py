"""A stream of events, as far as it is the same with and without asyncio."""

from __future__ import annotations

import functools
import math
import time
from collections import deque
from concurrent.futures import Future

from ._connection import Connection, Reply
from ._record import JobRef, Json
from ._steps import Steps, wait_until
from .errors import error_of
from .types import EVENTS, Event


class Subscription:
    """A pull is never cancelled: the next reader takes it over. So giving up on a read loses no event."""

    _is_over = True

    def __init__(self, connection: Connection, job: JobRef | None, output: bool) -> None:
        self._connection = connection
        self.opened = connection.request("jobwarden/subscribe", {"job": job, "output": output})
        self._pull: Reply | None = None
        self._batch: deque[Json] = deque()
        self._is_over = False

    def next(self, wait_ms: float = math.inf) -> Steps[Event | None]:
        deadline = time.monotonic() + wait_ms / 1000
        while isinstance(step := self._step(), Reply):
            if not (yield from wait_until(step, deadline)):
                raise TimeoutError(f"there was no event in {wait_ms} ms")
        return step

    def _step(self) -> Event | Reply | None:
        """The next event, or what to wait for before the next step, or None at the end."""
        while self._batch:
            fields = self._batch.popleft()
            if fields["event"] == "error":
                raise error_of(fields)
            if decode := EVENTS.get(fields["event"]):
                return decode(fields)
        if self._is_over or self._connection.is_closed:
            return None
        if not self.opened.done():
            return self.opened
        if self._pull is None:
            self._pull = self._connection.request("jobwarden/next", self._name())
        if not self._pull.done():
            return self._pull
        pull, self._pull = self._pull, None
        self._batch.extend(pull.result()["events"])
        self._is_over = not self._batch
        return self._step()

    def _name(self) -> Json:
        return {"subscription": self.opened.result()["subscription"]}

    def close(self) -> None:
        if not self._is_over:
            self._is_over = True
            self._batch.clear()
            self.opened.add_done_callback(functools.partial(_unsubscribe, self._connection))

    __del__ = close


def _unsubscribe(connection: Connection, opened: Future[Json]) -> None:
    if not opened.exception():
        connection.request("jobwarden/unsubscribe", {"subscription": opened.result()["subscription"]})
