"""From a job's result and its trials to a task for each agent and data set."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bundlefmt.replaying import kit
from bundlefmt.replaying.readers.harbor import metrics, trials
from bundlefmt.replaying.readers.harbor.trials import Trial

HARNESS = "harbor"

_LIMIT = kit.Reason(
    "claim.tests", "its rewards follow from logged test results; the tests were not run again"
)
_NO_TRIALS = kit.Reason(
    "claim.no-samples", "the folders of its trials are not here", "keep the job's whole folder"
)
_WHOLE_JOB = kit.Reason("claim.metric", "is a total over every agent and data set of the job")

Found = Iterator[kit.Task | kit.Finding | kit.Note]


def read(job: kit.Job) -> Found:
    by_folder: dict[str, list[str]] = {}
    results = job.files("result.json")
    for path in results:
        if "/" in path:
            by_folder.setdefault(posixpath.dirname(posixpath.dirname(path)), []).append(path)
    with_trials = {
        folder
        for folder, paths in by_folder.items()
        if any("task_checksum" in job.keys(path) for path in paths)
    }
    jobs = [path for path in job.files(".json") if "n_total_trials" in job.keys(path)]
    # A job's result that is cut off before its keys is known by its place.
    jobs += [p for p in results if not job.keys(p) and posixpath.dirname(p) in with_trials]
    own = {path: by_folder.get(posixpath.dirname(path), []) for path in jobs}
    sizes = {path: job.size(path, *own[path]) for path in jobs}
    yield from job.each_file(sizes, partial(_read_job, job, own))
    for folder in sorted(with_trials - set(map(posixpath.dirname, jobs))):
        message = "holds trials of Harbor, and not the result.json of their job"
        yield kit.not_checked("log.unread", folder or ".", message, required=False)


def _read_job(job: kit.Job, trials_of: dict[str, list[str]], path: str) -> Found:
    trial_paths = trials_of[path]
    result = job.read(path)
    found = [trials.parse(each, job.read(each)) for each in trial_paths]
    found = found or [trials.parse(path, each) for each in result.get("trial_results") or ()]
    found.sort(key=lambda trial: (trial.started, trial.name))
    stats, total = result["stats"], result["n_total_trials"]
    finished = result["finished_at"] is not None
    evals = stats.get("evals") or {}
    if others := [each.name for each in found if each.key not in evals]:
        message = f"reports nothing on {kit.counted(len(others), 'trial')} in its folder"
        yield kit.not_checked("log.unread", path, f"{message} ({kit.list_first(others)})")
    defect = None
    if finished and len(found) != total:
        message = f"the job has the results of {kit.counted(len(found), 'trial')}, not {total:,}"
        defect = kit.Reason("claim.incomplete", message)
    for key, own_stats in evals.items():
        own = [each for each in found if each.key == key]
        rewards = sorted({name for each in own for name in each.rewards or ()}) or ["reward"]
        reported = list(metrics.reported(own_stats, rewards, finished=finished))
        if not reported:
            yield kit.not_checked("log.not-scored", path, f"{key[:200]}: reports no metric")
        reported += _statistics(stats, own_stats, whole_job=len(evals) == 1)
        agent, _, dataset = key.rpartition("__")
        yield kit.Task(
            name=own[0].dataset if own else dataset,
            source=path,
            harness=HARNESS,
            model=agent.replace("__", " with ", 1),
            id_label="task",
            plan=kit.Plan(
                samples=total if len(evals) == 1 else len(_listed(own_stats)) or None,
                status="success" if finished else "unfinished",
            ),
            setup=kit.Setup(solver={k: v for each in own for k, v in each.allowances.items()}),
            reported=reported,
            scorers=[_scorer(job, own, rewards)],
            samples_file=posixpath.dirname(path) or ".",
            samples=partial(_samples, job, path, own, own_stats, rewards, defect)
            if found
            else _NO_TRIALS,
        )


def _scorer(job: kit.Job, own: list[Trial], rewards: list[str]) -> kit.Scorer:
    """The setup says whether test reports back the rewards, so that pins can demand them."""
    backed = [(each, _decide(trials.test_statuses(job, each), each.rewards)) for each in own]
    unbacked = [
        each for each, decided in backed if not decided and any((each.rewards or {}).values())
    ]
    has_reports = any(decided for _, decided in backed) and not unbacked
    method = "each reward is held to the verifier's reward file"
    return kit.Scorer(
        name="verifier",
        scores=rewards,
        rules=[_rewards],
        compares=False,
        limit=_LIMIT,
        method=f"{method} and test report" if has_reports else method,
        setup={"scorer": "verifier with test reports" if has_reports else "verifier"},
    )


def _statistics(
    stats: dict[str, Any], own_stats: dict[str, Any], *, whole_job: bool
) -> Iterator[kit.Reported]:
    total = kit.METRICS["sum"]
    for name in ("n_trials", "n_errors"):
        if name in own_stats:
            yield kit.Reported(name, own_stats[name], total, name, "statistic")
    for name in trials.USAGE:
        if stats.get(name) is not None:
            metric = total if whole_job else _WHOLE_JOB
            yield kit.Reported(name, stats[name], metric, name, "statistic")


def _listed(stats: dict[str, Any]) -> set[str]:
    """Return the names of the trials that the job's own lists have."""
    by_reward = [
        each for values in stats.get("reward_stats", {}).values() for each in values.values()
    ]
    return {
        name for each in (*by_reward, *stats.get("exception_stats", {}).values()) for name in each
    }


