"""Prints the figures of sdk.rs. Its argument is the exeunt command."""

import asyncio
import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median

import exeunt

PROGRAM = sys.argv[1]
ROUNDS, REPEATS, WAITS = 10, 30, 1000


def milliseconds(verdict: Callable[[], str]) -> float:
    began = time.perf_counter()
    assert verdict() == "live"
    return (time.perf_counter() - began) * 1e3


def statuses() -> tuple[float, float]:
    """The medians through the SDK, and through a subprocess."""
    sdk: list[float] = []
    spawned: list[float] = []
    command = [PROGRAM, "status", "--json", "one"]
    with exeunt.Client(program=PROGRAM) as x:
        x.run(["sleep", "600"], name="one")
        for _ in range(ROUNDS):
            sdk += [milliseconds(lambda: x.status("one").verdict) for _ in range(REPEATS)]
            spawned += [milliseconds(lambda: json.loads(subprocess.check_output(command))["verdict"]) for _ in range(REPEATS)]
        x.stop("one")
    return median(sdk), median(spawned)


async def threads_while_waiting() -> int:
    """Each worker ends when it gets a lock, which is held until every wait has been sent."""
    async with exeunt.AsyncClient(program=PROGRAM) as x:
        with open("lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            workers = [await x.run(["flock", "--shared", "lock", "true"], pipe=True) for _ in range(WAITS)]
            waits = asyncio.gather(*map(x.wait, workers))
            # The server's threads for blocking calls end after ten idle seconds.
            await asyncio.sleep(12)
            threads = sum(len(os.listdir(f"/proc/{pid}/task")) for pid in (os.getpid(), x.server_pid))
        assert all(worker.verdict == "exited" for worker in await waits)
    return threads


print(*statuses(), WAITS, asyncio.run(threads_while_waiting()))
