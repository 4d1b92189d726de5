"""One view of a log: its checkpoint, held against the policy and against what was seen before.

The steps are those of spec/registry.md, section 6.1. Entries are opaque here.
"""

import errno
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from bundlefmt.errors import CheckError, UsageError
from bundlefmt.files import locked, os_error, write_file
from bundlefmt.findings import Finding, counted, failed, not_checked, passed
from bundlefmt.registry import checkpoints, entries, memory
from bundlefmt.registry.checkpoints import MAX_NOTE, NUMBER, Checkpoint
from bundlefmt.registry.storage import Storage, read, shown
from bundlefmt.registry.tiles import Tiles
from bundlefmt.signing.encoding import now, utc
from bundlefmt.signing.policy import Rules
from bundlefmt.signing.vkeys import LOG, LogPolicy, VerifierKey

HEAD = "checkpoint"
SIZES = "witnessed/sizes"

_MAX_SIZES = 16 << 20
_SEARCH = 32  # How many stored checkpoints are tried, from each end, in search of a quorum.
_CLOCK_SKEW = 300


def witnessed_path(size: int) -> str:
    return f"witnessed/{size}"


def read_head(storage: Storage) -> Checkpoint:
    try:
        return checkpoints.parse(read(storage, HEAD, MAX_NOTE), shown(storage, HEAD))
    except (FileNotFoundError, NotADirectoryError):
        text = "Is no registry: it has no checkpoint"
        raise os_error(errno.ENOENT, storage.location, text) from None


def own_key(storage: Storage, head: Checkpoint) -> VerifierKey:
    """Return the key that a log claims for itself. That claim is no ground for trust."""
    first = Tiles(storage, head.size, head.root).entries(0) if head.size else [b""]
    return VerifierKey(
        head.origin, LOG, entries.parse(first[0], f"{storage.location}: entry 0")[0].key
    )


class Log:
    """A checkpoint whose signature holds, with its tree."""

    def __init__(self, storage: Storage, head: Checkpoint, key: VerifierKey, policy: Rules) -> None:
        self.storage = storage
        self.head = head
        self.key = key
        self.policy = policy
        self.tiles = Tiles(storage, head.size, head.root)
        self.remembered = True
        self.findings: list[Finding] = []

    def check_extends(self, earlier: Checkpoint, what: str, hint: str = "") -> None:
        """Raise `CheckError` unless this tree holds `earlier`'s, which the same log signed."""
        location, size = self.storage.location, counted(earlier.size, "entry", "entries")
        if earlier.size > self.head.size:
            message = f"has gone back to {self.head.size:,} from the {size} of {what}"
            hint = hint or "this copy of the registry is out of date, or entries were taken back"
            raise CheckError(failed("log.rollback", location, message, hint))
        # With every tile tied to the new root, this is the consistency proof of RFC 9162.
        if self.tiles.subtree(0, earlier.size) != earlier.root:
            message = f"does not begin with the {size} of {what}: its key has signed two histories"
            raise CheckError(failed("log.fork", location, message, hint))

    @cached_property
    def witnessed_sizes(self) -> list[int]:
        """The sizes of the stored cosigned checkpoints. The list only says where to look."""
        try:
            lines = read(self.storage, SIZES, _MAX_SIZES).decode("ascii", "replace").split()
        except FileNotFoundError:
            return []
        sizes = {int(line) for line in lines if re.fullmatch(NUMBER, line)}
        return sorted(size for size in sizes if size <= self.head.size)

    def stored(self, size: int) -> Checkpoint | None:
        """Return the cosigned checkpoint stored under `size`, shown to be of this log."""
        subject = shown(self.storage, witnessed_path(size))
        try:
            note = checkpoints.parse(read(self.storage, witnessed_path(size), MAX_NOTE), subject)
        except FileNotFoundError:
            return None
        checkpoints.check_log(note, [self.key], subject)
        self.check_extends(note, subject)
        return note

    def covering(self, index: int) -> Iterator[Checkpoint]:
        """Yield checkpoints that hold entry `index`, oldest first, and at last the current one."""
        sizes = self.witnessed_sizes[bisect_right(self.witnessed_sizes, index) :]
        for size in sorted({*sizes[:_SEARCH], *sizes[-_SEARCH:]}):
            if (note := self.stored(size)) and note.size > index:
                yield note
        yield self.head

    def quorum_time(self, note: Checkpoint, *, latest: bool = False) -> int | None:
        times = checkpoints.witness_times(note, self.policy.log, self.storage.location)
        return checkpoints.quorum_time(times, self.policy.log, latest=latest)

    def witnessed(self, index: int) -> tuple[Checkpoint, int | None]:
        """Return the best checkpoint to prove entry `index` by, and when a quorum had seen it."""
        if not self.policy.log.witnesses:  # Whoever gets the proof may know some.
            return next(self.covering(index)), None
        for note in self.covering(index):
            if (time := self.quorum_time(note)) is not None:
                return note, time
        return self.head, None

    def last_witnessed(self) -> tuple[Checkpoint, int] | None:
        """Return the newest checkpoint that has a quorum, and the last time that it had one."""
        if (time := self.quorum_time(self.head, latest=True)) is not None:
            return self.head, time
        for size in reversed(self.witnessed_sizes[-_SEARCH:]):
            note = self.stored(size)
            if note and (time := self.quorum_time(note, latest=True)) is not None:
                return note, time
        return None

    def check_age(self) -> list[Finding]:
        if self.policy.max_age is None:
            return []
        location, last = self.storage.location, self.last_witnessed()
        message = f"was last witnessed at {utc(last[1])}" if last else "has no quorum of witnesses"
        if last and -_CLOCK_SKEW <= now() - last[1] <= self.policy.max_age:
            return [passed("checkpoint.fresh", location, message)]
        hint = "a copy that is out of date can hide revocations; also check this machine's clock"
        raise CheckError(
            failed("checkpoint.stale", location, f"{message}; max_age is not met", hint)
        )

    def remember(self) -> None:
        if self.remembered:
            write_file(memory.checkpoint_path(self.key), self.head.to_bytes(), replace=True)

    def advance(self, head: Checkpoint) -> None:
        """Move on to the checkpoint that this process has just written."""
        self.head, self.tiles = head, Tiles(self.storage, head.size, head.root)
        self.remember()


