"""The JavaScript verifier alone: its vectors, and its command line."""

import json
import re
import shutil

import pytest

import bundlefmt
import needs
from bundlefmt import registry, signing

VALID = needs.ROOT / "vectors/bundle/valid"


def test_every_vector_passes_under_node(node):
    lists = [
        path
        for folder in ("bundle", "ed25519", "signatures", "registry")
        for path in (needs.ROOT / "vectors" / folder).glob("*.json")
    ]
    loaded = [json.loads(path.read_bytes()) for path in lists]
    count = sum(len(each) if isinstance(each, list) else 1 for each in loaded)
    done = node("--test", "--test-reporter=tap", "test/vectors.test.js")
    assert done.returncode == 0, re.findall("not ok.*", done.stdout)
    assert f"# pass {count}\n" in done.stdout


def test_the_lock_file_names_no_registry():
    lock = json.loads((needs.ROOT / "vectors/js/package-lock.json").read_bytes())
    for name, package in lock["packages"].items():
        assert "resolved" not in package
        assert not name or "integrity" in package


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([VALID / "compressed.bundle"], 0, "Intact, but of unknown origin."),
        ([VALID / "../invalid/content-raw.bundle"], 1, "Failed."),
        ([VALID / "withheld-some.bundle"], 3, "Not fully checked."),
        ([VALID / "withheld-some.bundle", "--allow-withheld"], 0, "2 withheld files"),
        ([VALID / "compressed.bundle", "--max-size", "499"], 3, "[limit.size]"),
        (["--help"], 0, "usage:"),
        ([VALID / "absent.bundle"], 2, "no such file"),
        ([VALID], 2, "not a regular file"),
        ([VALID / "compressed.bundle", "--trsut", "key"], 2, "--trsut"),
        ([VALID / "compressed.bundle", "--id", ""], 2, "no bundle ID"),
        ([VALID / "compressed.bundle", "--name", "a@1"], 2, "names a log"),
    ],
)
def test_exit_status_and_streams(node, arguments, status, said):
    done = node("cli.js", *arguments)
    told, silent = (done.stderr, done.stdout) if status == 2 else (done.stdout, done.stderr)
    assert (done.returncode, silent) == (status, "")
    assert said in told


def test_a_manifest_over_the_limit_is_not_checked(node, tmp_path):
    long = "/".join(["x" * 250] * 16)
    with bundlefmt.Writer(tmp_path / "b") as writer:
        for n in range(4600):
            writer.add_bytes(f"{long}/{n}", b"")
    result = json.loads(node("cli.js", tmp_path / "b", "--max-entries", 4600, "--json").stdout)
    assert result["ok"] is False
    assert [finding["code"] for finding in result["findings"]] == ["limit.manifest"]


def test_a_remembered_checkpoint_shows_a_rollback(node, tmp_path):
    key, log, old = tmp_path / "key", tmp_path / "log", tmp_path / "old"
    bundle = shutil.copy(VALID / "compressed.bundle", tmp_path)
    signing.keygen(key)
    registry.init(log, origin="example.org/log", key=key)
    bundlefmt.publish(log, bundle, name="a", version="1", key=key)
    shutil.copytree(log, old)
    registry.deprecate(log, "a@1", key=key, reason="wrong \x1b[2J\u202e\n split")
    arguments = ["cli.js", bundle, "--trust", log / "trust.toml", "--registry"]
    assert node(*arguments, old).returncode == 0
    assert "[log.rollback]" in node(*arguments, old, "--remembered", log / "checkpoint").stdout
    current = node(*arguments, log, "--remembered", old / "checkpoint")
    assert r"wrong \u001b[2J\u202e\u000a split [release.deprecated]" in current.stdout


def test_hostile_names_stay_text_in_the_terminal(node, tmp_path):
    bundle = tmp_path / "\x1b]0;title\x07\x9b2J\u202e.bundle"
    shutil.copy(VALID / "compressed.bundle", bundle)
    for arguments in ([bundle], [bundle, "--json"], [f"{bundle}.absent"]):
        done = node("cli.js", *arguments)
        assert re.fullmatch(r"[ -~\n]*\\u009b2J\\u202e[ -~\n]*", done.stdout + done.stderr)
