import os
import subprocess

import pytest

import needs

FOLDER = needs.ROOT / "vectors" / "js"
# Taken before each test gets a private home, so that npm finds its settings and its cache.
ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def node():
    """Return a call that runs Node in the verifier's folder, with its packages installed."""
    program, fcntl = needs.program("node"), needs.module("fcntl")
    stamp = FOLDER / "node_modules" / ".installed-lock"
    with open(FOLDER / "package-lock.json", "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = lock.read()
        if not stamp.exists() or stamp.read_bytes() != wanted:
            install = [needs.program("npm"), "ci", "--no-audit", "--no-fund"]
            subprocess.run(install, cwd=FOLDER, env=ENVIRONMENT, check=True, timeout=300)
            stamp.write_bytes(wanted)

    def run(*arguments, text=""):
        command = [program, *map(str, arguments)]
        return subprocess.run(
            command, cwd=FOLDER, input=text, capture_output=True, encoding="utf-8", timeout=300
        )

    return run
