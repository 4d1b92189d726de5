"""Opening whatever a user names: a bundle or a folder."""

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bundlefmt.bundle.limits import DEFAULT_LIMITS, Limits
from bundlefmt.bundle.reader import Bundle
from bundlefmt.bundle.tree import Tree
from bundlefmt.core import hashes
from bundlefmt.core.hashes import Hash
from bundlefmt.errors import UsageError
from bundlefmt.files import StrPath
from bundlefmt.findings import Progress

if TYPE_CHECKING:
    from bundlefmt.bundle.folder import Folder
    from bundlefmt.bundle.walk import Found, Selection

_LONG_JOB = 64 << 20  # About three seconds of pure BLAKE3.


def open(
    path: StrPath,
    *,
    hash: str | None = None,
    exclude: Iterable[str] = (),
    all_files: bool = False,
    follow_symlinks: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Tree:
    """Open a bundle, a bundle's URL or a folder, to list it and to read files, verified.

    Opening a bundle checks its structure and not yet its content; `verify` checks all of it.
    A folder is hashed now, with `hash` (SHA-256 if None), taking the files that `pack` would.
    Raises `CheckError` for input that is refused.
    """
    name = os.fspath(path)
    hash = hash and hash_named(hash).name
    if not os.path.isdir(name):
        bundle = open_bundle(name, limits)
        if exclude or hash not in (None, bundle.hash):
            bundle.close()
            raise UsageError(
                f"{name} is a bundle, so its files and its hash ({bundle.hash}) are fixed",
                "--exclude and --hash are for folders",
            )
        return bundle
    from bundlefmt.bundle.walk import Selection

    selection = Selection(exclude=exclude, all_files=all_files, follow_symlinks=follow_symlinks)
    return open_folder(name, selection, hash, limits, threads, progress)


def identify(
    path: StrPath,
    *,
    hash: str | None = None,
    exclude: Iterable[str] = (),
    all_files: bool = False,
    follow_symlinks: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> str:
    """Return the ID of a folder, or the ID that a bundle's manifest gives. See `open`."""
    with open(
        path,
        hash=hash,
        exclude=exclude,
        all_files=all_files,
        follow_symlinks=follow_symlinks,
        limits=limits,
        threads=threads,
        progress=progress,
    ) as tree:
        return tree.id


def open_bundle(name: str, limits: Limits) -> Bundle:
    bundle = Bundle(name, limits)
    _warn_if_slow(hash_named(bundle.hash), bundle.layout.starts[-1:])
    return bundle


def open_folder(
    name: str,
    selection: "Selection",
    hash: str | None,
    limits: Limits,
    threads: int | None,
    progress: Progress | None,
) -> "Folder":
    from bundlefmt.bundle.folder import Folder

    function = hash_named(hash)
    found = find_files(name, selection, function, limits)
    return Folder(name, found, function, limits, threads, progress)


def find_files(name: str, selection: "Selection", hash: Hash, limits: Limits) -> "Found":
    from bundlefmt.bundle import walk

    found = walk.find(name, selection, limits)
    _warn_if_slow(hash, map(os.path.getsize, found.files.values()))
    return found


def hash_named(name: str | None) -> Hash:
    """Return the hash that a user named, in any of the ways it is written."""
    return hashes.named((name or "sha256").strip().lower().replace("-", ""))


def _warn_if_slow(hash: Hash, sizes: Iterable[int]) -> None:
    if hash.pure and sum(sizes) > _LONG_JOB:
        message = "BLAKE3 in pure Python is slow on this much data; install the [fast] extra"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
