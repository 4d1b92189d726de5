"""Checking every stored byte of a bundle, on all cores, and handing on what holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bundlefmt.bundle.crew import Crew
from bundlefmt.bundle.frames import Damage
from bundlefmt.bundle.layout import Group
from bundlefmt.bundle.reader import Bundle, withheld, wrong_digest
from bundlefmt.bundle.tree import listing_of
from bundlefmt.findings import Finding, Progress, counted, failed, passed

Sink = Callable[[int, Iterable[bytes | memoryview]], None]
"""Takes the first entry that has a content, and that content. It may run on any thread, and must
read to the end, where damage is raised."""

# Below this size a file costs more in the interpreter than in the hash, and threads only contend.
SMALL = 64 << 10
_LONG = 16 << 20


def check_contents(
    bundle: Bundle,
    threads: int | None = None,
    progress: Progress | None = None,
    sink: Sink | None = None,
) -> list[Finding]:
    """Return a finding for each damaged file, or one that says that none is."""
    listing = listing_of(bundle)
    with Crew(threads, progress, bundle.layout.starts[-1]) as crew:
        damage = _Sweep(bundle, crew, sink).run()
    hit = {twin: why for index, why in damage.items() for twin in bundle.layout.sharing(index)}
    if hit:
        return [failed(hit[i].code, listing.paths[i], hit[i].message) for i in sorted(hit)]
    sizes = [e.size for e in bundle if not e.withheld] if listing.withheld else listing.sizes
    what = f"{counted(len(sizes), 'file')}, {counted(sum(sizes), 'byte')}"
    state = "what it holds is undamaged" if listing.withheld else "is whole"
    return [passed("bundle.whole", bundle.source, f"{state}: {what}")]


def check_withheld(bundle: Bundle, allow: bool) -> list[Finding]:
    """Return a finding for each withheld file. Unless `allow`, they keep a report from passing."""
    if not listing_of(bundle).withheld:
        return []
    hint = "" if allow else "--allow-withheld accepts a bundle without these files"
    return [withheld(entry.path, hint, required=not allow) for entry in bundle if entry.withheld]


class _Sweep:
    """One pass over the payload. Each group goes the way that keeps the most cores busy."""

    def __init__(self, bundle: Bundle, crew: Crew, sink: Sink | None) -> None:
        self._bundle = bundle
        self._listing = listing_of(bundle)
        self._stored = bundle.layout.stored
        self._crew = crew
        self._sink = sink
        self._damage: dict[int, Damage] = {}

    def run(self) -> dict[int, Damage]:
        crew, groups = self._crew, self._bundle.layout.groups
        # Creating files is the system's work, which threads do share.
        least = 0 if self._sink else SMALL
        crowded = [group for group in groups if group.size < least * len(group.contents)]
        for group, content in zip(crowded, crew.map(self._decode, crowded), strict=True):
            self._split(group, content)
        rest = [group for group in groups if group.size >= least * len(group.contents)]
        # Long jobs go first, so that none is left for last; the others keep the file's order.
        rest.sort(key=lambda group: (group.size * (group.size > _LONG), -group.frames.start))
        left = sum(group.size for group in rest)
        # A file far over one thread's share is hashed here while the threads decode its frames.
        while rest and len(rest[-1].frames) > 1 and crew.too_long(rest[-1].size, left):
            group = rest.pop()
            left -= group.size
            self._stream(group, crew.map(self._bundle.frame, group.frames), wide=True)
        crew.each(self._check, reversed(rest))
        return self._damage

    def _check(self, group: Group) -> None:
        if len(group.contents) == 1:
            self._stream(group, map(self._bundle.frame, group.frames))
        else:
            self._split(group, self._decode(group))

    def _decode(self, group: Group) -> bytes | Damage:
        try:
            return b"".join(map(self._bundle.frame, group.frames))
        except Damage as damage:
            return damage

    def _split(self, group: Group, content: bytes | Damage) -> None:
        indexes = self._stored[group.contents.start : group.contents.stop]
        if isinstance(content, Damage):
            self._damage.update(dict.fromkeys(indexes, content))
        else:
            self._hash_each(indexes, memoryview(content))
        self._crew.advance(group.size)

    def _hash_each(self, indexes: Sequence[int], content: memoryview) -> None:
        sizes, new, digest = self._listing.sizes, self._listing.hash.new, self._listing.digest
        at = 0
        for index in indexes:
            data = content[at : (at := at + sizes[index])]
            if new(data).digest() != digest(index):
                self._damage[index] = wrong_digest()
            elif self._sink and not self._damage:
                self._sink(index, (data,))

    def _stream(self, group: Group, frames: Iterator[bytes], wide: bool = False) -> None:
        index = self._stored[group.contents.start]
        pieces = self._listing.matching(index, self._counted(frames), wrong_digest, wide)
        try:
            if self._sink and not self._damage:
                self._sink(index, pieces)
            for _ in pieces:
                pass
        except Damage as damage:
            self._damage[index] = damage

    def _counted(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._crew.advance(len(piece))
            yield piece
