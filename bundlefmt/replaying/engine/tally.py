"""One pass over a task's samples, which counts them, digests them and scores them again.

Only ids, scores and digests are kept, so memory does not grow with the length of the responses.
Samples that come in batches are shared among processes. Whatever goes wrong with a batch there, it
is read again here in its turn, so that the result is that of one process.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from bundlefmt.children import owns_process
from bundlefmt.processes import Processes
from bundlefmt.replaying import datasets
from bundlefmt.replaying.batches import BATCH_BYTES, Batch, BatchedSamples
from bundlefmt.replaying.engine.columns import Block, digest_line, places_by_filter
from bundlefmt.replaying.engine.control import ControlSubset
from bundlefmt.replaying.engine.rescoring import Attempts, Fault, Rescorer
from bundlefmt.replaying.engine.settings import Observer, Settings
from bundlefmt.replaying.model import Remarks, Sample, Scorer, Task
from bundlefmt.replaying.results import Mismatch
from bundlefmt.replaying.timeouts import ScorerTimeout
from bundlefmt.replaying.verdict import truncate

_STRETCH, _STRETCH_SECONDS = 1000, 0.01  # Of the samples that come one at a time.
_LARGEST_SENT = 8 << 20  # A larger batch is a few large samples, which would crowd memory.
_MOST_PROCESSES = 8  # One process reads and hashes the file, and cannot keep more of them busy.


@dataclass
class _Stretch:
    """What another process made of one batch."""

    blocks: dict[str, Block]
    attempts: dict[str, list[Attempts]]
    places: dict[str, Sequence[int]]
    lines: list[str]
    has_targets: bool
    observers: dict[str, Observer]
    summary: Any


class Tally:
    """All that is kept of one task's samples."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self.task = task
        self.path = task.samples_file or task.source
        self.remarks = Remarks()
        self.dataset: str | None = None
        self.observers: dict[str, Observer] = {}
        self.control: defaultdict[str, ControlSubset] = defaultdict(ControlSubset)
        self._settings = settings
        self._names: dict[str, list[str]] = {each.filter: [] for each in task.scorers}
        for each in task.reported:
            self._names.setdefault(each.filter, []).append(each.score)
        self.blocks = _blocks(task.scorers, self._names, settings.timeout)
        self._lines = datasets.Digest()
        self._has_targets = self._has_epochs = False

    def read(self, source: Callable[[], Iterable[Sample | Remarks]]) -> None:
        for name, make in self._settings.observers.items():
            if observer := make(self.task):
                self.observers[name] = observer
        with closing(self._lines):
            if isinstance(source, BatchedSamples):
                with source.job.parse_errors_as_findings(source.path):
                    self._read_batches(source)
            else:
                self._read_stream(source())
            self.dataset = self._lines.finish() if self._has_targets else None
        self._has_epochs = (self.task.plan.epochs or 1) > 1 or any(
            block.epochs.count(1) < len(block.epochs) for block in self.blocks.values()
        )

    def label(self, id: int | str, epoch: int = 1, filter: str = "") -> str:
        """Return a sample's name in messages."""
        shown_filter = filter if len(self.blocks) > 1 else ""
        return sample_label(self.task, id, epoch if self._has_epochs else None, shown_filter)

    def describe(self, fault: Fault) -> Mismatch:
        label = self.label(fault.id, fault.epoch, fault.filter)
        return Mismatch(
            fault.file or self.path, label, fault.field, fault.logged, fault.actual,
            fault.line or None, fault.certain,
        )  # fmt: skip

    def _read_stream(self, stream: Iterable[Sample | Remarks]) -> None:
        """Take samples a stretch at a time. Its time limit bounds the memory that it takes."""
        samples: list[Sample] = []
        deadline = perf_counter() + _STRETCH_SECONDS
        for sample in stream:
            if isinstance(sample, Remarks):
                self.remarks = sample
                continue
            samples.append(sample)
            if len(samples) == _STRETCH or perf_counter() > deadline:
                self._add(samples)
                samples, deadline = [], perf_counter() + _STRETCH_SECONDS
        self._add(samples)

    def _read_batches(self, source: BatchedSamples) -> None:
        summary, processes = source.summary(), self._settings.processes
        size = source.job.size(source.path)
        count = processes.start(size, _MOST_PROCESSES) if size > BATCH_BYTES else 0
        # Timed rules need a child in any case, and a batch is cheaper to send than its samples.
        needs_child = any(each.timed for each in self.task.scorers) and not owns_process()
        is_sent = bool(count) or (needs_child and size > BATCH_BYTES)
        parts = map(partial(self._part, is_sent), source.batches())
        for batch, stretch in processes.in_order(parts, ahead=2 * count):
            if isinstance(stretch, OSError):
                raise stretch
            if stretch and not self._has_timed_out():
                self._absorb(batch, stretch)
                summary.add(stretch.summary)
            else:
                samples, part = batch.parse(batch.records)
                self._add(samples)
                summary.add(part)
                del samples
            del batch
        self.remarks = summary.remarks()

    def _part(
        self, is_sent: bool, batch: Batch
    ) -> tuple[Batch, Callable[[], _Stretch | None] | None]:
        """Return a batch with the function that reads it elsewhere, or None to read it here."""
        if not is_sent or batch.size > _LARGEST_SENT or self._has_timed_out():
            return batch, None
        observers = {name: observer.blank() for name, observer in self.observers.items()}
        grace = self._settings.timeout.grace
        scorers = self.task.scorers
        return batch, partial(_read_stretch, scorers, self._names, observers, grace, batch)

    def _has_timed_out(self) -> bool:
        return _any_timed_out(self.blocks)

    def _add(self, samples: Sequence[Sample]) -> None:
        for filter, own in _add_to(self.blocks, self.observers, samples).items():
            wanted = self.control[filter].draw(len(own))
            self.control[filter].keep(wanted.values(), (samples[own[at]] for at in wanted))
        self._lines.update(map(digest_line, samples))
        self._has_targets = self._has_targets or _has_targets(samples)

    def _absorb(self, batch: Batch, stretch: _Stretch) -> None:
        for filter, own in stretch.places.items():
            block = self.blocks.setdefault(filter, Block((), []))
            for rescorer, attempts in zip(block.rescorers, stretch.attempts[filter], strict=True):
                rescorer.absorb(len(block.ids), attempts)
            block.absorb(stretch.blocks[filter])
            if wanted := self.control[filter].draw(len(own)):
                samples, _ = batch.parse([batch.records[own[at]] for at in wanted])
                self.control[filter].keep(wanted.values(), samples)
        for name, observer in self.observers.items():
            observer.absorb(stretch.observers[name])
        self._lines.update(stretch.lines)
        self._has_targets = self._has_targets or stretch.has_targets


