import json
import runpy
import sys

import pytest

import bundlefmt
import needs
from bundlefmt import lanes
from support import write_tree

EXAMPLES = needs.ROOT / "docs" / "examples" / "lanes"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """Work in an empty folder, and forget the modules that a run imports from it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("agent", "reference", "live"):
        sys.modules.pop(name, None)


@pytest.fixture(scope="session")
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def systems():
    return runpy.run_path(str(EXAMPLES / "reference.py"))


@pytest.fixture
def jsonl(tmp_path):
    def write(rows, name="cases.jsonl"):
        write_tree(tmp_path, {name: "".join(json.dumps(row) + "\n" for row in rows)})
        return name

    return write


@pytest.fixture
def scored(jsonl):
    """Score a system that replies `reply(prompt)`; give each sub-metric's (state, value)."""

    def score(lane, reply, cases=None, **methods):
        methods = {name: staticmethod(one) for name, one in {"respond": reply, **methods}.items()}
        report = lanes.run(lane, type("Scripted", (), methods), cases=cases and jsonl(cases))
        return {each.metric: (each.state, each.value) for each in report.scores}

    return score


@pytest.fixture
def sealed(tmp_path, systems):
    """Run a reference system, and return the folder that its bundle extracts to."""

    def seal(lane, system="Reference"):
        lanes.run(lane, systems[system], output="run.bundle", force=True)
        bundlefmt.extract("run.bundle", tmp_path / system)
        return tmp_path / system

    return seal
