"""Measures sandboxed jobs in the real Claude Code. Start it with `run PATH_TO_JOBWARDEN bench_claude`."""

import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from test_claude import SANDBOX, SAY_YES, Guarded

ROUNDS = 30
FLOOD_MB = 200


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def peak_memory() -> list[str]:
    """The most memory that Claude Code, the server and the worker have each had."""
    statuses = [path.read_text() for path in Path("/proc").glob("[0-9]*/status")]
    found = [re.search(r"(?s)Name:\s+(claude|jobwarden).*VmHWM:\s+(\d+)", status) for status in statuses]
    return [f"{match[1]} {int(match[2]) >> 10} MB" for match in found if match]


class Bench(Guarded):
    def test_a_short_job_and_a_flood(self) -> None:
        claude = self.begin(sandbox=SANDBOX, hooks=SAY_YES)
        calls = {
            "a call that runs nothing": lambda: claude.call("job_list"),
            "true through Bash": lambda: claude.shell("true"),
            "true as a job": lambda: self.assertIn("exit_code=0", claude.job("true")),
        }
        rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
        print("\nMedians, from the model's call to its next request:")
        for name in calls:
            print(f"  {name}: {statistics.median(times[name] for times in rounds) * 1000:.0f} ms")

        def flood(unsandboxed: bool) -> None:
            command = f"yes 'a line of a log' | head -c {FLOOD_MB}000000"
            result = claude.call("job_start", command=command, wait_ms=100_000, unsandboxed=unsandboxed)
            self.assertIn("exit_code=0", result)

        print("Peak memory before the floods:", *peak_memory(), sep="\n  ")
        print(f"Outside the sandbox: {FLOOD_MB / seconds(lambda: flood(True)):.0f} MB/s")
        print(f"In the sandbox: {FLOOD_MB / seconds(lambda: flood(False)):.0f} MB/s")
        print("Peak memory after them:", *peak_memory(), sep="\n  ")
        claude.finish()
