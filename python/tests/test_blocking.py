"""The blocking session."""

from __future__ import annotations

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from rig import PATIENCE, SLEEPER, SessionCase, await_gone, is_alive

import jobwarden


class Blocking(SessionCase):
    def test_a_command_gives_its_output_and_code_and_takes_a_directory_and_variables(self) -> None:
        session = self.open()
        result = session.start("echo $WORD $PWD; exit 3", cwd=self.dir, env={"WORD": "é"}, wait_ms=PATIENCE)
        self.assertEqual((result.output, result.exit_code, result.success), (f"é {self.dir}\n", 3, False))
        result = session.start(("echo", "$HOME", ""), wait_ms=PATIENCE)
        self.assertEqual((result.output, result.detail, result.success), ("$HOME \n", None, True))
        self.assertIn("exit_code=0", repr(result))
        self.assertNotIn("screen", repr(result))

    def test_a_job_is_sent_to_read_listed_and_killed_by_its_result_or_its_name(self) -> None:
        session = self.open()
        job = session.start("cat", pty=True, name="cat", labels={"turn": "1"}, wait_ms=0)
        self.assertEqual(session.send(job, "hi", keys=["Enter"], until="hi", wait_ms=PATIENCE).match, "hi")
        position = session.read("cat", screen=True).screen_cursor
        self.assertEqual(position, jobwarden.Position(row=3, col=1))
        record = session.list(job)
        self.assertEqual((record.labels, [each.pid for each in record.processes]), ({"turn": "1"}, [job.pid]))
        self.assertEqual([row.name for row in session.list().jobs], ["cat"])
        self.assertEqual(session.kill(job, signal="HUP").signal, "SIGHUP")

    def test_a_stack_comes_up_from_its_file_once(self) -> None:
        session = self.open()
        (self.dir / "Procfile").write_text(f"worker: {SLEEPER}")
        first, again = (session.start(stack=self.dir, wait_ms=PATIENCE) for _ in range(2))
        self.assertEqual([(row.job, row.name, row.ready) for row in again.jobs], [(first.jobs[0].job, "worker", True)])

    def test_calls_on_several_jobs_give_a_row_for_each(self) -> None:
        session = self.open()
        batch = session.start(commands=["echo a", "exit 2"], parallel=1, wait_ms=PATIENCE)
        self.assertEqual([(row.output, row.exit_code) for row in batch.jobs], [("a\n", 0), ("", 2)])
        first = session.start(SLEEPER, wait_ms=0)
        jobs = [first, session.start("true", after=[first], wait_ms=0)]
        waited = session.wait(jobs=jobs, all=True, wait_ms=0)
        self.assertEqual([row.status for row in waited.jobs], ["running", "queued"])
        self.assertEqual(session.kill(jobs=jobs).jobs[0].status, "killed")

    def test_large_messages_from_many_threads_stay_whole(self) -> None:
        session = self.open()

        def echo(word: str) -> bool:
            text = f"{word * 99}\n" * 3000
            return session.start(f"cat <<END\n{text}END", max_bytes=1 << 20, wait_ms=PATIENCE).output == text

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(echo, "abcdéfgh")))

    def test_bad_input_raises_its_own_class_and_the_session_goes_on(self) -> None:
        session = self.open()
        self.assertRaises(jobwarden.NotFoundError, session.read, "nothing")
        self.assertRaises(jobwarden.NotFoundError, session.events, "nothing")
        self.assertRaises(jobwarden.InvalidArgumentError, session.start, "echo \udc80")
        self.assertRaises(jobwarden.LimitError, session.start, ["a"] * 200_000)
        self.assertRaisesRegex(TypeError, "bytes", session.start, b"true")
        with self.assertRaisesRegex(jobwarden.InvalidArgumentError, "wiat_ms"):
            session.start("true", wiat_ms=1)  # type: ignore[call-overload]
        with self.assertRaises(jobwarden.SpawnFailedError) as raised:
            session.start(["/no/such/program"])
        self.assertEqual(session.list(pickle.loads(pickle.dumps(raised.exception)).job).status, "failed")

    def test_each_kind_of_error_has_a_class(self) -> None:
        self.assertEqual({each.kind for each in jobwarden.Error.__subclasses__()}, set(get_args(jobwarden.ErrorKind)))

    def test_settings_reach_the_program_and_a_bad_one_is_named(self) -> None:
        session = self.open(cwd=self.dir, wrap=["env", "A=it's b"], max_wait_ms=30_000, redact=True)
        result = session.start("echo $A $PWD", wait_ms=PATIENCE)
        self.assertEqual(result.output, f"it's b {self.dir}\n")
        self.assertIn("30000 ms", result.detail or "")
        self.assertRaisesRegex(TypeError, "'hme' is not a setting", self.open, hme="/")
        self.assertRaisesRegex(ValueError, "confine is empty", self.open, confine=[])
        self.assertRaisesRegex(jobwarden.ServerError, "--env-policy", self.open, env_policy="some")
        self.assertRaisesRegex(jobwarden.ServerError, "could not be started", self.open, program=self.dir / "missing")
        self.assertRaises(jobwarden.StorageError, self.open, home=os.path.join(__file__, "home"))

    def test_output_arrives_live_and_whole_and_a_jobs_events_end_with_it(self) -> None:
        session = self.open()
        job = session.start(r"printf '\303'; read -r _; printf '\251\377'; seq 100000", stdin=True, wait_ms=0)
        text, data = "", b""
        for event in session.events(job):
            if event.event == "output":
                if not data:
                    session.send(job, "\n", wait_ms=0)
                text, data = text + event.output, data + event.data
        lines = "".join(f"{number + 1}\n" for number in range(100_000))
        self.assertTrue(text == f"é\ufffd{lines}" and data == b"\xc3\xa9\xff" + lines.encode())
        self.assertTrue(event.event == "ended" and event.success)

    def test_a_read_of_events_that_times_out_loses_none_and_a_close_ends_one(self) -> None:
        session = self.open()
        events = session.events(output=False)
        self.assertRaises(TimeoutError, events.next, wait_ms=10)
        session.start("echo hi", labels={"call": "7"})
        seen = [(event.event, event.labels) for event in (next(events), next(events))]
        self.assertEqual(seen, [("started", {"call": "7"}), ("ended", {"call": "7"})])
        threading.Timer(0.05, events.close).start()
        self.assertIsNone(events.next(PATIENCE))

    def test_ctrl_c_cancels_a_start_and_spares_the_session(self) -> None:
        session = self.open()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        events = session.events()

        def interrupt() -> None:
            next(event for event in events if event.event == "output")
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

        threading.Thread(target=interrupt).start()
        self.assertRaises(KeyboardInterrupt, session.start, SLEEPER, name="nap", wait_ms=PATIENCE)
        self.assertEqual(session.wait("nap", wait_ms=PATIENCE).detail, "cancelled")
        self.assertNotEqual(os.getpgid(session.pid), os.getpgrp())

    def test_callbacks_refuse_by_a_reason_by_false_and_by_raising(self) -> None:
        verdicts: dict[str, str | bool | None] = {"echo reason": "not today", "echo false": False, "cat": None}
        asked: list[jobwarden.StartRequest] = []

        def on_start(start: jobwarden.StartRequest) -> str | bool | None:
            asked.append(start)
            session.list()
            return verdicts[start.command]

        session = self.open(on_start=on_start, on_send=lambda send: send.text != "no\n")
        for command, reason in {"echo reason": "not today", "echo false": "False", "echo raise": "KeyError"}.items():
            self.assertRaisesRegex(jobwarden.DeniedError, reason, session.start, command)
        self.assertRaises(jobwarden.DeniedError, session.start, "cat", until_ok="echo reason")
        job = session.start(["cat"], stdin=True, env={"A": "b"}, wait_ms=0)
        self.assertEqual((asked[-1].argv, asked[-1].env), (["cat"], {"A": "b"}))
        self.assertRaises(jobwarden.DeniedError, session.send, job, "no\n")
        self.assertEqual(session.send(job, "yes\n", until="yes", wait_ms=PATIENCE).output, "yes\n")
        self.assertEqual(len(session.list(all=True).jobs), 1)

    def test_a_models_calls_run_in_each_dialect_and_its_mistakes_are_results(self) -> None:
        session = self.open()
        for name in ("jobs", "bash", "shells", "channels", "process"):
            tools = session.tools(name)
            self.assertEqual([each["name"] for each in tools.definitions("anthropic")], [each.name for each in tools])
            self.assertTrue(tools.call("made_up", {}).is_error)
        result = session.tools("shells").call("bash", '{"command": "echo $A $PWD"}', env={"A": "b"}, cwd=self.dir)
        self.assertIn(f"b {self.dir}", result.text)
        result = session.tools().call("job_start", {"command": "seq 9999", "wait_ms": PATIENCE}, budget=500)
        self.assertLessEqual(len(result.structured["output"]), 500)

    def test_closing_ends_the_jobs_and_later_calls_say_so(self) -> None:
        with self.open() as session:
            job = session.start(SLEEPER, until="up", wait_ms=PATIENCE)
        self.assertFalse(is_alive(job.pid))
        self.assertRaisesRegex(jobwarden.NotRunningError, "closed", session.list)

    def test_a_dead_server_fails_each_call_and_stream_and_takes_its_jobs(self) -> None:
        session = self.open()
        job = session.start(SLEEPER, until="up", wait_ms=PATIENCE)
        events = session.events()
        threading.Timer(0.05, os.kill, [session.pid, signal.SIGKILL]).start()
        self.assertRaisesRegex(jobwarden.ServerError, "signal 9", session.wait, job, wait_ms=PATIENCE)
        self.assertRaises(jobwarden.ServerError, list, events)
        self.assertRaises(jobwarden.ServerError, session.list)
        await_gone(job.pid)

    def test_a_program_that_is_no_server_is_an_error_even_if_its_child_holds_the_pipes(self) -> None:
        program = self.dir / "program"
        for script, cause in [
            ("echo hello; cat >/dev/null", "handled"),
            ("exec 3<&0; cat <&3 3>&1 >/dev/null &", "exited"),
        ]:
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)
            self.assertRaisesRegex(jobwarden.ServerError, cause, self.open, program=program)
