"""Checking every stored byte of a bundle on all cores, and passing good content to a sink."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bundlefmt.bundle.container.frames import DamageError
from bundlefmt.bundle.container.layout import Group
from bundlefmt.bundle.container.reader import Bundle, withheld_finding, wrong_digest
from bundlefmt.bundle.tree import listing_of
from bundlefmt.bundle.workers import WorkerPool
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
    done: Iterable[Group] = (),
) -> list[Finding]:
    """Return a finding for each damaged file, or one that says that none is.

    `done` yields the groups that other processes have found whole and stored.
    """
    listing = listing_of(bundle)
    with WorkerPool(threads, progress, bundle.layout.starts[-1]) as workers:
        damage = _PayloadCheck(bundle, workers, sink).run(done)
    damaged = {twin: why for index, why in damage.items() for twin in bundle.layout.sharing(index)}
    if damaged:
        return [
            failed(damaged[i].code, listing.paths[i], damaged[i].message) for i in sorted(damaged)
        ]
    sizes = [e.size for e in bundle if not e.withheld] if listing.withheld else listing.sizes
    what = f"{counted(len(sizes), 'file')}, {counted(sum(sizes), 'byte')}"
    state = "what it holds is undamaged" if listing.withheld else "is whole"
    return [passed("bundle.whole", bundle.source, f"{state}: {what}")]


def check_withheld(bundle: Bundle, allow: bool) -> list[Finding]:
    """Return a finding for each withheld file. Unless `allow`, they keep a report from passing."""
    if not listing_of(bundle).withheld:
        return []
    hint = "" if allow else "`allow_withheld=` accepts a bundle without these files"
    return [
        withheld_finding(entry.path, hint, required=not allow) for entry in bundle if entry.withheld
    ]


class _PayloadCheck:
    """One pass over the payload, which treats small and large files so as to keep cores busy."""

    def __init__(self, bundle: Bundle, workers: WorkerPool, sink: Sink | None) -> None:
        self._bundle = bundle
        self._listing = listing_of(bundle)
        self._stored = bundle.layout.stored
        self._workers = workers
        self._sink = sink
        self._damage: dict[int, DamageError] = {}

    def run(self, done: Iterable[Group]) -> dict[int, DamageError]:
        workers, left_to_do = self._workers, dict.fromkeys(self._bundle.layout.groups)
        for group in done:
            del left_to_do[group]
            workers.advance(group.size)
        groups = list(left_to_do)
        # Small files are hashed on this thread, unless a sink writes them, which threads do well.
        min_average_size = 0 if self._sink else SMALL
        of_small_files = [
            group for group in groups if group.size < min_average_size * len(group.contents)
        ]
        for group, content in zip(
            of_small_files, workers.map(self._decode, of_small_files), strict=True
        ):
            self._check_small_files(group, content)
        rest = [group for group in groups if group.size >= min_average_size * len(group.contents)]
        # Long jobs go first, so that none is left for last; the others keep the file's order.
        rest.sort(key=lambda group: (group.size if group.size > _LONG else 0, -group.frames.start))
        left = sum(group.size for group in rest)
        # A file far over one thread's share is hashed here while the threads decode its frames.
        while rest and len(rest[-1].frames) > 1 and workers.exceeds_share(rest[-1].size, left):
            group = rest.pop()
            left -= group.size
            self._check_large_file(group, workers.map(self._bundle.frame, group.frames), wide=True)
        workers.for_each(self._check, reversed(rest))
        return self._damage

    def _check(self, group: Group) -> None:
        if len(group.contents) == 1:
            self._check_large_file(group, map(self._bundle.frame, group.frames))
        else:
            self._check_small_files(group, self._decode(group))

    def _decode(self, group: Group) -> bytes | DamageError:
        try:
            return b"".join(map(self._bundle.frame, group.frames))
        except DamageError as damage:
            return damage

    def _check_small_files(self, group: Group, content: bytes | DamageError) -> None:
        indexes = self._stored[group.contents.start : group.contents.stop]
        if isinstance(content, DamageError):
            self._damage.update(dict.fromkeys(indexes, content))
        else:
            self._hash_each(indexes, memoryview(content))
        self._workers.advance(group.size)

    def _hash_each(self, indexes: Sequence[int], content: memoryview) -> None:
        sizes, new, digest = self._listing.sizes, self._listing.hash.new, self._listing.digest
        at = 0
        for index in indexes:
            data = content[at : (at := at + sizes[index])]
            if new(data).digest() != digest(index):
                self._damage[index] = wrong_digest()
            elif self._sink and not self._damage:
                self._sink(index, (data,))

    def _check_large_file(self, group: Group, frames: Iterator[bytes], wide: bool = False) -> None:
        index = self._stored[group.contents.start]
        pieces = self._listing.matching(index, self._with_progress(frames), wrong_digest, wide)
        try:
            if self._sink and not self._damage:
                self._sink(index, pieces)
            for _ in pieces:
                pass
        except DamageError as damage:
            self._damage[index] = damage

    def _with_progress(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._workers.advance(len(piece))
            yield piece
