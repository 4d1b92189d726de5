"""Verifying a study from wherever its files are. Nothing is written."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from bundlefmt.bundle.reader import Bundle
from bundlefmt.bundle.verify import check_contents, check_withheld
from bundlefmt.errors import CheckError, UsageError
from bundlefmt.files import StrPath
from bundlefmt.findings import Progress, Report, not_checked
from bundlefmt.study import scoring
from bundlefmt.study.check import Check, File, Files, StudyReport
from bundlefmt.study.documents import PREDECLARATION
from bundlefmt.study.places import Disk, Place, Within

if TYPE_CHECKING:
    from concurrent.futures import Executor


def verify(
    study: StrPath | None = None,
    *,
    predeclaration: StrPath | None = None,
    evidence: StrPath | None = None,
    bundle_root: StrPath | None = None,
    publication: StrPath | None = None,
    reality_gate_publication: StrPath | None = None,
    scorer: scoring.Command | None = None,
    trust: StrPath | None = None,
    registry: StrPath | None = None,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
) -> StudyReport:
    """Check every binding, replay every bundle, and regenerate the publication.

    `study` is a study folder, or a bundle of one; the next five name its parts one by one.
    `scorer` is your own command for a scorer that is not built in. With `trust` the plan must be
    signed, and with `registry` it must stand in that log ahead of the evidence. With an
    `executor`, its workers check the bundles of a folder.
    """
    check = Check(scoring.command_of(scorer), progress, executor)
    parts = {
        "predeclaration": _file(predeclaration),
        "evidence": _file(evidence),
        "publication": _file(publication),
        "gate": _file(reality_gate_publication),
    }
    with ExitStack() as stack:
        if study is not None:
            try:
                files = Files.of(_open(os.fspath(study), stack))
            except CheckError as error:
                return StudyReport(error.findings)
        elif parts["predeclaration"]:
            beside = parts["evidence"][0] if parts["evidence"] else None
            files = Files(parts["predeclaration"], None, None, beside, None)
        else:
            raise UsageError("there is nothing to verify", "name a study, or its --predeclaration")
        files = replace(files, **{part: file for part, file in parts.items() if file})  # type: ignore[arg-type]
        if bundle_root is not None:
            os.listdir(bundle_root)  # Raises if there is no such folder.
            files = replace(files, bundles=Disk(os.fspath(bundle_root)))
        if not files.predeclaration[0].has(files.predeclaration[1]):
            raise UsageError(f"{study} has no {PREDECLARATION}, so it is no declared study")
        check.run(files)
        if check.plan and (trust or registry):
            from bundlefmt.study.logged import check_standing

            evidence_identity = check.table.identity if check.table else None
            place = files.predeclaration[0]
            check.findings += check_standing(check.plan, evidence_identity, place, trust, registry)
        elif check.plan:
            message = "no signer and no log was checked; --trust and --registry do that"
            unchecked = not_checked("study.order", check.plan.name, message, required=False)
            check.findings.append(unchecked)
    return check.report()


def _file(path: StrPath | None) -> File | None:
    if path is None:
        return None
    open(path, "rb").close()  # A file that was named must be there.
    folder, name = os.path.split(os.fspath(path))
    return Disk(folder), name


def _open(path: str, stack: ExitStack) -> Place:
    if os.path.isdir(path):
        return Disk(path)
    bundle = stack.enter_context(Bundle(path))
    report = Report((*check_contents(bundle), *check_withheld(bundle, allow=False)))
    if not report:
        raise CheckError(*report.findings)
    return Within(bundle, label=f"{path}/")
