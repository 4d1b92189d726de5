"""Strict deterministic CBOR (RFC 8949, section 4.2.1): each value has exactly one encoding.

The data model is what the formats need: integers of up to 64 bits, byte and text strings, arrays,
maps with integer or string keys, tags, booleans and null. Floats and the other simple values are
refused, as are indefinite lengths, over-long heads, unsorted or repeated keys and trailing bytes.
"""

from dataclasses import dataclass
from typing import Any

UNSIGNED, NEGATIVE, BYTES, TEXT, ARRAY, MAP, TAG, SIMPLE = range(8)
MAX_DEPTH = 32
MAX_HEAD = 9

_SIMPLE = {20: False, 21: True, 22: None}
_LEAST = {1: 24, 2: 1 << 8, 4: 1 << 16, 8: 1 << 32}  # The least argument that needs each width.


class CborError(ValueError):
    """The bytes are not strict deterministic CBOR, or the value has no such encoding."""


@dataclass(frozen=True, slots=True)
class Tag:
    number: int
    value: Any


def head(major: int, argument: int) -> bytes:
    """Return the shortest head of an item."""
    if argument < 24:
        return bytes([major << 5 | argument])
    for info, width in enumerate(_LEAST, start=24):
        if argument >> 8 * width == 0:
            return bytes([major << 5 | info]) + argument.to_bytes(width)
    raise CborError("an integer needs more than 64 bits")


def encode(value: object) -> bytes:
    """Return the one encoding of `value`. Raises `CborError` outside the data model."""
    return _encode(value, MAX_DEPTH)


def _encode(value: object, depth: int) -> bytes:
    if depth < 0:
        raise CborError(f"items are nested more than {MAX_DEPTH} deep")
    match value:
        case None:
            return b"\xf6"
        case bool():
            return b"\xf5" if value else b"\xf4"
        case int():
            return head(UNSIGNED, value) if value >= 0 else head(NEGATIVE, ~value)
        case bytes():
            return head(BYTES, len(value)) + value
        case str():
            try:
                text = value.encode()
            except UnicodeEncodeError:
                raise CborError("a text string is not valid Unicode") from None
            return head(TEXT, len(text)) + text
        case list() | tuple():
            return head(ARRAY, len(value)) + b"".join(_encode(item, depth - 1) for item in value)
        case dict():
            for key in value:
                _check_key(key)
            # No encoding begins with another, so sorting the pairs sorts the keys.
            pairs = sorted(_encode(k, depth - 1) + _encode(v, depth - 1) for k, v in value.items())
            return head(MAP, len(pairs)) + b"".join(pairs)
        case Tag():
            return head(TAG, value.number) + _encode(value.value, depth - 1)
    raise CborError(f"a {type(value).__name__} has no encoding")


def _check_key(key: object) -> None:
    if type(key) not in (int, str, bytes):
        raise CborError("a map key is not an integer or a string")


def read_head(data: bytes, at: int = 0) -> tuple[int, int, int]:
    """Return the major type and argument of the head at `at`, and where that head ends."""
    if at >= len(data):
        raise CborError("the data ends inside an item")
    major, info = data[at] >> 5, data[at] & 31
    if major == SIMPLE and info not in _SIMPLE:
        raise CborError("floats and simple values other than false, true and null are not allowed")
    if info < 24:
        return major, info, at + 1
    if info > 27:
        raise CborError("a length is indefinite or reserved")
    width = 1 << info - 24
    end = at + 1 + width
    if end > len(data):
        raise CborError("the data ends inside an item")
    argument = int.from_bytes(data[at + 1 : end])
    if argument < _LEAST[width]:
        raise CborError("a head is longer than it needs to be")
    return major, argument, end


def decode(data: bytes) -> Any:
    """Return the one item that `data` holds. Raises `CborError` for any other input."""
    value, end = _decode(data, 0, MAX_DEPTH)
    if end != len(data):
        raise CborError("bytes follow the item")
    return value


def _decode(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    if depth < 0:
        raise CborError(f"items are nested more than {MAX_DEPTH} deep")
    major, argument, at = read_head(data, at)
    if major == UNSIGNED:
        return argument, at
    if major == NEGATIVE:
        return ~argument, at
    if major == SIMPLE:
        return _SIMPLE[argument], at
    if major == TAG:
        value, at = _decode(data, at, depth - 1)
        return Tag(argument, value), at
    # Every byte or item takes at least one byte, so a false length is known before allocating.
    if argument > len(data) - at:
        raise CborError("the data ends inside an item")
    if major == BYTES:
        return data[at : at + argument], at + argument
    if major == TEXT:
        try:
            return data[at : at + argument].decode(), at + argument
        except UnicodeDecodeError:
            raise CborError("a text string is not UTF-8") from None
    if major == ARRAY:
        items = []
        for _ in range(argument):
            value, at = _decode(data, at, depth - 1)
            items.append(value)
        return items, at
    pairs = {}
    previous = b""
    for _ in range(argument):
        key, end = _decode(data, at, depth - 1)
        _check_key(key)
        if data[at:end] <= previous:
            raise CborError("map keys are out of order or repeated")
        previous = data[at:end]
        pairs[key], at = _decode(data, end, depth - 1)
    return pairs, at
