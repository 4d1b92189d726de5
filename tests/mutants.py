"""Take each check out of the code in turn, and see that some test then fails.

A check is a condition that leads to a refusal, one operand of such a condition, or a call to a
function that checks. General mutation tools change every line, which takes many hours here.
It works on a copy of the checkout, and prints the survivors.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple
from xml.etree import ElementTree

import coverage

import needs

PACKAGES = ["core", "bundle", "signing", "registry"]
TESTS = [f"tests/{name}" for name in (*PACKAGES, "scale/test_remote.py", "test_mistakes.py")]
TESTS += ["tests/test_cli.py"]
REFUSES = re.compile(r"\braise\b|\b(?:failed|not_checked|_?fault|conflict|wrong_digest)\(|_faults")
CHECKS = re.compile(r"(?:^|\.)_?(?:check\w*|verify|demand|usable)$")
SLOW = 20  # Seconds of tests for one mutant, the quickest first.


class Mutant(NamedTuple):
    file: str
    node: ast.AST
    text: str
    witness: int
    """The line that a test must reach in order to notice."""

    def __str__(self):
        return f"{self.file}:{self.node.lineno}: {ast.unparse(self.node)[:110]}"

    def applied(self, source):
        lines, node = source.splitlines(keepends=True), self.node
        head = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        tail = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(
            lines[node.end_lineno :]
        )
        return head + self.text.encode() + tail


def operands(node, wanted=False):
    """Yield each operand whose loss makes `node` refuse less, with what stands in for it."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from operands(node.operand, not wanted)
    elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And if wanted else ast.Or):
        for value in node.values:
            yield from operands(value, wanted)
    else:  # The operand still runs, since it may bind a name.
        yield node, f"(({ast.unparse(node)}) {'or True' if wanted else 'and False'})"


def mutants(file):
    for node in ast.walk(ast.parse((needs.ROOT / file).read_bytes())):
        if isinstance(node, ast.If):
            own = [each for each in node.body if not hasattr(each, "body")]
            if any(REFUSES.search(ast.unparse(each)) for each in own):
                yield from (Mutant(file, *one, node.body[0].lineno) for one in operands(node.test))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if CHECKS.search(ast.unparse(node.value.func)):
                yield Mutant(file, node, "pass", node.lineno)
        elif isinstance(node, ast.Return | ast.Lambda):  # A predicate: all of these must hold.
            value = node.value if isinstance(node, ast.Return) else node.body
            if isinstance(value, ast.BoolOp) and isinstance(value.op, ast.And):
                yield from (Mutant(file, *one, one[0].lineno) for one in operands(value, True))


def pytest(copy, *arguments, timeout=None):
    paths = os.pathsep.join([str(copy), str(copy / "cli")])
    settings = {"PYTHONPATH": paths, "BUNDLEFMT_TEST_DATA": str(needs.DATA)}
    settings["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [sys.executable, "-m", "pytest", "-qx", f"--basetemp={copy}-tmp", *arguments]
    options = {"cwd": copy, "env": os.environ | settings, "capture_output": True}
    return subprocess.run(command, timeout=timeout, text=True, **options)


def survey(copy):
    """Return which tests reach which lines, and how long each takes."""
    covering = ["-p", "pytest_cov", "--cov=bundlefmt", "--cov-context=test", "--cov-report="]
    done = pytest(copy, *TESTS, *covering, "--junitxml=times.xml", "-o", "junit_family=xunit1")
    assert done.returncode == 0, done.stdout
    data = coverage.CoverageData(copy / ".coverage")
    data.read()
    cases = ElementTree.parse(copy / "times.xml").iter("testcase")
    return data, {f"{c.get('file')}::{c.get('name')}": float(c.get("time")) for c in cases}


def survives(mutant, tests, copies):
    copy = copies.get()
    path = copy / mutant.file
    source = path.read_bytes()
    try:
        path.write_bytes(mutant.applied(source))
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        done = pytest(copy, *tests, timeout=5 * SLOW)
        assert done.returncode in (0, 1, 2) or done.returncode < 0, done.stdout + done.stderr
        return done.returncode == 0
    except subprocess.TimeoutExpired:
        return False
    finally:
        path.write_bytes(source)
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        copies.put(copy)


def main(files):
    every = (path for name in PACKAGES for path in (needs.ROOT / "bundlefmt" / name).glob("*.py"))
    files = files or sorted(path.relative_to(needs.ROOT).as_posix() for path in every)
    found = [mutant for file in files for mutant in mutants(file)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        copies, left_out = SimpleQueue(), shutil.ignore_patterns(".*", "node_modules")
        for number in range(os.cpu_count()):
            copies.put(
                copy := shutil.copytree(needs.ROOT, Path(scratch, str(number)), ignore=left_out)
            )
        data, times = survey(copy)
        reached = {file: data.contexts_by_lineno(str(copy / file)) for file in files}

        def judge(mutant):
            names = {
                each.rpartition("|")[0] for each in reached[mutant.file].get(mutant.witness, ())
            }
            tests, spent = [], 0
            for name in sorted(names & times.keys(), key=times.get):
                if spent < SLOW:
                    tests.append(name)
                    spent += times[name]
            return not tests or survives(mutant, tests, copies)

        survivors = 0
        for mutant, alive in zip(found, pool.map(judge, found), strict=True):
            if alive:
                survivors += 1
                print(mutant, flush=True)
    print(f"{survivors} of {len(found)} mutants survive")


if __name__ == "__main__":
    main(sys.argv[1:])
