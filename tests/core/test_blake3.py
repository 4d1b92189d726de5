import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import needs
from bundlefmt import UsageError
from bundlefmt.core import hashes
from bundlefmt.core.blake3 import Blake3

MIB = 1 << 20


def test_the_official_vectors(backend):
    cases = json.loads(needs.data("standards/blake3/test_vectors.json").read_text())["cases"]
    hash = hashes.named("blake3")
    assert hash.pure == (backend == "pure")
    assert len(cases) == 35
    for case in cases:
        data = bytes(i % 251 for i in range(case["input_len"]))
        assert hash.digest(data).hex() == case["hash"][:64]


@settings(max_examples=60)
@given(st.lists(st.integers(0, 9000), max_size=5), st.integers())
def test_any_split_agrees_with_the_native_package(sizes, seed):
    ours, theirs = Blake3(), needs.module("blake3").blake3()
    for size in sizes:
        piece = random.Random(seed).randbytes(size)
        ours.update(memoryview(piece))
        theirs.update(piece)
        assert ours.digest() == theirs.digest()


@pytest.mark.parametrize("size", [MIB - 1, MIB, MIB + 1, 2 * MIB, 3 * MIB + 1025, 4 * MIB + 1])
def test_across_batches(size):
    data = random.Random(size).randbytes(size)
    assert Blake3(data).digest() == needs.module("blake3").blake3(data).digest()


def test_an_unknown_backend_is_refused(monkeypatch):
    monkeypatch.setenv("BUNDLEFMT_BACKEND", "rust")
    with pytest.raises(UsageError, match="BUNDLEFMT_BACKEND"):
        hashes.named("blake3")
