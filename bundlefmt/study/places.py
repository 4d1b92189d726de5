"""Where a study's files are: in a folder on disk, or somewhere inside a tree."""

import os
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import IO

from bundlefmt.bundle.source import open_regular
from bundlefmt.bundle.tree import Tree
from bundlefmt.errors import CheckError
from bundlefmt.findings import not_checked
from bundlefmt.study.documents import Paper

_LARGEST_DOCUMENT = 256 << 20


class Place(ABC):
    @abstractmethod
    def name(self, path: str) -> str:
        """Return what messages call the file."""

    @abstractmethod
    def has(self, path: str) -> bool: ...

    @abstractmethod
    def open(self, path: str) -> IO[bytes]:
        """Return the file, seekable."""

    @abstractmethod
    def inside(self, folder: str) -> "Place": ...

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            self._check_size(path, file.seek(0, os.SEEK_END))
            file.seek(0)
            return file.read()

    def paper(self, path: str) -> Paper:
        return Paper.parse(self.name(path), self.read(path))

    def paper_if_any(self, path: str) -> Paper | None:
        return self.paper(path) if self.has(path) else None

    def _check_size(self, path: str, size: int) -> None:
        if size > _LARGEST_DOCUMENT:
            message = f"has {size:,} bytes, and a document may have {_LARGEST_DOCUMENT:,}"
            raise CheckError(not_checked("limit.size", self.name(path), message))


@dataclass(frozen=True)
class Disk(Place):
    folder: str
    home: str = field(default_factory=os.getcwd)
    """What `folder` is relative to, since a worker that is handed this may be elsewhere."""

    def name(self, path: str) -> str:
        return os.path.join(self.folder, path)

    def has(self, path: str) -> bool:
        return os.path.isfile(self._at(path))

    def open(self, path: str) -> IO[bytes]:
        return open_regular(self._at(path))

    def inside(self, folder: str) -> "Disk":
        return Disk(self.name(folder), self.home)

    def _at(self, path: str) -> str:
        return os.path.join("" if os.getcwd() == self.home else self.home, self.folder, path)


@dataclass(frozen=True)
class Within(Place):
    """`prefix` is empty or ends in a slash. `label` stands before every name, as a bundle's own."""

    tree: Tree
    prefix: str = ""
    label: str = ""

    def name(self, path: str) -> str:
        return self.label + self.prefix + path

    def has(self, path: str) -> bool:
        return self.prefix + path in self.tree

    def open(self, path: str) -> IO[bytes]:
        return self.tree.open(self.prefix + path, seekable=True)

    def read(self, path: str) -> bytes:
        self._check_size(path, self.tree.entry(self.prefix + path).size)
        return self.tree.read(self.prefix + path)

    def inside(self, folder: str) -> "Within":
        return Within(self.tree, f"{self.prefix}{folder}/", self.label)

    def paths(self) -> list[str]:
        """Return the path of every file here, from here."""
        every, prefix = self.tree.paths, self.prefix
        # "0" is the character after the slash.
        end = bisect_left(every, prefix[:-1] + "0") if prefix else len(every)
        return [path[len(prefix) :] for path in every[bisect_left(every, prefix) : end]]
