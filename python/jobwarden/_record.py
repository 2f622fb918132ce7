"""What the generated types are built on."""

from __future__ import annotations

import base64
import threading
from typing import TYPE_CHECKING, Any, Protocol, Union, cast

Json = dict[str, Any]


class HasJob(Protocol):
    @property
    def job(self) -> str: ...


JobRef = Union[str, HasJob]
"""A job's id or name, or any result, row or event of that job."""


class Record:
    """Shows only the fields that apply."""

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value or (name, value) == _CLEAN_EXIT)
        return f"{type(self).__name__}({', '.join(shown)})"


_CLEAN_EXIT = ("exit_code", 0)


class Question(Record):
    """What a callback is asked to allow."""

    # It is no field, so a question can be compared, copied and pickled.
    __slots__ = ("cancelled",)

    def __getstate__(self) -> Json:
        return vars(self)

    if TYPE_CHECKING:

        @property
        def cancelled(self) -> threading.Event:
            """Set once no answer is needed, since the call was cancelled or the session has ended."""


def written(data: object) -> object:
    """Input as the server takes it in JSON."""
    is_binary = isinstance(data, (bytes, bytearray, memoryview))
    return {"base64": base64.b64encode(cast(bytes, data)).decode()} if is_binary else data


def bytes_of(chunk: Json) -> bytes:
    return base64.b64decode(chunk["base64"]) if "base64" in chunk else str.encode(chunk["output"])
