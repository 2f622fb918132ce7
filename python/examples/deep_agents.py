"""Gives deepagents a sandbox whose commands run through jobwarden, as do its `grep`, `glob`, `ls` and reads.

Whole files are uploaded and downloaded by this process, so `confine`, `wrap` and `via` do not apply to those.

pip install deepagents
ANTHROPIC_API_KEY=... python deep_agents.py anthropic:MODEL "Find where the port is set"
"""

from __future__ import annotations

import sys

from deepagents import create_deep_agent
from deepagents.backends.filesystem import FilesystemBackend
from deepagents.backends.protocol import ExecuteResponse
from deepagents.backends.sandbox import BaseSandbox

import jobwarden

session = jobwarden.open()
files = FilesystemBackend(virtual_mode=False)


class Sandbox(BaseSandbox):
    id = "jobwarden"
    upload_files, download_files = files.upload_files, files.download_files

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            done = session.run(command, timeout_ms=1000 * (120 if timeout is None else timeout), merge=True, text=True)
        except jobwarden.TimeoutError as error:
            return ExecuteResponse(f"{error.stdout}\n{error}", exit_code=124)
        return ExecuteResponse(done.stdout, done.exit_code)


if __name__ == "__main__":
    agent = create_deep_agent(sys.argv[1], backend=Sandbox())
    print(agent.invoke({"messages": [{"role": "user", "content": " ".join(sys.argv[2:])}]})["messages"][-1].text)
