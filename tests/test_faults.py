import os
import subprocess
import sys

import pytest

import faults
import needs

NAMES = [" ".join(line.split()[:3]) for _, line in faults.CASES]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="faults are injected in a forked process")
@pytest.mark.parametrize("number", range(len(NAMES)), ids=NAMES)
def test_a_fault_at_every_step(number, tmp_path, record_property):
    if NAMES[number].startswith("record"):
        needs.module("aiohttp")
    command = [sys.executable, "-B", faults.__file__, str(number), tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 4
    record_property("faults", int(done.stdout))