def _samples(
    job: kit.Job,
    path: str,
    own: list[Trial],
    stats: dict[str, Any],
    rewards: list[str],
    defect: kit.Reason | None,
) -> Iterator[kit.Sample | kit.Remarks]:
    listed = {
        (trial, name): float(value)
        for name, values in stats.get("reward_stats", {}).items()
        for value, names in values.items()
        for trial in names
    }
    attempts: Counter[str] = Counter()
    untested = 0
    for trial in own:
        attempts[trial.task] += 1
        counts = trial.rewards is not None and trial.valid is not False
        scores = _scores(trial, trial.rewards, rewards)
        tests = trials.test_statuses(job, trial)
        written = trials.written_rewards(job, trial)
        conflicts = [
            kit.Conflict(f"{name}, in the job's lists,", listed[trial.name, name], scores[name])
            for name in rewards
            if listed.get((trial.name, name), scores[name]) != scores[name] and counts
        ]
        conflicts += _contradictions(trial, written, tests)
        untested += counts and not _decide(tests, trial.rewards)
        usage = {"n_trials": counts, "n_errors": bool(trial.error), **trial.usage}
        yield kit.Sample(
            id=trial.task,
            epoch=attempts[trial.task],
            question=trial.checksum,
            file=trial.path,
            response=None,
            scores=usage | scores,
            context=_scores(
                trial, written if isinstance(written, dict) else trial.rewards, rewards
            ),
            conflicts=conflicts,
            error=trial.error or (None if counts else "the verifier gave no reward"),
            stop_reason=trial.error,
            cut_off=trial.error == "AgentTimeoutError",
        )
    names = Counter(each.name for each in own)
    if absent := sorted(_listed(stats) - names.keys()):
        defect = kit.Reason("claim.incomplete", f"the job lacks the trial {kit.list_first(absent)}")
    elif doubled := [name for name, count in names.items() if count > 1]:
        defect = kit.Reason("claim.doubled", f"the job has {kit.list_first(doubled)} twice")
    remarks = kit.Remarks(defect=defect)
    if untested:
        message = f"has {kit.counted(untested, 'trial')} whose reward no test report accounts for"
        remarks = replace(remarks, notes=[kit.Note("log.untested", path, message)])
    yield remarks


def _scores(trial: Trial, given: dict[str, Any] | None, rewards: list[str]) -> dict[str, Any]:
    if trial.valid is False:
        return dict.fromkeys(rewards, math.nan)
    return {name: (given or {}).get(name, 0) if trial.rewards else 0 for name in rewards}


def _decide(tests: list[tuple[str, str]] | None, rewards: dict[str, Any] | None) -> bool:
    """Tell whether the tests' statuses give the reward, by the usual rule of all or nothing."""
    passed = not any(status == "failed" for _, status in tests or ())
    return bool(tests) and list((rewards or {}).values()) == [passed]


def _contradictions(
    trial: Trial, written: Any, tests: list[tuple[str, str]] | None
) -> Iterator[kit.Conflict]:
    if written is not None and written != trial.rewards and (trial.rewards or not trial.error):
        yield kit.Conflict("its reward, beside the verifier's file,", trial.rewards, written)
    if trial.valid is False and trial.rewards and not trial.error:
        yield kit.Conflict("reward_valid", False, True)
    failures = [name for name, status in tests or () if status == "failed"]
    if failures and list((trial.rewards or {}).values()) == [1]:
        # Each task's own script gives the reward. Those of Terminal-Bench ask that every test pass.
        certain = trial.dataset.partition("/")[0] == "terminal-bench"
        yield kit.Conflict(f"its reward, though {failures[0][:80]} failed,", 1, 0, certain)


def _rewards(sample: kit.Sample) -> Any:
    return sample.context
