"""What the generated types are built on."""

from __future__ import annotations

import base64
from typing import Any, Protocol, Union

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


def bytes_of(chunk: Json) -> bytes:
    return base64.b64decode(chunk["base64"]) if "base64" in chunk else str.encode(chunk["output"])
