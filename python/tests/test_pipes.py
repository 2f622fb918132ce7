"""`run` and `spawn`, and what else a host needs that a model does not."""

from __future__ import annotations

import asyncio
import os
import pickle
import signal
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

from rig import PATIENCE, SLEEPER, SessionCase, await_gone, is_alive, scratch

import jobwarden

ODD = bytes(range(256)) + b"\r\n\f\x1b[31m"
LARGE = ODD * 20_000
"""Over five windows."""


class Case(SessionCase):
    def near_and_far(self, **options: Any) -> list[jobwarden.Session]:
        path = f"PATH={os.path.dirname(jobwarden.program())}:/usr/bin:/bin"
        via = ["env", path, f"JOBWARDEN_HOME={self.dir / 'far'}"]
        return [self.open(**options), self.open(via=via, **options)]


class Run(Case):
    def test_both_streams_are_exact_past_the_cap_of_the_log(self) -> None:
        for session in self.near_and_far(max_log_bytes=1 << 20):
            done = session.run("cat; printf 'e\\r\\n' >&2; exit 3", input=LARGE)
            self.assertTrue(done.stdout == LARGE)
            self.assertEqual((done.stderr, done.exit_code, done.signal), (b"e\r\n", 3, None))

    def test_a_diff_with_crlf_and_a_form_feed_applies(self) -> None:
        session, work = self.open(), scratch(self)
        before, after = b"one\r\n\f\ntwo\r\n", b"one\r\n\f\n\x1b[31m\xff\r\nno end"
        (work / "file").write_bytes(before)
        session.run("git init -q && git config core.autocrlf false && git add file", cwd=work, check=True)
        (work / "file").write_bytes(after)
        diff = session.run(["git", "diff"], cwd=work, check=True).stdout
        (work / "file").write_bytes(before)
        session.run(["git", "apply"], input=diff, cwd=work, check=True)
        self.assertEqual((work / "file").read_bytes(), after)

    def test_an_argument_of_subprocess_or_of_the_protocol_is_refused_with_the_right_names(self) -> None:
        session = self.open()
        for name in ("stdin", "split", "timeout"):
            wrong: dict[str, Any] = {name: True}
            with self.assertRaisesRegex(jobwarden.InvalidArgumentError, f'"{name}" is not .* takes input, .*merge'):
                session.run(["cat"], **wrong)
            with self.assertRaisesRegex(jobwarden.InvalidArgumentError, f'"{name}" is not .* spawn takes cwd, '):
                session.spawn(["cat"], **wrong)

    def test_text_is_decoded_and_merged_streams_keep_their_order(self) -> None:
        done = self.open().run("cat; echo b >&2; echo c", input="é\r\n", text=True, merge=True)
        self.assertEqual((done.stdout, done.stderr), ("é\r\nb\nc\n", ""))

    def test_input_that_is_not_read_is_no_error(self) -> None:
        session = self.open()
        self.assertTrue(session.run(["true"], input=LARGE).success)
        self.assertTrue(session.start(["true"], input=ODD * 999, wait_ms=PATIENCE).success)
        self.assertEqual(session.run(["cat"], input=b"").stdout, b"")

    def test_a_secret_is_exact_for_the_caller_and_masked_in_the_log(self) -> None:
        session = self.open()
        done = session.run("echo $API_TOKEN", env={"API_TOKEN": "hunter2hunter2"})
        self.assertEqual(done.stdout, b"hunter2hunter2\n")
        self.assertNotIn("hunter2", session.read(done, cursor=0).output)

    def test_a_failure_and_a_timeout_carry_the_output(self) -> None:
        session = self.open()
        with self.assertRaisesRegex(jobwarden.CommandError, "exited with 2: why") as failed:
            session.run("echo so far; echo why >&2; exit 2", check=True)
        error = pickle.loads(pickle.dumps(failed.exception))
        self.assertEqual((error.stdout, error.stderr, error.exit_code), (b"so far\n", b"why\n", 2))
        self.assertEqual(session.run("kill -USR1 $$").signal, "SIGUSR1")
        with self.assertRaises(jobwarden.TimeoutError) as late:
            session.run(SLEEPER, timeout_ms=1500, text=True)
        self.assertIsInstance(late.exception, TimeoutError)
        self.assertEqual(late.exception.stdout, "up\n")

    def test_what_a_command_leaves_is_gone_when_it_returns(self) -> None:
        self.assertFalse(is_alive(int(self.open().run("sleep 300 & echo $!").stdout)))

    def test_bad_arguments_raise_and_the_session_goes_on(self) -> None:
        session = self.open()
        self.assertRaises(jobwarden.SpawnFailedError, session.run, ["/no/such/program"])
        self.assertRaises(jobwarden.SpawnFailedError, session.spawn, ["/no/such/program"])
        self.assertRaisesRegex(jobwarden.InvalidArgumentError, "valid Unicode", session.run, "echo \udc80")
        self.assertRaises(jobwarden.InvalidArgumentError, session.run, "true", timeout_ms="5")
        self.assertRaises(jobwarden.LimitError, session.run, "#" * (9 << 20))
        self.assertRaises(TypeError, session.run, "cat", input=5)
        self.assertTrue(session.run("true").success)

    def test_its_jobs_are_in_no_news_and_no_list_and_crowd_none_out(self) -> None:
        session = self.open()
        tools = session.tools()
        first = tools.call("job_start", {"command": "true", "wait_ms": PATIENCE}).structured["job"]
        for _ in range(20):
            session.run("exit 1")
        with session.spawn(["cat"]):
            for arguments in ({}, {"all": True}):
                self.assertEqual([row["job"] for row in tools.call("job_list", arguments).structured["jobs"]], [first])
            self.assertEqual(tools.call("job_wait", {}).structured["error"], "not_running")
        self.assertNotIn("finished", tools.call("job_read", {"job": first}).structured)


