import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import needs
from bundlefmt.core import cbor

integers = st.integers(-(2**64), 2**64 - 1)
keys = integers | st.text(max_size=30) | st.binary(max_size=30)
values = st.recursive(
    keys | st.none() | st.booleans(),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner, max_size=5),
    max_leaves=15,
)


def test_the_examples_of_the_rfc():
    examples = json.loads(needs.data("standards/cbor/appendix_a.json").read_text("utf-8"))
    accepted = 0
    for example in examples:
        data = bytes.fromhex(example["hex"])
        other_simple = data[0] >> 5 == 7 and data not in (b"\xf4", b"\xf5", b"\xf6")
        tagged_float = data.startswith(b"\xc1\xfb")
        if not example["roundtrip"] or other_simple or tagged_float:
            with pytest.raises(cbor.CborError):
                cbor.decode(data)
            continue
        value = cbor.decode(data)
        assert cbor.encode(value) == data
        if "decoded" in example and not isinstance(value, cbor.Tag):
            assert value == example["decoded"]
        accepted += 1
    assert accepted > 40


def bytewise(value, cbor2):
    """Order maps as RFC 8949 does; cbor2's canonical mode follows the older, length-first rule."""
    if isinstance(value, dict):
        return {key: bytewise(value[key], cbor2) for key in sorted(value, key=cbor2.dumps)}
    return [bytewise(item, cbor2) for item in value] if isinstance(value, list) else value


@given(values)
def test_agrees_with_cbor2(value):
    cbor2 = needs.module("cbor2")
    data = cbor2.dumps(bytewise(value, cbor2))
    assert cbor.encode(value) == data
    assert cbor.decode(data) == value


@given(values)
def test_cut_and_padded_input_is_refused(value):
    data = cbor.encode(value)
    for wrong in [data + b"\0", *(data[:end] for end in range(len(data)))]:
        with pytest.raises(cbor.CborError):
            cbor.decode(wrong)


@given(values, st.integers(0), st.integers(0, 255))
def test_whatever_is_accepted_is_the_one_encoding(value, place, byte):
    data = bytearray(cbor.encode(value))
    data[place % len(data)] = byte
    try:
        decoded = cbor.decode(bytes(data))
    except cbor.CborError:
        return
    assert cbor.encode(decoded) == data


@pytest.mark.parametrize(
    ("hex", "reason"),
    [
        ("1817", "longer"),
        ("1900ff", "longer"),
        ("1a0000ffff", "longer"),
        ("1b00000000ffffffff", "longer"),
        ("1c", "reserved"),
        ("5f40ff", "indefinite"),
        ("61ff", "UTF-8"),
        ("63eda080", "UTF-8"),
        ("a202000100", "order"),
        ("a201000100", "repeated"),
        ("a22000181800", "order"),  # -1 before 24: sorted by length, not by bytes.
        ("a1f500", "key"),
        ("a18000", "key"),
        ("f7", "simple"),
        ("f90000", "floats"),
        ("9bffffffffffffffff", "ends"),
        ("81" * 33 + "00", "nested"),
    ],
)
def test_refused(hex, reason):
    with pytest.raises(cbor.CborError, match=reason):
        cbor.decode(bytes.fromhex(hex))


@pytest.mark.parametrize("value", [1.5, 2**64, -(2**64) - 1, "\ud800", {True: 1}, {1, 2}])
def test_values_outside_the_model(value):
    with pytest.raises(cbor.CborError):
        cbor.encode(value)


def test_nesting_is_limited_alike_both_ways():
    deepest = cbor.decode(bytes.fromhex("81" * 32 + "00"))
    assert len(cbor.encode(deepest)) == 33
    with pytest.raises(cbor.CborError, match="nested"):
        cbor.encode([deepest])


@pytest.mark.parametrize("data", [b"\x19\xff", b"\x45abc"])
def test_a_cut_item_is_named_so(data):
    with pytest.raises(cbor.CborError, match="ends inside an item"):
        cbor.decode(data)
