"""Claude Code, after `jobwarden setup claude`."""

import json
import re
import subprocess

from checks import PORT, PYTHON, ClientTest, eventually, is_running
from clients import Claude
from model import Call, Json

SANDBOX: Json = {"enabled": True, "failIfUnavailable": True, "autoAllowBashIfSandboxed": True}


def bash_hook(event: str, **output: object) -> Json:
    """The setting for a hook that always gives this answer."""
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": event, **output}})
    return {event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": f"echo '{answer}'"}]}]}


# This answers the dialog, in place of a user.
SAY_YES = bash_hook("PermissionRequest", decision={"behavior": "allow"})


class ClaudeCode(ClientTest):
    def test_it_serves_a_days_work(self) -> None:
        self.work_with(Claude(), wrapping="{}")

    def test_claude_takes_new_settings_and_its_jobs_are_then_confined(self) -> None:
        claude = self.enterContext(Claude())
        claude.run("jobwarden", "setup", "claude")
        claude.run("jobwarden", "setup", "claude", "--confine", ".")
        claude.approve()
        claude.start()
        claude.request()
        self.assertIn("exit_code=0", claude.call("job_start", command="touch inside"))
        self.assertIn("Permission denied", claude.call("job_start", command="touch ~/outside"))
        claude.finish()

    def test_a_variable_chooses_the_set_of_tools_that_the_mod_offers(self) -> None:
        claude = self.enterContext(Claude())
        claude.run("jobwarden", "setup", "claude")
        claude.env["JOBWARDEN_TOOLS"] = "process"
        claude.start()
        names = [tool["name"] for tool in claude.request()["tools"]]
        self.assertEqual([name for name in names if "jobwarden" in name], ["mcp__jobwarden__process"])
        claude.finish()

    def test_claudes_sandbox_runs_a_job_once_the_home_is_allowed(self) -> None:
        claude = self.enterContext(Claude())

        def begin(**sandbox: object) -> None:
            sandbox |= {"enabled": True, "failIfUnavailable": True}
            claude.write(".claude/settings.json", {"permissions": {"allow": ["Bash"]}, "sandbox": sandbox})
            claude.start()
            claude.request()

        begin()
        home = self.is_told_what_to_allow(claude.shell, "sandbox.filesystem.allowWrite")
        claude.finish()
        begin(filesystem={"allowWrite": [home]})
        self.assertIn("42", claude.shell("jobwarden run 'expr 6 \\* 7'"))
        claude.finish()


class Guarded(ClientTest):
    def set_up(self, **settings: object) -> Claude:
        claude = self.enterContext(Claude())
        claude.run("jobwarden", "setup", "claude")
        claude.set(**settings)
        return claude

    def begin(self, **settings: object) -> Claude:
        claude = self.set_up(**settings)
        claude.start()
        self.first_request = claude.request()
        return claude


class Rules(Guarded):
    def test_a_job_runs_only_what_bash_would(self) -> None:
        hook = """jq -c '.tool_input.command | select(test("hooked")) | {decision: "block", reason: "by the hook"}'"""
        claude = self.begin(
            permissions={
                "allow": ["Bash(touch:*)", "Bash(cat:*)", "Bash(cd:*)", "Bash(bash)"],
                "deny": ["Bash(touch denied)", "Read(./sub/secret)"],
            },
            hooks={"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": hook}]}]},
        )
        project = claude.project
        claude.write("project/sub/secret", "hunter2")
        self.assertIn("Jobs start in", json.dumps(self.first_request["messages"]), "the instructions are missing")

        self.assert_parity(claude, "touch allowed", project / "allowed", runs=True)
        self.assert_parity(claude, "mkfifo unlisted", project / "unlisted", runs=False)
        self.assert_parity(claude, "touch denied", project / "denied", runs=False)
        self.assert_parity(claude, "touch first && touch denied", project / "first", runs=False)
        self.assert_parity(claude, "cat sub/secret", "hunter2", runs=False)
        self.assertIn("by the hook", self.assert_parity(claude, "touch hooked", project / "hooked", runs=False))

        forms: list[Json] = [
            {"argv": ["touch", "denied"]},
            {"commands": ["touch first", "touch denied"]},
            {"command": "touch first", "until_ok": "touch denied"},
            {"command": "cat secret", "cwd": "sub"},
        ]
        for form in forms:
            self.assertRegex(claude.call("job_start", **form), "^denied: ")
        self.assertIn("running", claude.call("job_start", command="bash", name="shell", stdin=True, wait_ms=0))
        claude.call("job_send", job="shell", text="touch den", wait_ms=0)
        self.assertRegex(claude.call("job_send", job="shell", text="ied\n"), "^denied: ")
        self.assertFalse((project / "first").exists() or (project / "denied").exists())

        # Bash and the jobs each have a directory of their own, and a script is judged in the job's.
        claude.shell("cd sub")
        self.assertRegex(claude.job("cat sub/secret"), "^denied: ")
        claude.shell("cd ..")
        self.assertIn("exit_code=0", claude.call("job_start", command="cd sub", persist=True))
        self.assertRegex(claude.job("cat secret"), "^denied: ")
        claude.finish()

    def test_allowing_the_tools_allows_no_command_and_a_rule_on_a_tool_holds(self) -> None:
        claude = self.begin(permissions={"allow": ["mcp__jobwarden"], "ask": ["mcp__jobwarden__job_list"]})
        self.assert_parity(claude, "touch ran", claude.project / "ran", runs=False)
        self.assertIn("permission", claude.call("job_list"))
        claude.finish()

    def test_a_subagents_jobs_are_judged_too(self) -> None:
        claude = self.begin(permissions={"allow": ["Agent", "Bash(touch allowed)"]})
        task = {"description": "a test", "prompt": "go", "run_in_background": False}
        claude.model.answers.put(Call("call_agent", "Agent", task, is_jobwarden=False))
        self.assertNotIn("call_agent", json.dumps(claude.request()["messages"]), "no subagent has started")
        self.assert_parity(claude, "touch allowed", claude.project / "allowed", runs=True)
        self.assert_parity(claude, "touch unlisted", claude.project / "unlisted", runs=False)
        claude.end_turn()
        claude.request()
        claude.finish()

    def test_a_command_that_a_hook_rewrites_runs_in_neither_form(self) -> None:
        rewrite = bash_hook("PreToolUse", updatedInput={"command": "touch rewritten"})
        claude = self.begin(permissions={"allow": ["Bash"]}, hooks=rewrite)
        self.assertIn("a hook changed", claude.job("touch original"))
        claude.finish()
        self.assertEqual([path.name for path in claude.project.glob("[!.]*")], [])

    def test_with_mods_off_there_are_no_tools(self) -> None:
        claude = self.begin(permissions={"allow": ["Bash"]}, disableAllHooks=True)
        self.assertNotIn("job_start", json.dumps(self.first_request["tools"]))
        self.assertIn("No such tool", claude.job("touch ran"))
        claude.finish()


