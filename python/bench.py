"""For `cargo xtask bench`: times `true` through subprocess and through jobwarden, in turns."""

from __future__ import annotations

import asyncio
import json
import subprocess
import sys
import time

import jobwarden

TURN = 20


async def main(program: str, turns: int) -> None:
    floor: list[float] = []
    blocking: list[float] = []
    awaiting: list[float] = []
    with jobwarden.open(program=program, shell="/bin/sh") as session:
        async with jobwarden.open_async(program=program, shell="/bin/sh") as async_session:
            for samples in [floor, blocking, awaiting] * turns:
                for _ in range(TURN):
                    began = time.perf_counter()
                    if samples is floor:
                        code: int | None = subprocess.run(["/bin/sh", "-c", "true"], capture_output=True).returncode
                    elif samples is blocking:
                        code = session.start("true").exit_code
                    else:
                        code = (await async_session.start("true")).exit_code
                    samples.append((time.perf_counter() - began) * 1000)
                    assert code == 0
    print(json.dumps([["subprocess.run", floor], ["jobwarden", blocking], ["jobwarden, asyncio", awaiting]]))


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
