"""The documented study: the kept run, and the documented steps with a script for the model."""

import hashlib
import re
import shlex
import shutil

import bundlefmt
import needs
from bundlefmt import registry, signing
from support import cli

EXAMPLE = needs.ROOT / "docs" / "examples" / "study"
PAGE = (needs.ROOT / "docs" / "studies.md").read_text("utf-8")


def test_the_kept_run_gives_the_documented_figures():
    result = cli("study", "verify", EXAMPLE / "study.bundle")
    shown = re.search(r"```console\n.*?\n(.*?)```", PAGE, re.DOTALL)[1]
    assert result.exit == 0 and shown in result.out
    with bundlefmt.open(EXAMPLE / "study.bundle") as bundle:
        adapter = hashlib.sha256((EXAMPLE / "run.py").read_bytes()).hexdigest()
        assert adapter.encode() in bundle.read("predeclaration.json")
        assert b"| indeterminate |" in bundle.read("cards/benchmark.md")


def test_the_documented_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "copy"))
    for name in ("operator.key", "team.key"):
        signing.keygen(name)
    registry.init("reg", origin="example.org/log", key="operator.key")
    harness = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace(" && ", "\n")
    for program, *words in map(shlex.split, script.splitlines()):
        if program == "cp":
            shutil.copy(*words)
        elif program == "python":
            exec(harness.replace("matrix", words[1]), {"call_model": lambda *_: "Paris"})
        else:
            result = cli(*words)
            assert result.exit == 0, (words, result)
    assert result.out.count("12.50%") == 2
