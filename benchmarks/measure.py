"""Timing whole processes against each other."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

_SHORT = 3  # Seconds.


@dataclass
class Job:
    """A command, and what must be done before each run of it. It keeps its best time."""

    command: list
    before: Callable[[], object] = lambda: None
    seconds: float = float("inf")
    mebibytes: float = 0
    """The peak memory of its largest process."""
    mebibytes_from_disk: float = 0
    """What its best run could not find in the page cache."""

    @property
    def cost(self):
        return f"{self.seconds:.2f} ({self.mebibytes:.0f})"

    def run(self):
        self.before()
        os.sync()  # Otherwise one job pays for the writes of the one before.
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, self.command)), stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            if (seconds := time.perf_counter() - start) < self.seconds:
                self.seconds, self.mebibytes_from_disk = seconds, usage.ru_inblock / 2048
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                log.seek(0)
                sys.exit(f"{self.command} failed:\n{log.read().decode()[-2000:]}")
        unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
        self.mebibytes = max(self.mebibytes, usage.ru_maxrss / unit)


def interleave(jobs, rounds):
    """Run all the jobs in turn, so that a slow minute of the machine hits each alike.

    A short job runs twice in a row, since other jobs may have pushed its input out of the cache.
    """
    for _ in range(rounds):
        for job in jobs:
            job.run()
            if job.seconds < _SHORT:
                job.run()


def table(rows):
    """Print rows as a Markdown table; the first is its heading."""
    rows = [[str(cell) for cell in row] for row in rows]
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)