def _read_stretch(
    scorers: Sequence[Scorer],
    names: Mapping[str, list[str]],
    observers: dict[str, Observer],
    grace: float,
    batch: Batch,
) -> _Stretch | None:
    """Read a batch in another process. Return None if a rule ran out of time."""
    samples, summary = batch.parse(batch.records)
    with Processes() as processes:
        blocks = _blocks(scorers, names, ScorerTimeout(processes, grace))
        places = _add_to(blocks, observers, samples)
    if _any_timed_out(blocks):
        return None
    attempts = {name: [r.attempts() for r in block.rescorers] for name, block in blocks.items()}
    for block in blocks.values():
        block.rescorers = []
    lines = sorted(map(digest_line, samples))
    return _Stretch(blocks, attempts, places, lines, _has_targets(samples), observers, summary)


def _blocks(
    scorers: Sequence[Scorer], names: Mapping[str, list[str]], timeout: ScorerTimeout
) -> dict[str, Block]:
    return {
        filter: Block(own, [Rescorer(each, timeout) for each in scorers if each.filter == filter])
        for filter, own in names.items()
    }


def _add_to(
    blocks: dict[str, Block], observers: Mapping[str, Observer], samples: Sequence[Sample]
) -> dict[str, Sequence[int]]:
    """Add samples to their blocks, and return the places of each filter's samples among them."""
    places = places_by_filter(samples)
    for filter, own in places.items():
        # Nothing may be reported for a filter, but its rows must add up too.
        block = blocks.setdefault(filter, Block((), []))
        block.add(samples if len(places) == 1 else [samples[at] for at in own])
    for observer in observers.values():
        for sample in samples:
            observer.add(sample)
    return places


def _any_timed_out(blocks: Mapping[str, Block]) -> bool:
    return any(each.timed_out for block in blocks.values() for each in block.rescorers)


def _has_targets(samples: Iterable[Sample]) -> bool:
    return any(each.digests or each.target is not None for each in samples)


def sample_label(task: Task, id: int | str, epoch: int | None, filter: str) -> str:
    parts = [f"{task.id_label} {truncate(id)}"]
    if epoch is not None:
        parts.append(f"epoch {epoch}")
    if filter:
        parts.append(f"filter {truncate(filter)}")
    return ", ".join(parts)
