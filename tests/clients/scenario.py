"""Drives `jobwarden mcp` through the official Python SDK. Usage: scenario.py JOBWARDEN"""

import asyncio
import hashlib
import os
import re
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

Fields = dict[str, Any]

WAIT_MS = 50_000
LOG_BYTES = 100_000_000


async def call(client: Client, tool: str, **arguments: object) -> Fields:
    result = await client.call_tool(tool, arguments)
    (content,) = result.content
    assert isinstance(content, TextContent)
    assert not result.is_error, content.text
    fields: Fields = result.structured_content
    assert content.text.endswith(fields.get("output", ""))
    return fields


async def serve_a_page(client: Client, work: Path) -> int:
    (work / "page.html").write_text("hello from a job")
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "0"]
    ready = await call(
        client, "job_start", argv=server, cwd=str(work), name="web", until="^Serving HTTP", wait_ms=WAIT_MS
    )
    assert (ready["status"], ready["reason"]) == ("running", "pattern"), ready
    port = int(re.findall(r"port (\d+)", ready["match"])[0])

    fetch = f"curl --silent --show-error --noproxy '*' http://127.0.0.1:{port}/page.html"
    page = await call(client, "job_start", command=fetch, wait_ms=WAIT_MS)
    assert (page["exit_code"], page["output"]) == (0, "hello from a job"), page

    seen = await call(client, "job_wait", job="web", until="GET /page.html", wait_ms=WAIT_MS)
    assert " 200 " in seen["match"], seen
    return port


async def fail_a_build(client: Client, work: Path) -> None:
    (work / "src").mkdir()
    (work / "Cargo.toml").write_text('[package]\nname = "broken"\nedition = "2021"\n[workspace]\n')
    (work / "src/main.rs").write_text('fn main() { let _total: u32 = "seven"; }\n')
    command = "cargo build --offline --target-dir target"
    build = await call(client, "job_start", command=command, cwd=str(work), wait_ms=WAIT_MS)
    assert build["exit_code"] == 101, build
    assert "error[E0308]: mismatched types" in build["output"], build


async def page_a_log(client: Client, work: Path) -> None:
    command = f"seq 20000000 | head -c {LOG_BYTES} | tee written.txt"
    flood = await call(client, "job_start", command=command, cwd=str(work), wait_ms=WAIT_MS)
    assert (flood["exit_code"], flood["cursor"]) == (0, LOG_BYTES), flood

    paged = hashlib.sha256()
    page: Fields = {"cursor": 0, "more": True}
    while page.get("more"):
        page = await call(client, "job_read", job=flood["job"], cursor=page["cursor"], max_bytes=1 << 20)
        paged.update(page["output"].encode())
    assert paged.digest() == hashlib.sha256((work / "written.txt").read_bytes()).digest()


async def kill_the_server(client: Client, port: int) -> None:
    killed = await call(client, "job_kill", job="web")
    assert killed["status"] == "killed", killed
    socket.create_server(("127.0.0.1", port)).close()


async def run(program: str, mode: str, revision: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        env = {name: value for name, value in os.environ.items() if not name.startswith("JOBWARDEN_")}
        env["JOBWARDEN_HOME"] = str(work / "home")
        server = StdioServerParameters(command=program, args=["mcp"], env=env)
        async with Client(server, mode=mode) as client:
            assert client.protocol_version == revision, client.protocol_version
            assert len((await client.list_tools()).tools) == 6
            assert (await client.call_tool("job_read", {"job": "j99"})).is_error

            port = await serve_a_page(client, work)
            await fail_a_build(client, work)
            await page_a_log(client, work)
            await kill_the_server(client, port)
    print(f"Python SDK, revision {revision}: passed")


if __name__ == "__main__":
    asyncio.run(run(sys.argv[1], "legacy", "2025-11-25"))
    asyncio.run(run(sys.argv[1], "auto", "2026-07-28"))
