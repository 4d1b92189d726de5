import dataclasses
import json
import runpy
from decimal import ROUND_HALF_EVEN, Decimal
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

import needs
from bundlefmt import UsageError
from bundlefmt.lanes import trace_hash

FOLDER = needs.ROOT / "vectors" / "lanes"
VECTORS = json.loads((FOLDER / "trace_hash.json").read_bytes())


def test_the_vectors_are_what_their_script_makes():
    assert runpy.run_path(str(FOLDER / "make.py"))["vectors"]() == VECTORS


@pytest.mark.parametrize("vector", VECTORS["valid"], ids=lambda vector: vector["name"])
def test_valid(vector):
    assert trace_hash(json.loads(vector["turn"])) == vector["trace_hash"]


@pytest.mark.parametrize("vector", VECTORS["invalid"], ids=lambda vector: vector["name"])
def test_invalid(vector):
    with pytest.raises(UsageError):
        trace_hash(json.loads(vector["turn"]))


@pytest.mark.parametrize("value", [float("nan"), object(), 10**400])
def test_what_json_cannot_hold(value):
    with pytest.raises(UsageError):
        trace_hash({"x": value})


@given(st.floats(-1e15, 1e15))
def test_rounding_agrees_with_decimal(number):
    rounded = Decimal(number).quantize(Decimal("1e-9"), ROUND_HALF_EVEN).normalize() + 0
    assert trace_hash({"x": number}) == sha256(f'{{"x":{rounded:f}}}'.encode()).hexdigest()


def test_python_values_hash_as_their_json():
    source = dataclasses.make_dataclass("Source", ["kind", "ref"])("pack", "ice")
    plain = {"sources": [{"kind": "pack", "ref": "ice"}], "seen": ["a", "b", "c"]}
    assert trace_hash({"sources": (source,), "seen": {"c", "a", "b"}}) == trace_hash(plain)
