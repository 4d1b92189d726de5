"""The two hash functions of the format. Both give 32 bytes."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from bundlefmt.core import backend
from bundlefmt.errors import UsageError

NAMES = ("sha256", "blake3")
SIZE = 32

Bytes = bytes | bytearray | memoryview


class Hasher(Protocol):
    def update(self, data: Bytes, /) -> object: ...
    def digest(self) -> bytes: ...


class Hash(NamedTuple):
    """A hash function. `new(data)` starts a hasher; `pure` says that it runs in Python.

    `wide`, where there is one, starts a hasher that spreads each update over all cores.
    """

    name: str
    new: Callable[[Bytes], Hasher]
    pure: bool = False
    wide: Callable[[Bytes], Hasher] | None = None

    def start(self, wide: bool = False) -> Hasher:
        return (self.wide if wide and self.wide else self.new)(b"")

    def digest(self, data: Bytes) -> bytes:
        return self.new(data).digest()


SHA256 = Hash("sha256", hashlib.sha256)


def named(name: str) -> Hash:
    """Return the hash function `name`, on the fastest backend at hand."""
    if name == "sha256":
        return SHA256
    if name != "blake3":
        raise UsageError(f"there is no hash {name!r}; use sha256 or blake3")
    if module := backend.native("blake3"):
        return Hash(
            name, module.blake3, wide=partial(module.blake3, max_threads=module.blake3.AUTO)
        )
    from bundlefmt.core.blake3 import Blake3

    return Hash(name, Blake3, pure=True)
