"""Runs the commands of mini-swe-agent through jobwarden, so that its patch has the exact bytes.

Unlike the `mini` command, this example runs the model's commands without asking.

pip install mini-swe-agent
MSWEA_MODEL_NAME=... python mini_swe_agent.py "Fix the failing test"
"""

from __future__ import annotations

import sys
from typing import Any

from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model

import jobwarden

session = jobwarden.open()


class Environment(LocalEnvironment):
    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        cwd, limit = cwd or self.config.cwd or ".", 1000 * (timeout or self.config.timeout)
        try:
            done = session.run(action["command"], cwd=cwd, env=self.config.env, timeout_ms=limit, merge=True, text=True)
        except jobwarden.TimeoutError as error:
            return {"output": error.stdout, "returncode": -1, "exception_info": str(error)}
        output = {"output": done.stdout, "returncode": done.exit_code, "exception_info": ""}
        self._check_finished(output)
        return output


if __name__ == "__main__":
    config = get_config_from_spec("mini")
    agent = DefaultAgent(get_model(config=config["model"]), Environment(**config["environment"]), **config["agent"])
    print(agent.run(" ".join(sys.argv[1:]))["submission"], end="")
