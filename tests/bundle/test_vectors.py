import hashlib
import json
import re
import runpy

import pytest

import bundlefmt
import needs
from bundlefmt import Status

VECTORS = needs.ROOT / "vectors" / "bundle"
BUNDLES = json.loads((VECTORS / "bundles.json").read_text())
TREES = json.loads((VECTORS / "trees.json").read_text())


@pytest.mark.parametrize("vector", BUNDLES, ids=lambda vector: vector["bundle"])
def test_readers(vector, tmp_path):
    limits = bundlefmt.Limits(entries=vector.get("max_entries", 2_000_000))
    given = {"id": vector.get("expect_id"), "limits": limits}
    report = bundlefmt.verify(VECTORS / vector["bundle"], **given)
    assert report.status == vector["status"]
    faults = [f for f in report.findings if f.required and f.status is not Status.PASSED]
    assert {f.code for f in faults} == ({vector["code"]} if "code" in vector else set())
    if "subjects" in vector:
        assert [f.subject for f in faults] == vector["subjects"]
    if "id" in vector:
        assert report.id == vector["id"]
    if not report:
        with pytest.raises(bundlefmt.CheckError) as refusal:
            bundlefmt.extract(VECTORS / vector["bundle"], tmp_path / "out", **given)
        assert refusal.value.status == vector["status"]
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("hash", ["sha256", "blake3"])
@pytest.mark.parametrize("tree", TREES, ids=lambda tree: tree["name"])
def test_writers(tree, hash, backend, tmp_path):
    contents = {
        file["path"]: b"".join(bytes.fromhex(run["hex"]) * run["times"] for run in file["runs"])
        for file in tree["files"]
    }
    with bundlefmt.Writer(tmp_path / "b", hash=hash, compress="none") as writer:
        for path in reversed(contents):
            writer.add_bytes(path, contents[path])
    assert writer.id == tree[hash]["id"]
    assert hashlib.sha256((tmp_path / "b").read_bytes()).hexdigest() == tree[hash]["plain_sha256"]
    with bundlefmt.open(tmp_path / "b") as bundle:
        assert {path: bundle.read(path) for path in bundle.paths} == contents


def test_the_vectors_are_what_their_program_makes():
    needs.module("cbor2")
    needs.module("blake3")
    made = runpy.run_path(str(VECTORS / "make.py"))["vectors"]()
    files = [*VECTORS.glob("*.json"), *VECTORS.glob("*valid/*")]
    assert made == {file.relative_to(VECTORS).as_posix(): file.read_bytes() for file in files}


def test_the_example_in_the_spec():
    spec = (needs.ROOT / "spec" / "bundle.md").read_text("utf-8")
    listing = re.search(r"```hex\n(.*?)```", spec, re.DOTALL)[1]
    example = VECTORS / "valid" / "example.sha256.bundle"
    assert bytes.fromhex(re.sub("#.*", "", listing)) == example.read_bytes()
    assert bundlefmt.identify(example) in spec


def test_every_step_of_the_spec_has_a_vector():
    spec = (needs.ROOT / "spec" / "bundle.md").read_text("utf-8")
    rules = spec[spec.index("## 2. Paths") : spec.index("### 5.7")]
    stated = set(re.findall(r"`([a-z]+\.[a-z-]+)`", rules)) - {"a.txt"}
    covered = {vector.get("code") for vector in BUNDLES}
    assert stated - covered == {"path.unassigned", "limit.manifest"}  # Both have tests.
