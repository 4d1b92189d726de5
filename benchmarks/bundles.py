"""Time `id`, `pack`, `verify` and `extract` beside their peers, as whole processes.

It needs tar, zstd, b3sum and openssl on the PATH, and the packages of requirements.txt;
`python3 dev.py bench bundles` installs those packages and runs it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import Job, interleave, table

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parents[1] / "shared" / "workloads.py"
TOOL = Path(sys.executable).with_name("bundlefmt")
# Each row of the result: our job, and the peer that it is divided by.
ROWS = [
    ("id", "bagit create"),
    ("id", "model-signing sign"),
    ("id", "SHA-256 from memory"),
    ("pack", "tar + zstd"),
    ("pack", "bagit create"),
    ("pack", "model-signing sign"),
    ("pack", "SHA-256 from memory"),
    ("verify", "zstd -t"),
    ("verify", "bagit validate"),
    ("verify", "model-signing verify"),
    ("verify", "SHA-256 from memory"),
    ("verify BLAKE3", "b3sum"),
    ("extract", "zstd + tar"),
    ("extract", "SHA-256 from memory"),
]


def shell(script, *arguments):
    return ["sh", "-ec", script, "-", *arguments]


def remove(path):
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def linked_copy(tree, copy):
    """bagit moves the files that it bags, so it gets hard links to them."""
    remove(copy)
    shutil.copytree(tree, copy, copy_function=os.link)


def jobs_for(tree, work):
    """Return the jobs by name. Where a peer has several settings, its best one counts."""
    bundle, blake3, archive, bag, copy, key, public, signature = (
        work / name for name in ("b", "b3", "tar.zst", "bag", "copy", "key", "pub", "sig")
    )
    make_keys = 'openssl ecparam -name prime256v1 -genkey -out "$1"; openssl pkey -in "$1" -pubout -out "$2"'  # noqa: E501
    subprocess.run(shell(make_keys, key, public), check=True)
    subprocess.run(
        [TOOL, "pack", tree, "-o", blake3, "--hash=blake3"], check=True, stdout=subprocess.DEVNULL
    )
    bagit = [sys.executable, "-m", "bagit", "--quiet"]
    signing = [sys.executable, "-m", "model_signing"]
    settings = [["--processes", count] for count in sorted({1, os.cpu_count()})]
    # `pack` flushes its output to disk, so its peer does too.
    tar = 'tar -C "$1" -cf - . | zstd -q -T2 -o "$2"; sync "$2"'
    untar = 'mkdir "$2"; zstd -qdc "$1" | tar -C "$2" -xf -'
    return {
        "id": [Job([TOOL, "id", tree])],
        "bagit create": [
            Job([*bagit, "--sha256", *setting, bag], partial(linked_copy, tree, bag))
            for setting in settings
        ],
        "model-signing sign": [
            Job([*signing, "sign", "key", tree, "--private_key", key, "--signature", signature])
        ],
        "pack": [Job([TOOL, "pack", tree, "-o", bundle], partial(remove, bundle))],
        "tar + zstd": [Job(shell(tar, tree, archive), partial(remove, archive))],
        "verify": [Job([TOOL, "verify", bundle])],
        "zstd -t": [Job(["zstd", "-qt", archive])],
        "bagit validate": [Job([*bagit, "--validate", *setting, bag]) for setting in settings],
        "model-signing verify": [
            Job([*signing, "verify", "key", tree, "--public_key", public, "--signature", signature])
        ],
        "verify BLAKE3": [Job([TOOL, "verify", blake3])],
        "b3sum": [Job(shell('find "$1" -type f -exec b3sum {} +', tree))],
        "extract": [Job([TOOL, "extract", bundle, copy], partial(remove, copy))],
        "zstd + tar": [Job(shell(untar, archive, copy), partial(remove, copy))],
    }


def measure(tree, scratch, rounds):
    """Return the best job under each name, and our size over that of the .tar.zst."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        work = Path(folder)
        jobs = jobs_for(tree, work)
        interleave([job for group in jobs.values() for job in group], rounds)
        size = (work / "b").stat().st_size / (work / "tar.zst").stat().st_size
    best = {name: min(group, key=lambda job: job.seconds) for name, group in jobs.items()}
    floor = subprocess.check_output([sys.executable, HERE / "floor.py", tree])
    best["SHA-256 from memory"] = Job([], seconds=float(floor))
    return best, size


def standard_trees(generator, scratch):
    if not generator.exists():
        sys.exit(f"{generator} is not there: give --workloads, or name folders of your own")
    for name in ("small", "logs", "large"):
        subprocess.run([sys.executable, generator, name, scratch / name], check=True)
    (scratch / "one-file").mkdir()
    (scratch / "one-file" / "results.json").write_text("{}\n")
    return [scratch / name for name in ("small", "logs", "large", "one-file")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="*", type=Path, help="default: the standard trees")
    parser.add_argument("--workloads", type=Path, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trees = arguments.trees or standard_trees(arguments.workloads, Path(scratch))
        results = [measure(tree, scratch, arguments.rounds) for tree in trees]
    names = [tree.name for tree in trees]
    ratios = [
        [ours, peer, *(f"{best[ours].seconds / best[peer].seconds:.2f}" for best, _ in results)]
        for ours, peer in ROWS
    ]
    sizes = ["size", ".tar.zst", *(f"{size:.2f}" for _, size in results)]
    table([["Job", "Over", *names], *ratios, sizes])
    costs = [
        [job, *(f"{best[job].seconds:.3f} ({best[job].mebibytes:.0f})" for best, _ in results)]
        for job in results[0][0]
    ]
    table([["Seconds (peak MiB)", *names], *costs])


if __name__ == "__main__":
    main()
