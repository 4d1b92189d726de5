"""Writing a bundle's files into a new folder: all of them, verified, or none."""

import errno
import os
import shutil
import sys
from collections.abc import Iterable
from functools import partial

from bundlefmt.bundle import paths, portability
from bundlefmt.bundle.frames import FRAME
from bundlefmt.bundle.reader import Bundle
from bundlefmt.bundle.tree import listing_of
from bundlefmt.bundle.verify import check_contents
from bundlefmt.errors import CheckError
from bundlefmt.files import BINARY, StrPath, new_folder, os_error
from bundlefmt.findings import Finding, Progress, Status, failed

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY | getattr(os, "O_NOFOLLOW", 0)
# In a folder that only we write to, these mean that the file system cannot hold the name.
_NAME_ERRORS = (errno.EEXIST, errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG)
_CANNOT_HOLD = "this file system cannot hold the name, or takes it for another in the bundle"
_ELSEWHERE = "extract it on another file system, or read the file with `bundlefmt cat`"


def extract(
    bundle: Bundle, target: StrPath, threads: int | None, progress: Progress | None
) -> list[Finding]:
    """Write every file that is not withheld. Raises `CheckError`, and then leaves nothing."""
    listing = listing_of(bundle)
    names, sizes = listing.paths, listing.sizes
    if listing.withheld:
        held = [entry for entry in bundle if not entry.withheld]
        names, sizes = [entry.path for entry in held], [entry.size for entry in held]
    # Windows would write "a:b" as a hidden stream of "a", and "nul" to a device.
    if sys.platform == "win32" and (refused := portability.refused_by_windows(names)):
        raise CheckError(*map(_cannot_hold, refused))
    with new_folder(target) as root:
        free = shutil.disk_usage(root).free
        if sum(sizes) > free:
            message = f"Needs {sum(sizes):,} bytes, and {free:,} are free"
            raise os_error(errno.ENOSPC, target, message)
        with _Target(root) as folder:
            for name in paths.folders(names):
                folder.make(name)
            for name, size in zip(names, sizes, strict=True):
                if size == 0:
                    folder.write(name, ())
            findings = check_contents(bundle, threads, progress, partial(_store, bundle, folder))
        if findings[0].status is not Status.PASSED:
            raise CheckError(*findings)
    return findings


def _store(
    bundle: Bundle, folder: "_Target", index: int, content: Iterable[bytes | memoryview]
) -> None:
    first, *twins = map(bundle.paths.__getitem__, bundle.layout.sharing(index))
    folder.write(first, content)
    for twin in twins:
        folder.copy(first, twin)


def _cannot_hold(path: str) -> Finding:
    return failed("extract.name", path, _CANNOT_HOLD, _ELSEWHERE)


class _Target:
    """A private folder in which every name is created once, so none can be a link or be merged."""

    def __init__(self, root: str) -> None:
        # Working from a descriptor keeps the root's own length out of the limit on a path.
        relative = os.open in os.supports_dir_fd
        self._root = os.open(root, os.O_RDONLY) if relative else None
        self._prefix = b"" if relative else os.fsencode(root + os.sep)

    def __enter__(self) -> "_Target":
        return self

    def __exit__(self, *_: object) -> None:
        if self._root is not None:
            os.close(self._root)

    def make(self, path: str) -> None:
        try:
            os.mkdir(self._prefix + path.encode(), dir_fd=self._root)
        except OSError as error:
            raise _explained(error, path) from None

    def write(self, path: str, content: Iterable[bytes | memoryview]) -> None:
        descriptor = self._open(path, _CREATE)
        try:
            for piece in content:
                while (written := os.write(descriptor, piece)) < len(piece):
                    piece = piece[written:]
        finally:
            os.close(descriptor)

    def copy(self, source: str, path: str) -> None:
        descriptor = self._open(source, os.O_RDONLY | BINARY)
        try:
            self.write(path, iter(partial(os.read, descriptor, FRAME), b""))
        finally:
            os.close(descriptor)

    def _open(self, path: str, flags: int) -> int:
        try:
            return os.open(self._prefix + path.encode(), flags, 0o666, dir_fd=self._root)
        except OSError as error:
            raise _explained(error, path) from None


def _explained(error: OSError, path: str) -> Exception:
    if error.errno in _NAME_ERRORS:
        return CheckError(_cannot_hold(path))
    return os_error(error.errno or errno.EIO, path)
