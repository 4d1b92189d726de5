"""Running the readers, and checking each thing that they yield."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from bundlefmt.errors import CheckError
from bundlefmt.findings import Finding, Note, Status, not_checked
from bundlefmt.replaying.engine import sharing
from bundlefmt.replaying.engine.groups import CheckedGroup, check_group
from bundlefmt.replaying.engine.settings import Settings
from bundlefmt.replaying.engine.tasks import CheckedClaim, CheckedTask, check_task
from bundlefmt.replaying.engine.with_code import go_further
from bundlefmt.replaying.job import Job, Reader
from bundlefmt.replaying.model import Group, Task
from bundlefmt.replaying.results import Claim, Level, Reason
from bundlefmt.replaying.verdict import Figure, list_first, rounding_margin

UNREAD = "log.unread"
"""A reader yields this finding for a file that looks like a log. It stands if no other reads it."""

_CONTAINER = re.compile(r"(?i)\.(bundle|zip|tar|tgz|tar\.\w+)\Z")


@dataclass
class Evidence:
    """All that came of the readers' work on one tree."""

    claims: list[Claim] = field(default_factory=list)
    statistics: list[Claim] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    tasks: list[CheckedTask] = field(default_factory=list)
    groups: list[CheckedGroup] = field(default_factory=list)

    def add_claims(self, checked: Iterable[CheckedClaim]) -> None:
        for each in checked:
            (self.statistics if each.statistic else self.claims).append(each.claim)

    def absorb(self, other: "Evidence", folder: str) -> None:
        """Add the evidence of another tree, as if its files lay in `folder` of this one."""

        def moved(claim: Claim) -> Claim:
            mismatches = tuple(replace(m, file=f"{folder}/{m.file}") for m in claim.mismatches)
            return replace(claim, source=f"{folder}/{claim.source}", mismatches=mismatches)

        self.claims += map(moved, other.claims)
        self.statistics += map(moved, other.statistics)
        self.findings += (replace(f, subject=f"{folder}/{f.subject}") for f in other.findings)
        self.notes += (replace(note, subject=f"{folder}/{note.subject}") for note in other.notes)
        parts: list[CheckedTask | CheckedGroup] = [*other.tasks, *other.groups]
        for checked in parts:
            checked.claims = [replace(each, claim=moved(each.claim)) for each in checked.claims]
            checked.source = f"{folder}/{checked.source}"
        self.tasks += other.tasks
        self.groups += other.groups


def gather(job: Job, readers: Iterable[Reader], settings: Settings | None = None) -> Evidence:
    """Run each reader on the tree. Its tasks are checked as it yields them."""
    settings = settings or Settings()
    found = Evidence()
    by_source: dict[str, dict[str, CheckedTask]] = {}
    with settings.processes, _sharing(job, settings):
        for reader in readers:
            try:
                for item in reader(job):
                    if isinstance(item, Task | CheckedTask):  # Another process may have checked it.
                        checked = _checked(item, settings)
                        by_source.setdefault(checked.source, {})[checked.task.name] = checked
                        found.tasks.append(checked)
                        found.add_claims(checked.claims)
                        found.notes += checked.notes
                    elif isinstance(item, Group):
                        claims = list(check_group(item, by_source.get(item.source, {})))
                        found.groups.append(CheckedGroup(item, item.source, claims))
                        found.add_claims(claims)
                    elif isinstance(item, Claim):
                        found.claims.append(_check_ready_made(item))
                    elif isinstance(item, Finding):
                        found.findings.append(item)
                    else:
                        found.notes.append(item)
            except CheckError as error:
                found.findings.extend(error.findings)
    _account_for_files(job, found)
    return found


@contextmanager
def _sharing(job: Job, settings: Settings) -> Iterator[None]:
    """Let the readers share their parts among processes, where the caller's needs allow it."""
    if settings.processes.limit > 1:
        sharing.find_keys(job, settings.processes)
        # Each run of scoring code may take gigabytes, so one runs at a time.
        if not settings.keep_tasks and not settings.code:
            job._sharer = partial(sharing.share, job, settings)
    try:
        yield
    finally:
        job._sharer = None


def _checked(task: Task | CheckedTask, settings: Settings) -> CheckedTask:
    return go_further(check_task(task, settings), settings) if isinstance(task, Task) else task


def _check_ready_made(claim: Claim) -> Claim:
    """Hold a claim that a reader says has passed to its own figures."""
    if claim.status is not Status.PASSED or claim.level is Level.NONE:
        return claim
    if claim.replayed is None:
        reason = Reason("claim.metric", "its reader gave no figure to compare it with")
        return replace(claim, status=Status.NOT_CHECKED, level=Level.NONE, reason=reason)
    if not Figure({"": claim.replayed}).fits(claim.reported, rounding_margin(claim.reported, 2)):
        message = f"is reported as {claim.reported!r}, but the samples give {claim.replayed!r}"
        reason = Reason("claim.value", message)
        return replace(claim, status=Status.FAILED, level=Level.NONE, reason=reason)
    if wrong := [each.sample for each in claim.mismatches if each.certain]:
        message = f"rests on samples that do not follow from the evidence ({list_first(wrong)})"
        return replace(claim, status=Status.FAILED, reason=Reason("claim.samples", message))
    return claim


def _account_for_files(job: Job, found: Evidence) -> None:
    """Drop `log.unread` for the files that some reader did read, and name unopened archives."""
    read = {claim.source for claim in (*found.claims, *found.statistics)}
    read |= {checked.task.samples_file for checked in found.tasks}
    read |= {each.subject for each in found.findings if each.code != UNREAD}
    found.findings = [f for f in found.findings if f.code != UNREAD or f.subject not in read]
    if job.attachments:  # A protocol has read the tree, with the bundles that belong to it.
        return
    for path in filter(_CONTAINER.search, job.tree.paths):
        message, hint = "is an archive, and was not looked into", "name it to replay what it holds"
        found.findings.append(not_checked("log.nested", path, message, hint, required=False))
