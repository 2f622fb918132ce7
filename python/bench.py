"""For `cargo xtask bench`: times the same work through subprocess and through jobwarden, in turns."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any

import jobwarden

TURN = 20
BYTES = 50_000_000
LINES = 100

rows: dict[tuple[str, str], list[float]] = {}


async def compare(work: str, turns: int, calls: int, expected: object, subjects: dict[str, Callable[[], Any]]) -> None:
    """Each subject gives a finished command, whose stdout is checked, or else that output itself."""
    for name, subject in [*subjects.items()] * turns:
        for _ in range(calls):
            began = time.perf_counter()
            result = subject()
            result = await result if inspect.iscoroutine(result) else result
            rows.setdefault((work, name), []).append((time.perf_counter() - began) * 1000)
            assert getattr(result, "stdout", result) == expected, f"{name} gave the wrong output"


def echo(stdin: IO[bytes] | None, stdout: IO[bytes] | None) -> bytes:
    assert stdin and stdout
    stdin.write(b"hello\n")
    stdin.flush()
    return stdout.readline()


def read_stamps(name: str, stdout: IO[bytes] | None) -> None:
    assert stdout
    stdout.readline()
    for _ in range(LINES):
        stamp = int(stdout.readline())
        rows.setdefault(("A printed line to a caller in {}", name), []).append((time.time_ns() - stamp) / 1e6)


async def measure(session: jobwarden.Session, awaiting: jobwarden.AsyncSession, turns: int, stamper: str) -> None:
    def runs(argv: list[str], data: bytes | None = None) -> dict[str, Callable[[], Any]]:
        return {
            "subprocess": lambda: subprocess.run(argv, input=data, capture_output=True, check=True),
            "jobwarden": lambda: session.run(argv, input=data, check=True),
            "jobwarden, asyncio": lambda: awaiting.run(argv, input=data, check=True),
        }

    start = {"jobwarden, `start`": lambda: session.start("true").output.encode()}
    await compare("Run `true` from {}", turns, TURN, b"", {**runs(["/bin/sh", "-c", "true"]), **start})

    data, few = os.urandom(BYTES), 1 + turns // 4
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        await compare("50 MB of binary output to {}", few, 1, data, runs(["cat", file.name]))
    await compare("50 MB of binary input from {}", few, 1, b"%d\n" % BYTES, runs(["wc", "-c"], data))

    pipe = subprocess.PIPE
    with subprocess.Popen(["cat"], stdin=pipe, stdout=pipe) as own, session.spawn(["cat"]) as ours:
        async with await awaiting.spawn(["cat"]) as awaited:

            async def echo_awaiting() -> bytes:
                awaited.stdin.write(b"hello\n")
                return await awaited.stdout.readline()

            echoes: dict[str, Callable[[], Any]] = {
                "subprocess": lambda: echo(own.stdin, own.stdout),
                "jobwarden": lambda: echo(ours.stdin, ours.stdout),
                "jobwarden, asyncio": echo_awaiting,
            }
            await compare("A line to `cat` and back, from {}", turns, TURN, b"hello\n", echoes)

    argv = [stamper, "bench", "--stamps", str(LINES + 1), "1"]
    for _ in range(few):
        with subprocess.Popen(argv, stdout=pipe) as own:
            read_stamps("subprocess", own.stdout)
            own.kill()
        with session.spawn(argv) as ours:
            read_stamps("jobwarden", ours.stdout)


async def main(program: str, turns: str, stamper: str) -> None:
    with jobwarden.open(program=program, shell="/bin/sh") as session:
        async with jobwarden.open_async(program=program) as awaiting:
            await measure(session, awaiting, int(turns), stamper)
    print(json.dumps([[*names, samples] for names, samples in rows.items()]))


asyncio.run(main(*sys.argv[1:]))
