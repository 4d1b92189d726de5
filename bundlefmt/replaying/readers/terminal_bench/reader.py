"""From a run's results, its metadata and its trials' own files to a task."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from bundlefmt.replaying import kit

HARNESS = "terminal-bench"

_LIMIT = kit.Reason(
    "claim.tests", "its verdicts follow from logged test results; the tests were not run again"
)
_UNRESOLVED = kit.Metric("failures", lambda scores: len(scores) - sum(scores))
_NO_FAILURE = (None, "unset", "none")


def read(job: kit.Job) -> Iterator[kit.Task | kit.Finding]:
    documents = job.files(".json")
    copies: dict[str, list[str]] = {}
    for path in documents:
        if {"trial_name", "is_resolved"} <= job.keys(path):  # It lies in RUN/TASK/TRIAL/.
            copies.setdefault("/".join(path.split("/")[:-3]), []).append(path)
    plans = {_run_of(path): path for path in job.files("run_metadata.json")}
    runs = [
        path
        for path in documents
        if {"results", "n_resolved"} <= job.keys(path)
        or {"results", "trial_name", "is_resolved"} <= job.keys(path)  # It is cut off.
        or (_run_of(path) in plans and kit.without_compression(path).endswith("results.json"))
    ]
    folders = Counter(map(posixpath.dirname, runs))
    own = {folder: copies.get(folder, []) for folder, count in folders.items() if count == 1}
    yield from job.each_file(runs, partial(_read_results, job, plans, own))
    for run, path in plans.items():
        if "n_concurrent_trials" in job.keys(path) and run not in map(_run_of, runs):
            yield kit.not_checked("log.unread", path, "is of a run whose results.json is not here")


def _read_results(
    job: kit.Job, plans: dict[str, str], copies: dict[str, list[str]], path: str
) -> Iterator[kit.Task | kit.Finding]:
    own = [each for each in copies.get(posixpath.dirname(path), ()) if each != path]
    return _read_run(job, path, plans.get(_run_of(path)), own)


def _run_of(path: str) -> str:
    return re.sub(r"(results|run_metadata)\.json\Z", "", kit.without_compression(path).lower())


def _read_run(
    job: kit.Job, path: str, plan_path: str | None, copies: list[str]
) -> Iterator[kit.Task | kit.Finding]:
    log = job.outline(path, "results")
    if "results" not in log:  # Another program's files may have these two names.
        return
    metadata = job.read(plan_path) if plan_path else {}
    verdicts = [(row["task_id"], bool(row["is_resolved"])) for row in log["results"]]
    for key, wanted in (("resolved_ids", True), ("unresolved_ids", False)):
        ids = Counter(id for id, is_resolved in verdicts if is_resolved is wanted)
        if key in log and (listed := Counter(log[key])) != ids:
            odd = kit.list_first((listed - ids) + (ids - listed))
            yield kit.failed("log.malformed", path, f"its {key} disagree with its trials on {odd}")
    parts = (metadata.get("dataset_name"), metadata.get("dataset_version"))
    yield kit.Task(
        name="@".join(filter(None, parts)) or HARNESS,
        source=path,
        harness=HARNESS,
        model=" with ".join(filter(None, map(metadata.get, ("agent_name", "model_name")))) or None,
        id_label="task",
        plan=_plan(metadata),
        reported=list(_reported(log, metadata)),
        scorers=[
            kit.Scorer(
                name="resolved",
                rules=[_resolved],
                compares=False,
                limit=_LIMIT,
                method="each verdict follows from the statuses of its tests",
            )
        ],
        samples=partial(_samples, job, log["results"], copies),
    )


def _plan(metadata: dict[str, Any]) -> kit.Plan:
    size, attempts = metadata.get("dataset_size"), metadata.get("n_attempts")
    if not size or not attempts:
        return kit.Plan()
    ids = metadata.get("task_ids") or ()  # They may be patterns, or more than were run.
    return kit.Plan(
        samples=size * attempts,
        ids=ids if len(ids) == size and not re.search(r"[*?\[]", "".join(ids)) else None,
        epochs=attempts,
        status="success" if metadata.get("end_time") else "unfinished",
    )


def _reported(log: dict[str, Any], metadata: dict[str, Any]) -> Iterator[kit.Reported]:
    """The metadata repeats some numbers, and either copy may be the one that is quoted."""
    mean = kit.METRICS["mean"]
    copies = [log, metadata]
    for name, metric in (
        ("accuracy", mean),
        ("n_resolved", kit.METRICS["sum"]),
        ("n_unresolved", _UNRESOLVED),
    ):
        for value in {repr(c[name]): c[name] for c in copies if c.get(name) is not None}.values():
            yield kit.Reported(name, value, metric, "resolved")
    rates = {(k, repr(v)): v for each in copies for k, v in (each.get("pass_at_k") or {}).items()}
    for (k, _), value in rates.items():
        reducer = kit.Reducer(f"pass@{k}", partial(kit.formulas.pass_at, int(k)))
        yield kit.Reported(f"pass@{k}", value, mean, "resolved", reducer=reducer)


def _samples(job: kit.Job, rows: Iterable[Any], copies: list[str]) -> Iterator[kit.Sample]:
    own_files = {posixpath.basename(posixpath.dirname(each)): each for each in copies}
    attempts: Counter[str] = Counter()
    for row in rows:
        id, trial, failure = row["task_id"], row["trial_name"], row.get("failure_mode")
        attempts[id] += 1
        numbered = re.search(r"\.(\d+)-of-\d+", trial)
        statuses = row.get("parser_results")
        yield kit.Sample(
            id=id,
            epoch=int(numbered[1]) if numbered else attempts[id],
            question=row["instruction"],
            prompt=[kit.Message("user", row["instruction"])],
            response=None,
            scores={"resolved": int(bool(row["is_resolved"]))},
            context=statuses,
            error=failure if statuses is None and failure not in _NO_FAILURE else None,
            stop_reason=None if failure in _NO_FAILURE else failure,
            cut_off=failure == "agent_timeout",
            conflicts=_differences(row, job.read(own_files[trial])) if trial in own_files else (),
        )


def _differences(row: dict[str, Any], copy: dict[str, Any]) -> list[kit.Conflict]:
    """A trial that was run again has another id, and may have overwritten the copy."""
    same_trial = all(row.get(key) == copy.get(key) for key in ("id", "uuid"))
    return [
        kit.Conflict(
            f"{key}, beside the trial's own file,", row.get(key), copy.get(key), same_trial
        )
        for key in ("is_resolved", "parser_results")
        if row.get(key) != copy.get(key)
    ]


def _resolved(sample: kit.Sample) -> int | kit.Conflict:
    statuses = sample.context
    if statuses == {} and sample.scores["resolved"]:  # The harness does take this for a pass.
        return kit.Conflict("the number of tests passed", 0, "at least 1", certain=False)
    return int(bool(statuses) and all(each == "passed" for each in statuses.values()))