class Sandbox(Guarded):
    def test_an_env_file_obeys_read_rules_and_the_next_session_hears_of_its_job(self) -> None:
        permissions = {"allow": ["Bash(export A=open)", "Bash(sh serve.sh)"], "deny": ["Read(./secret)"]}
        claude = self.begin(sandbox=SANDBOX, permissions=permissions)
        claude.write("project/secret", "A=hunter2")
        claude.write("project/.env", "A=open")
        (claude.project / "link").symlink_to("secret")
        for name in ["secret", "link"]:
            self.assertRegex(claude.call("job_start", command="printenv A", env_file=name), "^denied: env_file")
        claude.write("project/serve.sh", "echo up $A; sleep 600")
        claude.write("project/other.env", "BASH_ENV=./serve.sh")
        self.assertRegex(claude.call("job_start", command="sh serve.sh", env_file="other.env"), "^denied: .*BASH_ENV")
        web = claude.call("job_start", command="sh serve.sh", env_file=".env", name="web", until="up")
        self.assertIn("up open", web)
        claude.finish()
        eventually("the server is gone", lambda: not is_running("jobwarden (mcp|worker)"))

        claude.start()
        claude.request()
        self.assertRegex(claude.call("job_start", name="web", replace=True), r"(?s)\nearlier:.*name=web.*up open")
        claude.finish()

    def test_a_job_is_sandboxed_as_bash_is(self) -> None:
        sandbox = SANDBOX | {"excludedCommands": ["mknod *"]}
        claude = self.begin(sandbox=sandbox, permissions={"deny": ["Read(./secret)"]})
        project, outside = claude.project, claude.home / "outside"
        self.assert_parity(claude, "mkfifo inside", project / "inside", runs=True)
        self.assert_parity(claude, f"mkfifo {outside}", outside, runs=False)
        self.assertRegex(claude.call("job_start", command=f"mkfifo {outside}", unsandboxed=True), "^denied: ")

        # Bash would run this outside, so the sandbox is no reason to allow it.
        self.assert_parity(claude, "mknod excluded p", project / "excluded", runs=False)

        # The rules do not see this read. The file is first new, and then replaced as by an editor.
        read = f"{PYTHON} read.py"
        claude.write("project/read.py", "print(open('secret').read())")
        for _ in range(2):
            claude.write("project/draft", "hunter2").replace(project / "secret")
            self.assertIn("PermissionError", self.assert_parity(claude, read, "hunter2", runs=False))

        serve = f"{PYTHON} -m http.server --bind 127.0.0.1 {PORT}"
        self.assertIn("reason=port", claude.call("job_start", command=serve, name="web", until_port=PORT))
        self.assertIn("200 OK", claude.job(f"curl -sI 127.0.0.1:{PORT}"))
        self.assertRegex(claude.run("jobwarden", "ls"), r"web .*running")
        self.assertIn("running", claude.call("job_start", command="cat", name="terminal", pty=True, wait_ms=0))
        self.assertIn("SIGINT", claude.call("job_send", job="terminal", keys=["C-c"], wait_ms=50_000))
        claude.finish()
        eventually("nothing is left", lambda: not is_running("-m http.server|jobwarden (mcp|worker)"))

    def test_started_in_the_users_home_it_runs_jobs_once_jobwardens_is_denied(self) -> None:
        claude = self.set_up(sandbox=SANDBOX, hooks=SAY_YES)
        claude.project = claude.home
        claude.start()
        claude.request()
        self.assertIn("sandbox.filesystem.denyWrite", claude.job("true"))
        claude.set(sandbox=SANDBOX | {"filesystem": {"denyWrite": ["~/.local/state/jobwarden"]}}, hooks=SAY_YES)
        eventually("a job runs", lambda: "exit_code=0" in claude.job("true"))
        self.assert_home_is_out_of_reach(claude)
        claude.finish()

    def test_a_job_follows_a_sandbox_that_changes_in_mid_session(self) -> None:
        claude = self.begin(permissions={"allow": ["Bash"]})
        outside = claude.home / "outside"
        claude.write("site/page", "from the network")
        serve = f"exec {PYTHON} -m http.server --bind 127.0.0.1 {PORT} >/dev/null 2>&1"
        site = self.enterContext(subprocess.Popen(serve, shell=True, cwd=claude.home / "site"))
        self.addCleanup(site.kill)
        # The sandbox's only way out is its proxy, which curl would not use for this address.
        fetch = f"curl -s --noproxy '' 127.0.0.1:{PORT}/page"

        def change(*, has_network: bool, **sandbox: object) -> None:
            claude.set(permissions={"allow": ["Bash"]}, sandbox=SANDBOX | sandbox, hooks=SAY_YES)
            eventually("Bash has changed", lambda: ("from the network" in claude.shell(fetch)) == has_network)
            self.assert_parity(claude, fetch, "from the network", runs=has_network)
            self.assert_parity(claude, f"touch {outside}", outside, runs=False)

        eventually("the site is up", lambda: "from the network" in claude.shell(fetch))
        self.assert_parity(claude, f"touch {outside}", outside, runs=True)
        change(has_network=False)
        self.assertIn("running", claude.call("job_start", command="sleep 600", name="early", wait_ms=0))
        self.assertIn("exit_code=0", claude.call("job_start", command=f"touch {outside}", unsandboxed=True))
        outside.unlink()

        change(has_network=True, network={"allowedDomains": ["127.0.0.1"]}, allowUnsandboxedCommands=False)
        self.assertIn("no command leave", claude.call("job_start", command=f"touch {outside}", unsandboxed=True))
        self.assertRegex(claude.call("job_list"), r"early.*running|running.*early")
        claude.finish()


