"""The real clients, each run headless for a new user with an empty environment and a dummy key."""

import itertools
import json
import os
import queue
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from model import PATIENCE, Anthropic, Api, Call, Google, Json, Model, OpenAi


class Client(ABC):
    """A user's home, a project in it, and a client that has not been told of jobwarden yet."""

    name: str
    api: Api
    headless: list[str]

    def __init__(self) -> None:
        # Codex refuses a home in the temporary directory, which the sandboxes also leave writable.
        self.scratch = tempfile.TemporaryDirectory(prefix="user-", dir="/var/tmp", ignore_cleanup_errors=True)
        self.home = Path(self.scratch.name)
        self.project = self.home / "project"
        self.model = Model(self.api)
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"], "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.process: subprocess.Popen[bytes] | None = None
        self.ids = itertools.count(1)
        self.project.mkdir()
        self.run("git", "init", "--quiet")
        self.configure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process:
            # Codex's launcher passes TERM on to the program, and could not do so with KILL.
            self.process.terminate()
            self.process.communicate(timeout=PATIENCE)
        self.model.close()
        self.scratch.cleanup()

    @abstractmethod
    def configure(self) -> None:
        """Points the client at the model, and turns off all else that needs a network."""

    @abstractmethod
    def approve(self) -> None:
        """Allows jobwarden's tools, as a user does after `setup`."""

    @abstractmethod
    def shell(self, command: str) -> str:
        """Has the model give a command to the client's own shell tool."""

    def job(self, command: str) -> str:
        return self.call("job_start", command=command)

    def write(self, name: str, content: str | Json) -> Path:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def run(self, *command: str) -> str:
        ran = subprocess.run(
            command, cwd=self.project, env=self.env, input="", capture_output=True, text=True, timeout=PATIENCE
        )
        assert ran.returncode == 0, ran
        return ran.stdout

    def start(self, command: list[str] | None = None) -> None:
        with (self.home / "client.log").open("w") as log:
            self.process = subprocess.Popen(
                command or self.headless,
                cwd=self.project,
                env=self.env,
                stdin=subprocess.PIPE if command else subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def log(self) -> str:
        return (self.home / "client.log").read_text()

    def request(self) -> Json:
        """What the client next sends to the model."""
        deadline = time.monotonic() + PATIENCE
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            try:
                return self.model.requests.get(timeout=0.2)
            except queue.Empty:
                pass
        raise AssertionError(f"{self.name} sent the model nothing. It printed:\n{self.log()}")

    def call(self, tool: str, **arguments: object) -> str:
        """Has the model call a tool, and gives the text that it gets back."""
        call = Call(f"call_{next(self.ids)}", tool, arguments, is_jobwarden=tool.startswith("job_"))
        self.model.answers.put(call)
        return self.api.result(self.request(), call)

    def end_turn(self) -> None:
        self.model.answers.put(None)

    def finish(self) -> None:
        self.end_turn()
        assert self.process and self.process.wait(PATIENCE) == 0, self.log()


class Claude(Client):
    name = "claude"
    api = Anthropic("mcp__jobwarden__")

    def configure(self) -> None:
        self.headless = ["claude", "--permission-mode", "default", "-p", "go"]
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            # As with Anthropic's own address.
            "ENABLE_TOOL_SEARCH": "true",
        }

    def approve(self) -> None:
        self.set(permissions={"allow": ["Bash"]})

    def set(self, **settings: object) -> None:
        """Replaces the user's settings."""
        self.write(".claude/settings.json", settings)

    def shell(self, command: str) -> str:
        return self.call("Bash", command=command)


class Codex(Client):
    name = "codex"
    api = OpenAi()

    def configure(self) -> None:
        self.headless = ["codex", "exec", "go"]
        self.env["MOCK_KEY"] = "dummy"
        self.config = self.write(
            ".codex/config.toml",
            f"""model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{self.model.url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"

[projects.{json.dumps(str(self.project))}]
trust_level = "trusted"
""",
        )

    def approve(self) -> None:
        header, approval = "[mcp_servers.jobwarden]\n", 'default_tools_approval_mode = "approve"\n'
        if approval not in self.config.read_text():
            self.config.write_text(self.config.read_text().replace(header, header + approval))

    def shell(self, command: str) -> str:
        return self.call("exec_command", cmd=command, login=False, yield_time_ms=30_000)


class Gemini(Client):
    name = "gemini"
    api = Google()

    def configure(self) -> None:
        self.headless = ["gemini", "--model", "gemini-2.5-pro", "-p", "go"]
        self.env |= {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": "dummy"}
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        self.config = self.write(
            ".gemini/settings.json",
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "telemetry": {"enabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            },
        )

    def approve(self) -> None:
        settings = json.loads(self.config.read_text())
        settings["mcpServers"]["jobwarden"]["trust"] = True
        self.config.write_text(json.dumps(settings))

    def shell(self, command: str) -> str:
        return self.call("run_shell_command", command=command)


class Opencode(Client):
    name = "opencode"
    api = Anthropic("jobwarden_")

    def configure(self) -> None:
        self.headless = ["opencode", "run", "go"]
        self.env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
        provider = {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}, "models": {"mock": {}}}
        # With these, opencode does not try to install its plugins' library, which jobwarden's does not use.
        installed = {"dependencies": {"@opencode-ai/plugin": "*"}}
        self.write(".config/opencode/package.json", installed)
        self.write(".config/opencode/package-lock.json", {"packages": {"": installed}})
        (self.home / ".config/opencode/node_modules").mkdir()
        self.config = self.write(
            ".config/opencode/opencode.json",
            {"model": "anthropic/mock", "provider": {"anthropic": provider}, "autoupdate": False, "share": "disabled"},
        )

    def add_settings(self, **settings: object) -> None:
        self.config.write_text(json.dumps(json.loads(self.config.read_text()) | settings))

    def approve(self) -> None:
        """opencode allows every tool unless it is told otherwise."""

    def shell(self, command: str) -> str:
        return self.call("bash", command=command, description="a test")
