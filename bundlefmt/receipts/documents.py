"""Files to read, and JSON documents that know the line of each field."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

from bundlefmt.bundle.folder import open_tree
from bundlefmt.bundle.tree import Tree
from bundlefmt.errors import CheckError
from bundlefmt.files import StrPath
from bundlefmt.findings import Finding, failed, not_checked
from bundlefmt.receipts import canonical
from bundlefmt.text import jsons, shapes
from bundlefmt.text.decode import TextError, decode

VERSION = 1

T = TypeVar("T")

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{},\n]|[^\s\[\]{},:"]+')
# What `shapes` puts beside an item's index to name it. Here its line does that.
_ITEM_ID = re.compile(r"""(?<=\d), (?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?=\])""")


@dataclass(frozen=True)
class Place:
    """A folder within a tree. In findings, `label` stands for the top of the tree."""

    tree: Tree
    label: str = ""
    prefix: str = ""

    def name(self, path: str) -> str:
        return self.label + self.prefix + path

    def has(self, path: str) -> bool:
        return self.prefix + path in self.tree

    def read(self, path: str) -> bytes:
        return self.tree.read(self.prefix + path)

    def lines(self, path: str) -> Iterator[tuple[int, bytes]]:
        with self.tree.open(self.prefix + path) as stream:
            yield from jsons.lines(stream)

    def within(self, folder: str) -> "Place":
        return Place(self.tree, self.label, f"{self.prefix}{folder}/")

    def document(self, path: str, code: str) -> "Document":
        if not self.has(path):
            raise CheckError(failed(code, self.name(path), "is missing"))
        return Document(self.read(path), self.name(path), code)


@contextmanager
def opened(path: StrPath, label: str | None = None) -> Iterator[Place]:
    """Yield the top of a bundle or folder."""
    with open_tree(path) as tree:
        yield Place(tree, (label or os.fspath(path)).rstrip("/" + os.sep) + "/")


@contextmanager
def blaming(name: str, code: str, line: int = 1) -> Iterator[None]:
    """Turn text that cannot be read, or has the wrong shape, into findings of `code`."""
    try:
        yield
    except TextError as error:
        raise CheckError(failed(code, f"{name}:{error.line or line}", error.message)) from None
    except shapes.Misfit as misfit:
        raise CheckError(*(failed(code, f"{name}:{line}", why) for why in misfit.reasons)) from None


def pretty(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


class Document:
    """A JSON object. Its faults are findings of `code`; fields are named as in `a.b[0].c`."""

    def __init__(self, data: bytes, name: str, code: str) -> None:
        self.data, self.name, self.code = data, name, code
        with blaming(name, code):
            value, form = canonical.parse(data)
        if not isinstance(value, dict):
            raise CheckError(failed(code, f"{name}:1", "is not a JSON object"))
        self.value: dict[str, Any] = value
        self.digest = sha256(form).hexdigest()

    @staticmethod
    def load(path: StrPath, code: str, name: str | None = None) -> "Document":
        with open(path, "rb") as file:
            return Document(file.read(), name or os.fspath(path), code)

    @cached_property
    def digests(self) -> tuple[str, str]:
        """A receipt may name a document by its canonical form, or by its bytes as they are."""
        return self.digest, sha256(self.data).hexdigest()

    def at(self, field: str = "") -> str:
        """Return the file and line of a field, or of the nearest one that would hold it."""
        while field and field not in self._lines:
            field = field[: max(field.rfind("."), field.rfind("["), 0)]
        return f"{self.name}:{self._lines.get(field, 1)}"

    def fault(self, field: str, message: str) -> Finding:
        return failed(self.code, self.at(field), f"{field} {message}")

    def as_a(self, kind: type[T]) -> T:
        try:
            return shapes.convert(self.value, kind)
        except shapes.Misfit as misfit:
            reasons = (_ITEM_ID.sub("", why).partition(" ") for why in misfit.reasons)
            raise CheckError(*(self.fault(field, why) for field, _, why in reasons)) from None

    def expect(self, kind: str) -> None:
        """Raise `CheckError` unless this is one of our documents, in a version that is known."""
        if self.value.get("kind") != kind:
            raise CheckError(self.fault("kind", f"must be {kind!r}"))
        self.expect_version("version", (VERSION,))

    def expect_version(self, field: str, known: tuple[int, ...]) -> None:
        version = self.value.get(field)
        if type(version) is not int:
            raise CheckError(self.fault(field, "must be a whole number"))
        if version not in known:
            message = f"is of version {version}, which this release does not read"
            hint = "upgrade bundlefmt"
            raise CheckError(not_checked("receipts.version", self.at(field), message, hint))

    @cached_property
    def _lines(self) -> dict[str, int]:
        return {field: line for field, line, _ in values(decode(self.data))}


def values(text: str) -> Iterator[tuple[str, int, str]]:
    """Yield the field, line and first token of each value in valid JSON text."""
    line, wants_key = 1, False
    steps: list[int | str] = []  # For each open array its index, and for each object its key.
    for token in _TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in "]}":
            steps.pop()
        elif token == ",":
            wants_key = isinstance(steps[-1], str)
            if isinstance(steps[-1], int):
                steps[-1] += 1
        elif wants_key:
            steps[-1], wants_key = json.loads(token), False
        else:
            field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
            yield field.removeprefix("."), line, token
            if token in "[{":
                steps.append(0 if token == "[" else "")
                wants_key = token == "{"
