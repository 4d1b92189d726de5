"""Leaves, the root and the ID (spec/bundle.md, sections 3 and 4)."""

import re
from collections.abc import Iterable, Mapping

from bundlefmt.core import hashes, merkle
from bundlefmt.core.hashes import Hash
from bundlefmt.errors import CheckError, UsageError
from bundlefmt.findings import Finding, failed, not_checked, passed

VERSION = 1
UPGRADE = "upgrade bundlefmt"

_DOMAIN = b"bundlefmt id\x00"
_TEXT = re.compile(r"bf([1-9][0-9]{0,8})-([a-z0-9]+)-([0-9a-f]+)")


def leaf_hashes(entries: Iterable[tuple[str, int, bytes]], hash: Hash) -> list[bytes]:
    """Return the leaf hash of each path, size and digest."""
    new = hash.new
    # A size in nine bytes begins with the zero byte that marks a leaf.
    return [
        new(size.to_bytes(9) + digest + path.encode()).digest() for path, size, digest in entries
    ]


def from_root(root: bytes, count: int, hash: Hash) -> str:
    """Return the ID of the tree that has `count` entries and this root."""
    bound = _DOMAIN + VERSION.to_bytes(4) + hash.name.encode() + b"\x00" + count.to_bytes(8) + root
    return f"bf{VERSION}-{hash.name}-{hash.digest(bound).hex()}"


def of_files(files: Mapping[str, bytes], hash: Hash = hashes.SHA256) -> str:
    """Return the ID of files that are in memory. Their paths must be valid."""
    entries = ((path, len(files[path]), hash.digest(files[path])) for path in sorted(files))
    return from_root(merkle.root(leaf_hashes(entries, hash), hash), len(files), hash)


def parse(text: str) -> str:
    """Return an ID as a person typed or pasted it, in its one spelling. Raises `UsageError`."""
    id = text.strip().strip("\ufeff").lower()
    match = _TEXT.fullmatch(id)
    if match and int(match[1]) > VERSION:
        message = f"is an ID of format version {match[1]}; this release reads version {VERSION}"
        raise CheckError(not_checked("header.version", id, message, UPGRADE))
    if not match or match[2] not in hashes.NAMES or len(match[3]) != 2 * hashes.SIZE:
        raise UsageError(
            f"{text!r} is not a bundle ID",
            "an ID is bf1-sha256- or bf1-blake3- and then 64 hex digits, as `bundlefmt id` prints",
        )
    return id


def compare(actual: str, expected: str, subject: str) -> Finding:
    if actual == expected:
        return passed("id.match", subject, "has the expected ID")
    return failed("id.mismatch", subject, f"has the ID {actual}, not {expected}")


def hash_name(id: str) -> str:
    """Return the name of the hash that a parsed ID uses."""
    return id.split("-")[1]