class Spawn(Case):
    def test_a_command_is_talked_to_and_ends_with_its_input(self) -> None:
        for session in self.near_and_far():
            with session.spawn("cat; echo bye >&2") as cat:
                for line in (b"one\r\n", b"\xff\n"):
                    cat.stdin.write(line)
                    self.assertEqual(cat.stdout.readline(), line)
                self.assertRaises(TimeoutError, cat.wait, 1)
                cat.stdin.close()
                self.assertEqual((cat.wait().exit_code, cat.stdout.read(), cat.stderr.read()), (0, b"", b"bye\n"))

    def test_large_input_and_output_flow_at_once(self) -> None:
        with self.open().spawn(["cat"]) as cat, ThreadPoolExecutor(1) as pool:
            output = pool.submit(cat.stdout.read)
            with cat.stdin:
                cat.stdin.write(LARGE)
            self.assertTrue(output.result() == LARGE)

    def test_a_flood_that_is_not_read_holds_up_only_itself_and_can_be_killed(self) -> None:
        session = self.open()
        flood = session.spawn(["yes"])
        self.assertEqual(flood.stdout.readline(), b"y\n")
        self.assertEqual(session.wait(flood, until_quiet_ms=300, peek=True, wait_ms=PATIENCE).reason, "quiet")
        self.assertEqual(session.run("echo other").stdout, b"other\n")
        self.assertEqual(flood.kill("INT").signal, "SIGINT")
        self.assertLess(len(flood.stdout.read()), 6 << 20)
        self.assertRaises(BrokenPipeError, flood.stdin.write, b"late")

    def test_kill_takes_a_signals_number(self) -> None:
        with self.open().spawn(["cat"]) as cat:
            self.assertRaises(jobwarden.InvalidArgumentError, cat.kill, 999)
            self.assertEqual(cat.kill(signal.SIGKILL).signal, "SIGKILL")

    def test_a_write_that_the_commands_end_cuts_short_is_a_broken_pipe(self) -> None:
        with self.open().spawn(SLEEPER, timeout_ms=300) as deaf:
            self.assertRaises(BrokenPipeError, deaf.stdin.write, LARGE)

    def test_a_closed_stream_is_thrown_away(self) -> None:
        with self.open().spawn("head -c 5000000 /dev/zero >&2; echo done") as noisy:
            noisy.stderr.close()
            self.assertEqual(noisy.stdout.read(), b"done\n")

    def test_a_write_to_a_queued_job_waits_for_its_start(self) -> None:
        session = self.open(max_heavy=1)
        holder = session.spawn(["cat"], heavy=True)
        with session.spawn(["cat"], heavy=True) as queued:
            queued.stdin.write(b"early\n")
            self.assertEqual(session.list(queued).status, "queued")
            holder.stdin.close()
            self.assertEqual(queued.stdout.readline(), b"early\n")

    def test_input_passes_the_callback_for_sends(self) -> None:
        session = self.open(on_send=lambda send: "rm" not in send.text)
        self.assertEqual(session.run(["sh"], input="echo hi").stdout, b"hi\n")
        self.assertRaises(jobwarden.DeniedError, session.run, ["cat"], input="rm")

    def test_writes_keep_their_order_while_the_server_takes_none(self) -> None:
        session = self.open()
        cats = [session.spawn(["cat"]) for _ in range(2)]
        lines = [b"%3999d\n" % number for number in range(200)]
        os.kill(session.pid, signal.SIGSTOP)
        for cat in cats:
            cat.stdin.writelines(lines)
            cat.stdin.close()
        os.kill(session.pid, signal.SIGCONT)
        for cat in cats:
            self.assertTrue(cat.stdout.readlines() == lines)

    def test_a_dead_server_fails_a_read(self) -> None:
        session = self.open()
        cat = session.spawn(["cat"])
        os.kill(session.pid, signal.SIGKILL)
        self.assertRaises(jobwarden.ServerError, cat.stdout.read)
        self.assertRaises(jobwarden.ServerError, cat.wait)
        await_gone(cat.pid)

    def test_a_suspended_server_fails_each_call_and_may_go_on(self) -> None:
        session = self.open()
        cat = session.spawn(["cat"])
        os.kill(session.pid, signal.SIGSTOP)
        with mock.patch("jobwarden._connection._BEAT_SECONDS", 0.05):
            self.assertRaisesRegex(jobwarden.ServerError, "does not answer", session.list)
            self.assertRaises(jobwarden.ServerError, cat.stdout.read)
        os.kill(session.pid, signal.SIGCONT)
        await_gone(cat.pid)
        self.assertTrue(session.run("true").success)


