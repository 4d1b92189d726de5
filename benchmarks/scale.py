"""How time and memory grow at ten times the size, and how little of a remote bundle `cat` reads.

It needs about 11 GiB of temporary space. Point TMPDIR at a tmpfs to keep the disk out of it; the
table shows what was read.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from bundles import TOOL, WORKLOADS, remove
from measure import Job, table


def many_files(generator, folder, scale):
    subprocess.run([sys.executable, generator, "small", folder, f"--scale={scale}"], check=True)


def one_file(folder, scale):
    folder.mkdir()
    (folder / "note.txt").write_text("A small file beside a large one.\n")
    noise = os.urandom(16 << 20)
    with open(folder / "weights.bin", "wb") as file:
        for _ in range(32 * scale):
            file.write(noise)


def costs(tree, work):
    """Run each job on its own, and drop what it read, so that the next one's input stays cached."""
    bundle, copy = work / "b", work / "copy"
    jobs = {
        "id": Job([TOOL, "id", tree]),
        "pack": Job([TOOL, "pack", tree, "-o", bundle], partial(remove, bundle)),
        "open": Job([TOOL, "id", bundle]),
        "verify": Job([TOOL, "verify", bundle]),
        "extract": Job([TOOL, "extract", bundle, copy]),
    }
    for name, job in jobs.items():
        # ext4 is slow to reuse inodes that were just freed, so nothing is removed before `extract`.
        for _ in range(1 if name == "extract" else 2):
            job.run()
        if name == "pack" and (tree / "weights.bin").exists():
            remove(tree)
    if (copy / "weights.bin").exists():
        remove(copy)
    return jobs


def share_fetched(bundle):
    """Return the share of a bundle that printing its small file takes over HTTP."""
    size, sent = bundle.stat().st_size, []

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            with open(bundle, "rb") as file:
                body = os.pread(file.fileno(), last + 1 - first, first)
            sent.append(len(body))
            self.send_response_only(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{size}")
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Job([TOOL, "cat", f"http://127.0.0.1:{server.server_port}/b", "note.txt"]).run()
        server.shutdown()
    return sum(sent) / size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, default=WORKLOADS)
    makers = {"files": partial(many_files, parser.parse_args().workloads), "one file": one_file}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for kind, make in makers.items():
            results = []
            for scale in (10, 1):
                (work := Path(scratch, f"{kind} {scale}")).mkdir()
                make(work / "tree", scale)
                results.append(costs(work / "tree", work))
                if scale == 10:
                    remove(work)
            for (name, large), usual in zip(results[0].items(), results[1].values(), strict=True):
                grows, read = large.seconds / usual.seconds, large.mebibytes_from_disk
                rows.append([kind, name, usual.cost, large.cost, f"{grows:.1f}", f"{read:.0f}"])
        share = share_fetched(work / "b")
    heading = ["Usual: s (MiB)", "Ten times: s (MiB)", "Time grows", "MiB read from disk"]
    table([["Tree", "Job", *heading], *rows])
    print(f"`cat` of a small file fetches {share:.4%} of a 512 MiB bundle.")


if __name__ == "__main__":
    main()
