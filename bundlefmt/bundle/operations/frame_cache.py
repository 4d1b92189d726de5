"""Taking the frames of unchanged large files from the bundle that was last made of their folder.

The cache holds each file's digest, and where its frames lie. It is they that are trusted, never
the old bundle: a compressed frame is copied only if it still has its checksum, and a raw frame,
which has none, is read from the file itself.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any
from zlib import crc32

from bundlefmt.bundle.container.frames import Frame
from bundlefmt.bundle.container.reader import Bundle
from bundlefmt.bundle.container.sources import FileSource
from bundlefmt.bundle.container.writer import Reused
from bundlefmt.bundle.filesystem.file_cache import FileCache
from bundlefmt.bundle.filesystem.folder import changed_error
from bundlefmt.bundle.limits import Limits
from bundlefmt.errors import CheckError


class FrameCache:
    """`purpose` names the settings that frames and the credential scan depend on."""

    def __init__(self, folder: str, purpose: str) -> None:
        self._files = FileCache(folder, f"frames {purpose}")
        self._large: dict[str, str] = {}

    def find(self, path: str, location: str, size: int) -> Reused | None:
        """Return a large file's content if it is known. Call this before the file is read."""
        self._large[path] = location
        known = self._files.get(location)
        # Whether a file is scanned, and how, goes by its path in the bundle.
        if not known or (known["path"], known["size"]) != (path, size):
            return None
        return Reused(size, bytes.fromhex(known["digest"]), self._frames(path, location, known))

    def save(self, output: str, id: str, limits: Limits, left_out: Collection[str]) -> None:
        """Remember where the new bundle, which has the ID `id`, holds each large file."""
        with suppress(OSError, CheckError), Bundle(output, limits) as bundle:
            is_ours = bundle.id == id  # Someone may have replaced it already.
            for path in self._large.keys() - left_out if is_ours else ():
                entry, layout = bundle.entry(path), bundle.layout
                numbers = layout.group_of(bundle._index(path))[0].frames
                known = {
                    "path": path,
                    "size": entry.size,
                    "digest": entry.digest.hex(),
                    "bundle": os.path.abspath(output),
                    "offset": layout.offsets[numbers.start],
                    "frames": [list(layout.frames[number]) for number in numbers],
                }
                self._files.put(self._large[path], known)
        self._files.save()

    def _frames(
        self, path: str, location: str, known: dict[str, Any]
    ) -> Iterator[tuple[Frame, bytes] | bytes]:
        old = None
        with suppress(OSError):
            old = FileSource(known["bundle"])
        try:
            with open(location, "rb") as file:
                offset, end = known["offset"], 0
                for frame in (Frame(*each) for each in known["frames"]):
                    is_raw = frame.stored == frame.content
                    stored = b"" if is_raw else _read(old, offset, frame.stored)
                    offset, end = offset + frame.stored, end + frame.content
                    if stored and crc32(stored) == frame.checksum:
                        yield frame, stored
                        continue
                    file.seek(end - frame.content)
                    content = file.read(frame.content)
                    yield (frame, content) if is_raw else content
        finally:
            if old:
                old.close()
        if not self._files.is_unchanged(location):
            raise changed_error(path)


def _read(old: FileSource | None, offset: int, length: int) -> bytes:
    with suppress(OSError):
        return old.read(offset, length) if old else b""
    return b""
