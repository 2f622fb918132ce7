"""What the tests share. They run against the installed package and its real program."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any

import jobwarden

PATIENCE = 60_000
SLEEPER = "echo up; exec sleep 300"


def scratch(test: unittest.TestCase) -> Path:
    directory = tempfile.TemporaryDirectory()
    test.addCleanup(directory.cleanup)
    return Path(directory.name).resolve()


class SessionCase(unittest.TestCase):
    """A test with a directory of its own, whose sessions are closed after it."""

    def setUp(self) -> None:
        self.dir = scratch(self)

    def open(self, **options: Any) -> jobwarden.Session:
        session = jobwarden.open(**{"home": self.dir / "home", **options})
        self.addCleanup(session.close)
        return session


def is_alive(pid: int | None) -> bool:
    """A zombie that nobody has reaped is not."""
    assert pid
    if sys.platform == "linux":
        try:
            return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
        except OSError:
            return False
    else:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()
        return state[:1] not in (b"", b"Z")


def await_gone(pid: int | None) -> None:
    deadline = time.monotonic() + PATIENCE / 1000
    while is_alive(pid):
        assert time.monotonic() < deadline, f"{pid} is still alive"
        time.sleep(0.01)
