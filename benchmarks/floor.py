"""Print the seconds that SHA-256 of a folder's bytes takes from memory, on all cores."""

import hashlib
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

size = sum(file.stat().st_size for file in Path(sys.argv[1]).rglob("*") if file.is_file())
cores = os.cpu_count()
share = os.urandom(1 << 20) * (size // cores >> 20) + bytes(size // cores % (1 << 20))
times = []
with ThreadPoolExecutor(cores) as pool:
    for _ in range(5):
        start = time.perf_counter()
        list(pool.map(hashlib.sha256, [share] * cores))
        times.append(time.perf_counter() - start)
print(min(times))
