"""A host for `test_hosts.py`: starts a job, forks as it is told, prints the pids, and ends at a line on stdin."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import sys
import time
import unittest

from rig import PATIENCE, SLEEPER

import jobwarden


def use_both(inherited: jobwarden.Session, cat: jobwarden.Subprocess, home: str) -> None:
    with cat:
        for use in (lambda: cat.stdin.write(b"x"), cat.stdout.read, cat.wait):
            unittest.TestCase().assertRaises(jobwarden.NotRunningError, use)
    try:
        inherited.list()
    except jobwarden.NotRunningError:
        inherited.close()
        with jobwarden.open(home=home) as own:
            sys.exit(own.start("exit 7", wait_ms=PATIENCE).exit_code)


def main(home: str, how: str) -> None:
    session = jobwarden.open(home=home)
    job = session.start(SLEEPER, until="up", wait_ms=PATIENCE)
    fork = multiprocessing.get_context("fork").Process
    if how == "multiprocessing":
        cat = session.spawn(["cat"])
        user = fork(target=use_both, args=(session, cat, home))
        user.start()
        user.join()
        assert user.exitcode == 7 and session.list(job).status == session.list(cat).status == "running"
        worker = fork(target=time.sleep, args=(300,), daemon=True)
        worker.start()
        child = worker.pid
    else:
        # As a C extension forks: Python is not told.
        libc = ctypes.PyDLL(None)
        child = libc.fork()
        if child == 0:
            libc.sleep(300)
            os._exit(0)
    print(job.pid, session.pid, child, flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    main(*sys.argv[1:])
