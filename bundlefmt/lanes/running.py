"""Running lanes on a system, and sealing what it did."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from bundlefmt.bundle.pack import seal
from bundlefmt.files import StrPath, check_free
from bundlefmt.findings import Finding, Note, Progress, Report, failed, not_checked, passed
from bundlefmt.lanes import documents, driving, scoring, traces
from bundlefmt.lanes.cases import key, plan
from bundlefmt.lanes.definitions import Lane, Metric
from bundlefmt.lanes.driving import System
from bundlefmt.lanes.evidence import Json
from bundlefmt.lanes.scoring import Score, State
from bundlefmt.lanes.traces import Row

_NO_NUMBER = {
    State.NOT_APPLICABLE: "has no number: it has no cases, or guards evidence that is absent",
    State.LIVE_ONLY: "has no number: the system gives nothing to measure it by",
}


@dataclass(frozen=True)
class LaneReport(Report):
    """A report that is true if every sub-metric was measured and meets its threshold."""

    scores: tuple[Score, ...] = ()

    def to_json(self) -> Json:
        return super().to_json() | {"scores": [each.to_json() for each in self.scores]}


def run(
    lanes: StrPath | Iterable[StrPath],
    system: str | Callable[[], System],
    *,
    cases: StrPath | None = None,
    output: StrPath | None = None,
    model_id: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> LaneReport:
    """Score a system, and seal cases, traces and metrics as `output` whether or not it passes.

    A lane is a built-in name, "all", or a TOML file. `system` makes a fresh instance each time it
    is called; it may be given as "module:factory". `cases` replaces the lane's own. Raises
    `CheckError` for bad cases before the system is called.
    """
    planned = plan(lanes, cases)
    if output is not None:
        check_free(output, replace=force)
    factory = driving.imported(system) if isinstance(system, str) else system
    name = model_id or getattr(factory, "__name__", type(factory).__name__)
    step = stepper(progress, sum(len(own) * lane.runs for lane, own in planned))
    files: dict[str, bytes] = {}
    scores: list[Score] = []
    notes: list[Note] = []
    for lane, own in planned:
        kept = driving.drive(lane, own, factory, step)
        rows = list(map(traces.row_of, own, kept))
        scores += (scored := scoring.score(lane, rows))
        notes += error_notes(lane, rows)
        head = {"kind": documents.RESULT_KIND, "version": documents.VERSION}
        result = documents.encoded(head | documents.stated(lane, name, scored))
        files[f"{lane.name}/{documents.RESULT}"] = result
        files[f"{lane.name}/{documents.CASES}"] = documents.encoded_lines(own)
        files[f"{lane.name}/{documents.TRACES}"] = documents.encoded_lines(kept)
    id = None if output is None else seal(files, output, force=force)
    metrics = (metric for lane, _ in planned for metric in lane.metrics)
    return LaneReport(tuple(map(_finding, scores, metrics)), id, tuple(notes), tuple(scores))


def stepper(progress: Progress | None, total: int) -> Callable[[], None]:
    done = count(1)
    return lambda: progress(next(done), total) if progress else None


def error_notes(lane: Lane, rows: Sequence[Row]) -> Iterator[Note]:
    for row in rows:
        if row.error is not None:
            subject = f"{lane.name}/{key(lane, row.case)}"
            yield Note("lanes.raised", subject, f"counts as failed: {row.error}")


def _finding(score: Score, metric: Metric) -> Finding:
    subject = f"{score.lane}/{score.metric}"
    if score.state is State.STRUCTURAL_ZERO:
        message = f"has no typed evidence to score; it checks {', '.join(metric.checks)}"
        return failed("lanes.absent", subject, message, scoring.CAVEAT)
    if score.state in _NO_NUMBER:
        return not_checked("lanes.unmeasured", subject, _NO_NUMBER[score.state])
    if score.passed:
        return passed("lanes.met", subject, f"{score} is {score.passes}")
    return failed("lanes.missed", subject, f"{score} is not {score.passes}")