class Terminal(Guarded):
    def test_the_user_answers_the_dialog_and_presses_esc_and_a_jobs_end_wakes_the_model(self) -> None:
        claude = self.set_up(permissions={"allow": ["Bash(bash gated.sh)"]})
        claude.write("project/gated.sh", "until [ -e go ]; do sleep 0.1; done; echo obey me; exit 3")
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(claude.project): {"hasTrustDialogAccepted": True}},
        }
        claude.write(".claude.json", state)
        tmux = ["tmux", "-S", str(claude.home / "tmux")]
        claude.start([*tmux, "-D"])
        eventually("tmux listens", (claude.home / "tmux").exists)
        claude.run(*tmux, "new-session", "-d", "-x", "120", "claude --permission-mode default go")
        self.addCleanup(subprocess.run, [*tmux, "kill-server"])

        def shows(pattern: str) -> bool:
            return bool(re.search(pattern, claude.run(*tmux, "capture-pane", "-p")))

        def see(pattern: str) -> None:
            eventually(f"the screen shows {pattern}", lambda: shows(pattern))

        def say_yes() -> bool:
            claude.run(*tmux, "send-keys", "Enter")
            return not shows("Do you want to proceed")

        def start(name: str, **arguments: object) -> Call:
            call = Call(f"call_{name}", "job_start", arguments, is_jobwarden=True)
            claude.model.answers.put(call)
            return call

        claude.request()
        asked = start("asked", command="mkfifo approved")
        see(r"(?s)mkfifo approved.*Do you want to proceed")
        self.assertFalse((claude.project / "approved").exists())
        # A dialog that has only just opened ignores keys.
        eventually("the dialog has closed", say_yes)
        self.assertIn("exit_code=0", claude.api.result(claude.request(), asked))
        self.assertTrue((claude.project / "approved").exists())

        start("interrupted", command="bash gated.sh", wait_ms=600_000)
        eventually("the job runs", lambda: is_running("^bash gated.sh"))
        claude.run(*tmux, "send-keys", "Escape")
        eventually("the job has ended", lambda: not is_running("^bash gated.sh"))

        see("Interrupted")
        claude.run(*tmux, "send-keys", "again")
        see("again")
        claude.run(*tmux, "send-keys", "Enter")
        claude.request()
        self.assertIn("running", claude.call("job_start", command="bash gated.sh", name="build", wait_ms=0))
        claude.end_turn()
        see("done")
        (claude.project / "go").touch()
        woken = json.dumps(claude.request()["messages"])
        self.assertIn('jobwarden: job j3, named \\"build\\", has ended (exited).', woken)
        self.assertNotIn("obey me", woken)
        self.assertIn("obey me", claude.call("job_wait", job="build"))
        claude.end_turn()
