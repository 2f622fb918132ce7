"""Where the program is, and how settings become its flags."""

from __future__ import annotations

import csv
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .errors import ServerError
from .types import Settings

_FILE_NAME = "jobwarden.exe" if sys.platform == "win32" else "jobwarden"


def program() -> str:
    """The path of the program that was installed with this package, or else of the one on PATH."""
    for path in _installed():
        if path.is_file():
            return str(path)
    if found := shutil.which(_FILE_NAME):
        return found
    raise ServerError(f"{_FILE_NAME} is neither beside this package nor on PATH: install the wheel, or pass program")


def _installed() -> Iterator[Path]:
    site = Path(__file__).parent.parent
    # `pip install --target` moves the scripts here, after it has written the record.
    yield site / "bin" / _FILE_NAME
    for record in site.glob("jobwarden-*.dist-info/RECORD"):
        for row in csv.reader(record.read_text(encoding="utf-8").splitlines()):
            if row and Path(row[0]).name == _FILE_NAME:
                yield (site / row[0]).resolve()


def flags(settings: Mapping[str, Any]) -> list[str]:
    words = []
    if settings.get("max_wait_ms") is None and "JOBWARDEN_MAX_WAIT" not in os.environ:
        # The usual limit is for MCP clients that give up on a slow call.
        words.append("--max-wait=0")
    for name, value in settings.items():
        if name not in Settings.__annotations__:
            raise TypeError(f"{name!r} is not a setting: use {', '.join(Settings.__annotations__)}")
        if name == "redact" and value is False:
            words.append("--no-redact")
        if value is None or value is False:
            continue
        flag = "--" + name.removesuffix("_ms").replace("_", "-")
        is_list = not isinstance(value, (str, int, float, os.PathLike))
        if value is True:
            words.append(flag)
        elif name.endswith("_ms"):
            words.append(f"{flag}={value}ms")
        elif is_list and name == "confine":
            if not value:
                raise ValueError("confine is empty, which would confine nothing: name a directory, or pass None")
            words.extend(f"{flag}={os.fspath(each)}" for each in value)
        elif is_list:
            words.append(f"{flag}={shlex.join(map(os.fspath, value))}")
        else:
            words.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return words
