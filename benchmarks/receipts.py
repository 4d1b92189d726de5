"""Verifying a chain, against `json.loads` on the same lines. Usage: receipts.py [COUNT]"""

import json
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

from measure import table

from bundlefmt import receipts


def write(path, count, canonical):
    """Write a chain as our writer does, or else as `json.dumps` does by default."""
    previous = "0" * 64
    with open(path, "w") as file:
        for number in range(count):
            digest = sha256(b"%d" % number).hexdigest()
            receipt = {
                "runId": "run-1",
                "benchmarkId": "sums",
                "sourceCommit": "ab" * 20,
                "benchmarkMapSha256": "cd" * 32,
                "corpusSha256": "ef" * 32,
                "problemId": f"p{number // 4}",
                "promptSha256": digest,
                "modelId": "model-1",
                "toolPolicy": "no-tools",
                "attemptNumber": number % 4 + 1,
                "answerSha256": digest,
                "judgePanelSha256": digest,
                "rawScore": number % 11,
                "elapsedSeconds": 1.25,
                "timestamp": "2026-05-16T19:44:44Z",
                "sequence": number + 1,
                "prev_receipt_hash": previous,
            }
            form = json.dumps(receipt, sort_keys=True, separators=(",", ":"))
            file.write((form if canonical else json.dumps(receipt)) + "\n")
            previous = sha256(form.encode()).hexdigest()
    return f"{count}:{previous}"


def parse(path):
    with open(path, encoding="utf-8") as file:
        for line in file:
            json.loads(line)


def cpu_seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def main(most):
    rows = [["Receipts", "Lines", "verify (s)", "json.loads (s)", "Ratio", "Microseconds each"]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "receipts.jsonl")
        for count, canonical in ((most // 10, False), (most // 10, True), (most, True)):
            head, ours, peer = write(path, count, canonical), [], []
            for _ in range(2):
                seconds, report = cpu_seconds(receipts.verify, path)
                assert report.ok and report.head == head
                ours.append(seconds)
                peer.append(cpu_seconds(parse, path)[0])
            figures = min(ours), min(peer), min(ours) / min(peer), min(ours) / count * 1e6
            kind = "canonical" if canonical else "unsorted, spaced"
            rows.append([f"{count:,}", kind, *(f"{figure:.2f}" for figure in figures)])
    table(rows)
    print("Target: a ratio of at most 4, and the same time for each receipt at every size.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
