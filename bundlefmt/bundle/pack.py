"""Sealing files that are on disk into a bundle."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bundlefmt.bundle import container, portability
from bundlefmt.bundle.container import Item
from bundlefmt.bundle.crew import Crew
from bundlefmt.bundle.folder import read_file, total_size
from bundlefmt.bundle.limits import Limits
from bundlefmt.bundle.walk import Found
from bundlefmt.core.hashes import Hash
from bundlefmt.files import new_file
from bundlefmt.findings import Note, Progress

Screen = Callable[[Iterator[Item], Mapping[str, str]], Iterator[Item]]
"""Passes content on its way into a bundle, given also where each file is. It refuses by raising."""


@dataclass(frozen=True)
class Packed:
    """A bundle that was written. `size` is that of its content, `stored` that of the file."""

    id: str
    path: str
    files: int
    size: int
    stored: int
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"ok": True, **vars(self), "notes": [note.to_json() for note in self.notes]}


@dataclass(frozen=True)
class Settings:
    """How a bundle is written. Only `hash` bears on its ID."""

    hash: Hash
    level: int
    limits: Limits
    force: bool = False
    threads: int | None = None
    progress: Progress | None = None


def pack(found: Found, output: str, settings: Settings, screen: Screen | None = None) -> Packed:
    """Write the files as the bundle `output`, which appears whole or not at all."""
    executables: list[str] = []

    def read_all() -> Iterator[Item]:
        for path, location in found.files.items():
            content, mode = read_file(path, location)
            if mode & 0o111:
                executables.append(path)
            yield path, content

    items = screen(read_all(), found.files) if screen else read_all()
    total = total_size(found, settings.progress)
    with (
        new_file(output, replace=settings.force) as file,
        Crew(settings.threads, settings.progress, total) as crew,
    ):
        listing = container.write(
            file,
            output,
            items,
            hash=settings.hash,
            level=settings.level,
            limits=settings.limits,
            crew=crew,
        )
        id, stored = listing.id, file.tell()
    notes = [
        *found.notes,
        *portability.notes(listing.paths),
        *portability.one_note("source.executable", executables, "the executable flag is not kept"),
    ]
    return Packed(id, os.fspath(output), len(listing.paths), sum(listing.sizes), stored, (*notes,))
