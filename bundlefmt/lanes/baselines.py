"""Baseline records: the structural floor, and live models beside it (spec/lanes.md, section 8)."""

import copy
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol

import msgspec

from bundlefmt.bundle.credentials import scan_bytes
from bundlefmt.errors import CheckError, UsageError
from bundlefmt.files import StrPath, write_file
from bundlefmt.findings import Note, Progress, not_checked
from bundlefmt.lanes import documents, driving, floor, scoring
from bundlefmt.lanes.cases import plan
from bundlefmt.lanes.definitions import Lane
from bundlefmt.lanes.documents import LIVE, STRUCTURAL, Answer
from bundlefmt.lanes.evidence import Json
from bundlefmt.lanes.running import error_notes, stepper
from bundlefmt.lanes.scoring import Score
from bundlefmt.text import jsons, shapes
from bundlefmt.text.decode import TextError

_LONGEST_NAME = 120
_CAVEAT = Note("lanes.structural", "", scoring.CAVEAT)


class BaselineModel(Protocol):
    """A model that answers in prose."""

    @property
    def model_id(self) -> str: ...

    def score_case(self, case: dict[str, Any], /) -> Mapping[str, Any]:
        """Return at least `passed`. Add the reply as `text`, and replay can score it again."""


@dataclass(frozen=True)
class Baseline:
    """A record on disk."""

    path: str
    model_id: str
    scores: tuple[Score, ...]
    notes: tuple[Note, ...] = ()

    def to_json(self) -> Json:
        return {
            "path": self.path,
            "model_id": self.model_id,
            "scores": [each.to_json() for each in self.scores],
            "notes": [note.to_json() for note in self.notes],
        }


def write_baseline(
    lanes: StrPath | Iterable[StrPath] = "all",
    model: BaselineModel | str | None = None,
    *,
    cases: StrPath | None = None,
    root: StrPath = "evals",
    force: bool = False,
    progress: Progress | None = None,
) -> list[Baseline]:
    """Write one record for each lane, in `root`/LANE/baselines, and return them.

    With no `model` it is the structural record, which stays as it is unless it differs and `force`
    is set. With one, or the "module:factory" of one, it is a live record, which replaces nothing.
    The model is given the cases in order.
    """
    planned = plan(lanes, cases)
    live = None if model is None else _checked(model)
    step = stepper(progress, sum(len(own) for _, own in planned))
    written = []
    for lane, own in planned:
        folder = os.path.join(root, lane.folder, "baselines")
        os.makedirs(folder, exist_ok=True)
        if live is None:
            written.append(_structural(lane, own, folder, force))
        else:
            written.append(_live(lane, own, folder, live, step))
    return written


def _checked(given: BaselineModel | str) -> BaselineModel:
    model: Any = given
    if isinstance(given, str):
        factory = driving.imported(given)
        errors: list[str] = []
        with driving.catching(errors.append):
            model = factory()
        if errors:
            raise UsageError(f"{given} cannot be made: {errors[0]}")
    name = getattr(model, "model_id", None)
    if not (isinstance(name, str) and name.strip() and hasattr(model, "score_case")):
        raise UsageError("a baseline model needs a model_id and score_case(case)")
    checked: BaselineModel = model
    return checked


def _record(kind: str, lane: Lane, model_id: str, scores: Sequence[Score]) -> Json:
    return {
        "kind": kind,
        "format": documents.RECORD_FORMAT + documents.VERSION,
        "version": lane.version,
        "timestamp": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
    } | documents.stated(lane, model_id, scores)


def _structural(lane: Lane, own: list[Json], folder: str, force: bool) -> Baseline:
    scores = floor.derive(lane, own)
    record = _record(STRUCTURAL, lane, floor.MODEL_ID, scores) | {"cases": own}
    path = os.path.join(folder, f"{lane.version}_{STRUCTURAL}.json")
    if not _holds(path, record):
        write_file(path, _screened(path, record), replace=force)
    return Baseline(path, floor.MODEL_ID, tuple(scores), (_CAVEAT,))


def _holds(path: str, record: Json) -> bool:
    """Tell whether a file is this record, written at any time."""
    with suppress(FileNotFoundError, TextError), open(path, "rb") as file:
        old = jsons.loads(file.read())
        return isinstance(old, dict) and old | {"timestamp": record["timestamp"]} == record
    return False


def _live(
    lane: Lane, own: list[Json], folder: str, model: BaselineModel, step: Callable[[], None]
) -> Baseline:
    answers = []
    for case in own:
        answers.append(_answer(model, case))
        step()
    if all(answer.error for answer in answers):  # That measures a connection, not a model.
        message = f"got no answer from {model.model_id}, so has no record: {answers[0].error}"
        raise CheckError(not_checked("lanes.no-answer", lane.name, message))
    rows = list(map(Answer.row, answers, own))
    scores = scoring.score(lane, rows)
    record = _record(LIVE, lane, model.model_id, scores)
    record |= {"cases": own, "answers": msgspec.to_builtins(answers)}
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", model.model_id)[:_LONGEST_NAME]
    stem = os.path.join(folder, f"{lane.version}_{name}_{record['timestamp']}")
    path = _write_beside(stem, _screened(stem + ".json", record))
    return Baseline(path, model.model_id, tuple(scores), (_CAVEAT, *error_notes(lane, rows)))


def _answer(model: BaselineModel, case: Json) -> Answer:
    errors: list[str] = []
    with driving.catching(errors.append):
        return shapes.convert(dict(model.score_case(copy.deepcopy(case))), Answer)
    return Answer(False, error=errors[0])


def _screened(path: str, record: Json) -> bytes:
    """Records get committed, and an error from a provider may quote the key."""
    data = documents.encoded(record)
    if faults := scan_bytes(path, data):
        raise CheckError(*faults)
    return data


def _write_beside(stem: str, data: bytes) -> str:
    """Write under the first free name. Taking a name is atomic, so writers may race."""
    paths = (f"{stem}.json" if number == 1 else f"{stem}-{number}.json" for number in count(1))
    while True:
        with suppress(FileExistsError):
            write_file(path := next(paths), data)
            return path
