"""The session for asyncio."""

from __future__ import annotations

import asyncio
import os
import signal
import time
import unittest

from rig import PATIENCE, SLEEPER, is_alive, scratch

import jobwarden


async def until(events: jobwarden.AsyncEvents, kind: str) -> jobwarden.Event:
    async for event in events:
        if event.event == kind:
            return event
    raise AssertionError(f"the events ended without {kind}")


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        self.home = scratch(self)
        self.session = await jobwarden.open_async(home=self.home)
        self.addAsyncCleanup(self.session.close)

    async def test_calls_run_at_once(self) -> None:
        job = await self.session.start("read -r word; echo $word; sleep 300", stdin=True, wait_ms=0)
        await self.session.send(job, "hi\n", until="hi", wait_ms=PATIENCE)
        waited, killed = await asyncio.gather(self.session.wait(job, wait_ms=PATIENCE), self.session.kill(job))
        self.assertEqual((waited.status, killed.status), ("killed", "killed"))
        self.assertEqual((await self.session.read(job, cursor=0)).output, "hi\n")

    async def test_a_cancelled_start_ends_its_job_and_a_cancelled_wait_does_not(self) -> None:
        events = self.session.events()
        starting = asyncio.create_task(self.session.start(SLEEPER, wait_ms=PATIENCE))
        await until(events, "output")
        starting.cancel()
        self.assertEqual((await self.session.list(await until(events, "ended"))).detail, "cancelled")

        kept = await self.session.start(SLEEPER, until="up", wait_ms=PATIENCE)
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(self.session.wait(kept, wait_ms=PATIENCE), 0.02)
        self.assertEqual((await self.session.list(kept)).status, "running")

    async def test_a_start_that_is_cancelled_after_its_answer_has_come_still_ends_its_job(self) -> None:
        starting = asyncio.create_task(self.session.start(SLEEPER, name="nap", wait_ms=0))
        await asyncio.sleep(0)
        # The loop is held up, so the task cannot take its answer.
        while self.session._connection._pending:
            time.sleep(0.01)
        starting.cancel()
        self.assertEqual((await self.session.wait("nap", wait_ms=PATIENCE)).status, "killed")

    async def test_a_cancelled_read_of_events_loses_none_and_a_close_ends_them(self) -> None:
        events = self.session.events()
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(events.__anext__(), 0.02)
        tools = await self.session.tools()
        await tools.call("job_start", {"command": SLEEPER, "until": "up", "wait_ms": PATIENCE}, labels={"call": "7"})
        started = await events.__anext__()
        self.assertEqual((started.event, started.labels), ("started", {"call": "7"}))
        pid = (await self.session.list(started)).pid
        await until(events, "ready")
        reading = asyncio.create_task(until(events, "never"))
        await self.session.close()
        self.assertFalse(is_alive(pid))
        with self.assertRaisesRegex(AssertionError, "ended without"):
            await reading

    async def test_a_slow_callback_holds_up_only_its_own_start(self) -> None:
        answered = asyncio.Event()

        async def on_start(start: jobwarden.StartRequest) -> str | None:
            if start.command == "true":
                return None
            await answered.wait()
            return "the user said no"

        async with jobwarden.open_async(home=self.home, on_start=on_start) as session:
            asking = asyncio.create_task(session.start("echo slow"))
            self.assertTrue((await session.start("true", wait_ms=PATIENCE)).success)
            answered.set()
            with self.assertRaisesRegex(jobwarden.DeniedError, "the user said no"):
                await asking

    async def test_a_dead_server_fails_each_call_and_stream(self) -> None:
        job = await self.session.start(SLEEPER, wait_ms=0)
        calls = self.session.wait(job, wait_ms=PATIENCE), until(self.session.events(), "never")
        failing = asyncio.gather(*calls, return_exceptions=True)
        await self.session.list()
        os.kill(self.session.pid, signal.SIGKILL)
        self.assertEqual([type(error) for error in await failing], [jobwarden.ServerError] * 2)