def recall(key: VerifierKey) -> Checkpoint | None:
    path = memory.checkpoint_path(key)
    try:
        note = checkpoints.parse(Path(path).read_bytes(), path)
        checkpoints.check_log(note, [key], path)
    except FileNotFoundError:
        return None
    except CheckError:
        hint = "restore it, or delete it and take the log's history on trust anew"
        raise UsageError(
            f"{path}: the remembered checkpoint of {key.name} is damaged", hint
        ) from None
    return note


@contextmanager
def opened(storage: Storage, policy: Rules | None, *, must_remember: bool = False) -> Iterator[Log]:
    """Yield a checked view. Until the block ends, no other process touches this log's memory."""
    subject = shown(storage, HEAD)
    head = read_head(storage)
    anonymous = policy is None
    policy = policy or Rules("", log=LogPolicy((own_key(storage, head),)))
    if not policy.log.logs:
        hint = "use the trust.toml that the registry's operator hands out"
        raise UsageError(f"{policy.source} names no log, so it cannot vouch for a registry", hint)
    key = checkpoints.check_log(head, policy.log.logs, subject)
    with ExitStack() as stack:
        trouble = None
        try:
            stack.enter_context(locked(memory.lock_path(key)))
        except OSError as error:
            if must_remember:
                raise
            trouble = error
        last = None
        with suppress(*([OSError] if trouble else [])):
            last = recall(key)
        if last and last.size > head.size:  # Another process may have got ahead of this one.
            head = read_head(storage)
            checkpoints.check_log(head, [key], subject)
        log = Log(storage, head, key, policy)
        if last:
            hint = f"the earlier checkpoint is kept as evidence in {memory.checkpoint_path(key)}"
            log.check_extends(last, "the checkpoint seen before", hint)
        log.remembered = trouble is None
        if last is None or last.size < head.size:
            log.remember()
        log.findings = _describe(log, last, anonymous, trouble)
        yield log


def _describe(
    log: Log, last: Checkpoint | None, anonymous: bool, trouble: OSError | None
) -> list[Finding]:
    location = log.storage.location
    past = f"extends the {last.size:,} seen before" if last else "is seen here for the first time"
    message = f"{log.head.origin} has {counted(log.head.size, 'entry', 'entries')}, and {past}"
    findings = [passed("log.checkpoint", location, message)]
    if anonymous:
        message = "nobody's key was checked but the log's own; --trust FILE does that"
        findings.append(not_checked("log.untrusted", location, message, required=False))
    if trouble:
        message = f"its checkpoint cannot be kept, so a later rollback would go unseen ({trouble})"
        hint = f"set {memory.VARIABLE} to a folder that can be written"
        findings.append(not_checked("log.unremembered", location, message, hint, required=False))
    return findings
