"""Writing a container from entries in path order (spec/bundle.md, sections 5 and 5.7)."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple
from zlib import crc32

from bundlefmt.bundle import limits as limit
from bundlefmt.bundle import paths
from bundlefmt.bundle.container import envelope, manifest
from bundlefmt.bundle.container.frames import FRAME, Encoder, Frame
from bundlefmt.bundle.filesystem.folder import LargeContent
from bundlefmt.bundle.limits import Limits
from bundlefmt.bundle.tree import Listing
from bundlefmt.bundle.workers import WorkerPool
from bundlefmt.core.hashes import Hash

_WRITE_BACK = 16 << 20


class Withheld(NamedTuple):
    """Content that is named and not stored."""

    size: int
    digest: bytes


class SmallFiles(NamedTuple):
    """Files that follow one another, which another process has read, hashed and scanned."""

    paths: list[str]
    sizes: list[int]
    digests: list[bytes]
    data: bytes
    """Their contents, end to end."""

    @property
    def size(self) -> int:
        return len(self.data)


class Reused(NamedTuple):
    """Large content that an earlier `pack` has hashed and scanned."""

    size: int
    digest: bytes
    frames: Iterator[tuple[Frame, bytes] | bytes]
    """Each frame as it is to be stored, or else its content."""


Item = tuple[str, bytes | LargeContent | Reused | SmallFiles]
"""A path and its content, which is `bytes` if it fits in one frame, or the files from there on."""


def write(
    file: BinaryIO,
    name: str,
    items: Iterable[Item | tuple[str, Withheld]],
    *,
    hash: Hash,
    level: int,
    limits: Limits,
    workers: WorkerPool,
) -> Listing:
    """Write a whole container to a new, seekable file. The paths must each be valid."""
    file.write(envelope.header())
    payload = _Payload(file, hash, Encoder(level), workers)
    names: list[str] = []
    sizes: list[int] = []
    digests = bytearray()
    withheld = set()
    total = 0
    for path, content in items:
        size = len(content) if isinstance(content, bytes) else content.size
        total += size
        if total > limits.size:
            limit.check_size(total, limits, name)
        if isinstance(content, SmallFiles):
            payload.add_small(content.data, content.sizes, content.digests)
            names += content.paths
            sizes += content.sizes
            digests += b"".join(content.digests)
            continue
        if isinstance(content, bytes):
            digests += (digest := hash.new(content).digest())
            payload.add_small(content, [size], [digest])
        elif isinstance(content, Reused):
            digests += payload.add_reused(content)
        elif isinstance(content, LargeContent):
            digests += payload.add_large(content)
        else:
            digests += content.digest
            withheld.add(content.digest)
        names.append(path)
        sizes.append(size)
    frames = payload.finish()
    limit.check_entries(len(names), limits, name)
    paths.check_set(names)
    listing = Listing(hash, names, sizes, bytes(digests), frozenset(withheld))
    encoded = manifest.encode(listing, frames)
    limit.check_manifest_size(len(encoded), limits, name)
    where = envelope.Footer(file.tell(), len(encoded), crc32(encoded))
    file.write(encoded)
    file.write(envelope.footer(where))
    return listing


class _Payload:
    """Stores each distinct content once. Threads compress frames at once and write them in turn."""

    def __init__(self, file: BinaryIO, hash: Hash, encoder: Encoder, workers: WorkerPool) -> None:
        self._file = file
        self._new = hash.new
        self._encoder = encoder
        self._workers = workers
        self._seen = {hash.digest(b"")}
        self._filling: list[bytes] = []  # The small contents of the frame being filled.
        self._filling_size = 0
        self._frames: list[Frame] = []
        self._pending: deque[Callable[[], Frame]] = deque()
        self._flushed = 0

    def add_small(self, data: bytes, sizes: list[int], digests: list[bytes]) -> None:
        """Add contents that lie end to end in `data`."""
        seen, at = self._seen, 0
        for size, digest in zip(sizes, digests, strict=True):
            if digest in seen:
                self._workers.advance(size)
            else:
                seen.add(digest)
                if self._filling_size + size > FRAME:
                    self._close_frame()
                self._filling.append(data[at : at + size])
                self._filling_size += size
            at += size

    def add_large(self, content: LargeContent) -> bytes:
        before = len(self._frames) + len(self._pending), self._filling, self._filling_size
        self._close_frame()
        hasher = self._new(b"")
        for piece in content.pieces:
            self._start(piece)
            hasher.update(piece)
        digest = hasher.digest()
        if digest in self._seen:  # It turns out to be a duplicate, so undo what was written.
            self._wait_for_frames(0)
            count, self._filling, self._filling_size = before
            self._file.seek(-sum(frame.stored for frame in self._frames[count:]), os.SEEK_CUR)
            self._file.truncate()
            del self._frames[count:]
            self._workers.advance(-self._filling_size)
        self._seen.add(digest)
        return digest

    def add_reused(self, content: Reused) -> bytes:
        if content.digest in self._seen:
            self._workers.advance(content.size)
        else:
            self._seen.add(content.digest)
            self._close_frame()
            for frame in content.frames:
                self._start(frame)
        return content.digest

    def finish(self) -> list[Frame]:
        self._close_frame()
        self._wait_for_frames(0)
        return self._frames

    def _close_frame(self) -> None:
        if self._filling:
            self._start(b"".join(self._filling))
            self._filling, self._filling_size = [], 0

    def _start(self, content: bytes | tuple[Frame, bytes]) -> None:
        previous = self._pending[-1] if self._pending else None
        self._pending.append(self._workers.start(partial(self._store, content, previous)))
        self._workers.advance(len(content) if isinstance(content, bytes) else content[0].content)
        self._wait_for_frames(2 * self._workers.threads)

    def _wait_for_frames(self, max_pending: int) -> None:
        while len(self._pending) > max_pending:
            self._frames.append(self._pending.popleft()())

    def _store(
        self, content: bytes | tuple[Frame, bytes], previous: Callable[[], Frame] | None
    ) -> Frame:
        frame, stored = self._encoder.encode(content) if isinstance(content, bytes) else content
        if previous:
            previous()
        self._file.write(stored)
        self._write_back()
        return frame

    def _write_back(self) -> None:
        """Have the disk start on what is written, so that the final flush has little left."""
        at = self._file.tell()
        if at - self._flushed >= _WRITE_BACK and hasattr(os, "posix_fadvise"):
            length = at - self._flushed
            os.posix_fadvise(self._file.fileno(), self._flushed, length, os.POSIX_FADV_DONTNEED)
            self._flushed = at
