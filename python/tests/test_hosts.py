"""However a host ends, it leaves nothing."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from rig import PATIENCE, await_gone, is_alive, scratch

import jobwarden


class Hosts(unittest.TestCase):
    def host(self, how: str) -> tuple[subprocess.Popen[bytes], int, int, int]:
        """The host, and the pids of its job, its server and its fork."""
        script = Path(__file__).with_name("host.py")
        command = [sys.executable, "-W", "ignore::DeprecationWarning", str(script), str(scratch(self)), how]
        host = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(host.__exit__, None, None, None)
        assert host.stdout
        job, server, fork = map(int, host.stdout.readline().split())
        self.addCleanup(os.kill, fork, signal.SIGKILL)
        self.assertTrue(is_alive(job))
        return host, job, server, fork

    def test_a_killed_host_leaves_nothing_though_its_fork_lives_on(self) -> None:
        for how in ["multiprocessing", "libc"]:
            with self.subTest(how):
                host, job, server, fork = self.host(how)
                host.kill()
                await_gone(job)
                await_gone(server)
                self.assertTrue(is_alive(fork))

    def test_a_host_that_forgets_to_close_has_ended_its_jobs_when_it_exits(self) -> None:
        host, job, server, _ = self.host("libc")
        assert host.stdin
        host.stdin.close()
        self.assertEqual(host.wait(20), 0)
        self.assertFalse(is_alive(job) or is_alive(server))

    def test_a_detached_session_outlives_its_host(self) -> None:
        home = scratch(self)
        stop = [sys.executable, "-m", "jobwarden", "stop", "--session=kept", f"--home={home}"]
        self.addCleanup(subprocess.run, stop, check=True, capture_output=True)
        with jobwarden.open(home=home, session="kept") as session:
            session.start("cat", name="cat", stdin=True, wait_ms=0)
        with jobwarden.open(home=home, session="kept", on_start=lambda _: False) as session:
            self.assertRaises(jobwarden.DeniedError, session.start, name="cat", replace=True)
            self.assertEqual(session.send("cat", "hi\n", eof=True, until="hi", wait_ms=PATIENCE).output, "hi\n")
            self.assertEqual([event.event for event in session.events("cat", output=False)], ["started", "ended"])
