"""Pure BLAKE3 with many chunks in each integer, against the same rounds one block at a time."""

import os
import struct
import time

from measure import table

from bundlefmt.core import blake3 as ours

WORDS = struct.Struct("<16I")


def block_at_a_time(data):
    """Hash a power of two of whole chunks as a plain implementation does."""

    def compress(value, words, counter, flags):
        state = [*value, *ours._IV[:4], counter, 0, 64, flags]
        return ours._compress(state, words, 0xFFFFFFFF)

    level = []
    for number in range(len(data) // 1024):
        value = ours._IV
        for block in range(16):
            words = WORDS.unpack_from(data, 1024 * number + 64 * block)
            value = compress(value, words, number, (block == 0) | 2 * (block == 15))
        level.append(value)
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=True)
        level = [compress(ours._IV, a + b, 0, 4 | 8 * (len(level) == 2)) for a, b in pairs]
    return struct.pack("<8I", *level[0])


def timed(function, data):
    start = time.process_time()
    digest = function(data)
    return time.process_time() - start, digest


rows = []
for mebibytes in (1, 4):
    data = os.urandom(mebibytes << 20)
    runs = [
        (timed(lambda d: ours.Blake3(d).digest(), data), timed(block_at_a_time, data))
        for _ in range(3)
    ]
    (fast, digest), (slow, expected) = map(min, zip(*runs, strict=True))
    assert digest == expected
    speeds = (f"{len(data) / seconds / 1e6:.1f}" for seconds in (fast, slow))
    rows.append([f"{mebibytes} MiB", *speeds, f"{slow / fast:.1f}"])
table([["Input", "Lanes, MB/s", "Block at a time, MB/s", "Times as fast"], *rows])
