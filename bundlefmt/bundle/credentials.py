"""The scan that keeps credentials out of bundles. It names file and line, and never a value."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from bundlefmt.bundle.container.writer import Item, Reused, SmallFiles
from bundlefmt.bundle.credential_patterns import KEY_ID, REACH, SETTING, find
from bundlefmt.bundle.filesystem.folder import LargeContent, pieces_of, read_file
from bundlefmt.bundle.filesystem.globs import Globs
from bundlefmt.errors import CheckError
from bundlefmt.findings import Finding, Note, failed

_HINT = (
    "remove it, and replace the credential if it was shared; "
    "for text that only looks like one, use `allow_secrets=GLOB`"
)
_ZIPS = (".eval", ".zip", ".EVAL", ".ZIP")
_BATCH = 256 << 10
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MAX_MATCHES = 100  # In one file. That is enough to refuse it.

Matches = dict[int, str]
"""The kind of credential at each offset."""


class Scan:
    """Scans files as `pack` reads them, and raises `CheckError` once it has seen them all.

    Files that match a glob in `allow` are not scanned.
    """

    def __init__(self, allow: Iterable[str]) -> None:
        self._allow = Globs(allow)
        self.notes: list[Note] = []
        self.noted: set[str] = set()
        """The paths that `notes` are about."""

    def __call__(self, items: Iterator[Item], locations: Mapping[str, str]) -> Iterator[Item]:
        found: dict[str, Matches] = {}
        batch: dict[str, bytes] = {}
        size = 0
        allowed = set(filter(self._allow.matches, locations)) if self._allow else set()
        for item in items:
            path, content = item
            if isinstance(content, SmallFiles) or path in allowed:
                yield item
            elif isinstance(content, Reused):
                allowed.add(path)
                yield item
            elif isinstance(content, LargeContent):
                found[path] = {}
                yield path, LargeContent(content.size, _scan_pieces(content.pieces, found[path]))
            else:
                yield item
                batch[path] = _as_ascii(content, content)
                size += len(content)
                if size > _BATCH:
                    found |= _scan_small(batch)
                    batch, size = {}, 0
        found |= _scan_small(batch)
        findings: list[Finding] = []
        for path in [each for each in locations if each.endswith(_ZIPS) or each in found]:
            notes, location = len(self.notes), locations[path]
            zipped = path.endswith(_ZIPS) and path not in allowed
            if zipped and (inside := self._scan_zip(path, location)):
                findings += inside
            elif found.get(path):
                findings += self._judge(path, found[path], partial(pieces_of, path, location))
            if len(self.notes) > notes:
                self.noted.add(path)
        if findings:
            raise CheckError(*findings)

    def check(self, locations: Mapping[str, str]) -> None:
        """Scan files that are not being packed now."""
        items = ((path, read_file(path, location)[0]) for path, location in locations.items())
        for _, content in self(items, locations):
            if isinstance(content, LargeContent):
                _drain(content.pieces)

    def _judge(
        self, name: str, matches: Matches, reread: Callable[[], Iterator[bytes]]
    ) -> list[Finding]:
        """Return the findings on one file. A key ID alone gets a note."""
        if KEY_ID in matches.values():
            message = f"holds {KEY_ID}, as a presigned URL does; no secret was found beside it"
            self.notes.append(Note("credential.key-id", name, message))
        return _findings(name, matches, reread)

    def _scan_zip(self, path: str, location: str) -> list[Finding]:
        from bundlefmt.bundle.filesystem.zips import Zip, ZipError

        findings = []
        errors = []
        with open(location, "rb") as file:
            try:
                archive = Zip(file)
            except ZipError as error:
                errors.append(error)
            for member in () if errors else archive.members:
                matches: Matches = {}
                try:
                    _drain(_scan_pieces(archive.chunks(member), matches))
                except ZipError as error:
                    errors.append(error)
                if matches:
                    reread = partial(archive.chunks, member)
                    findings += self._judge(f"{path}/{member.filename}", matches, reread)
        for cause in errors[:1]:
            message = f"was not fully scanned for credentials: {cause}"
            self.notes.append(Note("credential.unscanned", path, message))
        return findings


def scan_bytes(name: str, data: bytes) -> list[Finding]:
    """Return a finding for each line of one file that seems to hold a credential."""
    text = _as_ascii(data, data)
    matches = dict(find(text, 0, len(text)))
    return _findings(name, matches, lambda: iter([data]))


def is_clean(contents: Sequence[bytes]) -> bool:
    """Tell whether the scan would find nothing at all in some small files."""
    return _holds_nothing([_as_ascii(each, each) for each in contents])


def _holds_nothing(texts: Iterable[bytes]) -> bool:
    joined = b"\n".join(texts)
    return not any(find(joined, 0, len(joined)))


def _scan_small(texts: dict[str, bytes]) -> dict[str, Matches]:
    """Scan small files as one text, and one by one only if that finds something."""
    if _holds_nothing(texts.values()):
        return {}
    return {path: dict(find(text, 0, len(text))) for path, text in texts.items()}


def _drain(pieces: Iterable[bytes]) -> None:
    for _ in pieces:
        pass


def _as_ascii(piece: bytes, start: bytes) -> bytes:
    """Return a piece of the file that begins with `start`, with UTF-16's ASCII as ASCII."""
    return piece.replace(b"\0", b"") if start.startswith(_UTF16) else piece


def _scan_pieces(pieces: Iterator[bytes], matches: Matches) -> Iterator[bytes]:
    """Yield `pieces`, adding to `matches`. Only the first piece of a binary file is scanned."""
    start = text = b""
    offset = done = 0  # Where `text` begins in the file, and how much of it has been scanned.
    for piece in pieces:
        yield piece
        start = start or piece
        text += _as_ascii(piece, start)
        if (start is piece and b"\0" in text) or len(matches) > _MAX_MATCHES:
            break
        end = max(done, len(text) - REACH)
        _add(matches, find(text, done, end), offset)
        cut = max(0, end - REACH)
        text, offset, done = text[cut:], offset + cut, end - cut
    _add(matches, find(text, done, len(text)), offset)
    yield from pieces


def _add(matches: Matches, found: Iterable[tuple[int, str]], offset: int) -> None:
    """Keep only the first key ID, so that many of them cannot end the scan of a file early."""
    for at, kind in found:
        if kind != KEY_ID or KEY_ID not in matches.values():
            matches[offset + at] = kind


def _findings(name: str, matches: Matches, reread: Callable[[], Iterator[bytes]]) -> list[Finding]:
    """Name the lines. Counting them would slow every pack, so the file is read a second time."""
    waiting = sorted(at for at, kind in matches.items() if kind != KEY_ID)[:_MAX_MATCHES]
    if not waiting:
        return []
    lines: dict[int, str] = {}
    start, offset, line = b"", 0, 1
    for piece in reread():
        start = start or piece
        text = _as_ascii(piece, start)
        while waiting and waiting[0] < offset + len(text):
            at = waiting.pop(0)
            number = line + text.count(b"\n", 0, at - offset)
            if lines.get(number, SETTING) == SETTING:  # A token's own kind says more.
                lines[number] = matches[at]
        if not waiting:
            break
        offset, line = offset + len(text), line + text.count(b"\n")
    subjects = {f"{name}:{number}": kind for number, kind in lines.items()}
    if waiting:  # The file has changed since; it is refused all the same.
        subjects[name] = matches[waiting[0]]
    return [
        failed("credential.found", subject, f"holds what looks like {kind}", _HINT)
        for subject, kind in subjects.items()
    ]
