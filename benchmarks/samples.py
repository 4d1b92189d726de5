"""The peak memory of `bundlefmt samples` on 1,000,000 lm-eval samples, and on a tenth of them."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lm_eval_runs

COMMAND = [sys.executable, "-c", "from bundlefmt_cli.main import main; main()", "samples"]

for count in map(int, sys.argv[1:] or (100_000, 1_000_000)):
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        # Few-shot examples would make the log 4 GB.
        lm_eval_runs.write(run, lm_eval_runs.GENERATE, lm_eval_runs.generated, count, shots=0)
        start = time.perf_counter()
        with subprocess.Popen([*COMMAND, run], stdout=subprocess.PIPE) as process:
            rows = sum(1 for _ in process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
        print(f"{rows:,} rows in {time.perf_counter() - start:.0f} s, with {peak:.0f} MiB at most")