class TypedCalls(Case):
    def test_none_removes_a_variable_in_every_env(self) -> None:
        session = self.open(env={**os.environ, "WORD": "here", "OTHER": None})
        script, without = "echo ${WORD-gone} ${OTHER-gone}", {"WORD": None}
        self.assertEqual(session.run(script, env=without).stdout, b"gone gone\n")
        self.assertEqual(session.start(script, name="it", wait_ms=PATIENCE).output, "here gone\n")
        self.assertEqual(session.start(name="it", replace=True, env=without, wait_ms=PATIENCE).output, "gone gone\n")
        called = session.tools().call("job_start", {"command": script, "wait_ms": PATIENCE}, env=without)
        self.assertEqual(called.structured["output"], "gone gone\n")

    def test_an_environment_that_would_not_reach_the_jobs_is_refused(self) -> None:
        self.assertRaisesRegex(jobwarden.InvalidArgumentError, "via", self.open, env={"A": "b"}, via=["env"])

    def test_a_batch_has_a_spec_for_each_job(self) -> None:
        specs: list[jobwarden.JobSpec] = [
            {"command": SLEEPER, "name": "server", "until": "up", "labels": {"role": "server"}},
            {"argv": ["wc", "-c"], "after": ["server"], "input": ODD},
            {"command": "echo ${WORD-gone}", "env_policy": "clean", "queue": "checks"},
        ]
        session = self.open(env={**os.environ, "WORD": "here"})
        batch = session.start(specs=specs, wait_ms=PATIENCE)
        self.assertEqual([row.output.strip() for row in batch.jobs], ["up", str(len(ODD)), "gone"])
        self.assertEqual(session.list("server").labels, {"role": "server"})
        self.assertRaisesRegex(jobwarden.InvalidArgumentError, "each spec", session.start, specs=specs, cwd="/")

    def test_a_queue_runs_so_many_at_once(self) -> None:
        session = self.open()
        jobs = [session.start(SLEEPER, queue="naps", queue_parallel=2, wait_ms=0) for _ in range(3)]
        self.assertEqual([job.status for job in jobs], ["running", "running", "queued"])

    def test_bytes_are_sent_and_one_stream_is_read_from_its_start(self) -> None:
        session = self.open()
        job = session.start("wc -c; echo err >&2", stdin=True, split=True, wait_ms=0)
        session.send(job, ODD, eof=True, ignore_input=True, wait_ms=PATIENCE)
        self.assertEqual(session.read(job, stream="stdout").output.strip(), str(len(ODD)))
        self.assertEqual(session.read(job, stream="stderr").output, "err\n")

    def test_a_hosts_calls_and_a_models_each_get_the_news(self) -> None:
        for session in self.near_and_far():
            tools = session.tools()
            build = tools.call("job_start", {"command": "read -r _; exit 1", "stdin": True, "wait_ms": 0})
            job = build.structured["job"]
            session.send(job, "\n", peek=True, wait_ms=0)
            list(session.events(job, output=False))
            self.assertEqual([end.job for end in session.start("true", wait_ms=PATIENCE).finished], [job])
            told = tools.call("job_start", {"command": "true", "wait_ms": PATIENCE})
            self.assertEqual([end["job"] for end in told.structured["finished"]], [job])

    def test_a_callback_is_told_the_persisted_directory(self) -> None:
        asked: list[jobwarden.StartRequest] = []
        session = self.open(on_start=asked.append)
        session.run("cd /etc", persist=True)
        session.run(["cat"], env={"WORD": None})
        told = pickle.loads(pickle.dumps(asked[-1]))
        self.assertEqual((told.cwd, told.resolved_cwd, told.env_remove), (None, "/etc", ["WORD"]))

    def test_a_callback_is_told_of_an_interrupt(self) -> None:
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        told = threading.Event()

        def on_start(start: jobwarden.StartRequest) -> None:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            start.cancelled.wait()
            told.set()

        session = self.open(on_start=on_start)
        self.assertRaises(KeyboardInterrupt, session.start, "true")
        self.assertTrue(told.wait(PATIENCE / 1000))
        self.assertEqual(session.list(all=True).jobs, [])


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def open(self, **options: Any) -> jobwarden.AsyncSession:
        session = await jobwarden.open_async(home=scratch(self), **options)
        self.addAsyncCleanup(session.close)
        return session

    async def test_runs_at_once_each_get_their_own_bytes(self) -> None:
        session = await self.open()
        inputs = [bytes([number]) * 1_500_000 for number in range(4)]
        results = await asyncio.gather(*(session.run(["cat"], input=data) for data in inputs))
        self.assertTrue([done.stdout for done in results] == inputs)

    async def test_a_command_is_talked_to_and_a_cancelled_read_loses_nothing(self) -> None:
        async with await (await self.open()).spawn(["cat"]) as cat:
            cat.stdin.write(b"ha")
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(cat.stdout.readline(), 0.05)
            cat.stdin.write(b"lf\n" + LARGE)
            cat.stdin.close()
            self.assertEqual(await cat.stdout.readline(), b"half\n")
            self.assertEqual(await cat.stdout.readexactly(3), LARGE[:3])
            rest, _ = await asyncio.gather(cat.stdout.read(), cat.stdin.drain())
            self.assertTrue(rest == LARGE[3:])
            self.assertTrue((await cat.wait()).success)

    async def test_leaving_a_command_is_no_error_while_its_session_closes(self) -> None:
        session = await self.open()
        async with await session.spawn(["cat"]) as cat:
            os.kill(session.pid, signal.SIGSTOP)
            self.addCleanup(await_gone, cat.pid)
            closing = asyncio.create_task(session.close())
            await asyncio.sleep(0)
            asyncio.get_running_loop().call_soon(os.kill, session.pid, signal.SIGCONT)
        await closing

    async def test_only_lost_input_is_a_broken_pipe_and_drain_raises_it(self) -> None:
        session = await self.open()
        async with await session.spawn(["cat"]) as cat:
            cat.stdin.write(b"all")
            cat.stdin.close()
            await cat.wait()
            await cat.stdin.wait_closed()
        async with await session.spawn(["true"]) as ended:
            await ended.wait()
            ended.stdin.write(b"late")
            with self.assertRaises(BrokenPipeError):
                await ended.stdin.drain()

    async def test_a_stream_that_is_always_ready_lets_other_tasks_run(self) -> None:
        async with await (await self.open()).spawn(["seq", "9"]) as seq:
            await seq.wait()
            for use in (seq.stdout.read, seq.stdin.drain):
                other = asyncio.create_task(asyncio.Event().wait())
                other.cancel()
                await use()
                self.assertTrue(other.done())

    async def test_a_cancelled_run_ends_its_job(self) -> None:
        session = await self.open()
        events = session.events(output=False)
        running = asyncio.create_task(session.run(SLEEPER))
        await events.__anext__()
        running.cancel()
        ended = await events.__anext__()
        self.assertTrue(ended.event == "ended" and ended.detail == "cancelled", ended)

    async def test_a_callback_is_cancelled_with_its_call(self) -> None:
        asked, cancelled = asyncio.Event(), asyncio.Event()

        async def on_start(_: jobwarden.StartRequest) -> None:
            asked.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        running = asyncio.create_task((await self.open(on_start=on_start)).run("true"))
        await asked.wait()
        running.cancel()
        await asyncio.wait_for(cancelled.wait(), PATIENCE / 1000)
