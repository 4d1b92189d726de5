"""Writing the pins of a benchmark from one run of it."""

import os
from typing import Unpack

from bundlefmt.api.replay_request import ReplayOptions, ReplayRequest
from bundlefmt.errors import CheckError, UsageError
from bundlefmt.files import StrPath, check_can_write, write_file
from bundlefmt.findings import Report, Status, counted, not_checked, passed, unmet
from bundlefmt.replaying.pins.writing import pins_text


def pin(
    path: StrPath, output: StrPath, *, force: bool = False, **options: Unpack[ReplayOptions]
) -> Report:
    """Write a pins file that says what the benchmark of a run is, for `replay(pins=...)`.

    A run on a dummy model will do, since no score is pinned. The run is replayed first. Raises
    `CheckError`, and writes nothing, if anything in it fails or it has no samples.

    Args:
        path: The run: a bundle, a folder, one log or an archive.
        output: The TOML file to write.
        force: Replace `output` if it exists.
        **options: Those of `replay`. `claims` selects the tasks to pin.
    """
    if options.get("pins") is not None:
        raise UsageError("`pins=` is for checking a run, and `pin` writes a new file")
    request = ReplayRequest(**options)
    check_can_write(output, replace=force, source=path)
    request.take_fingerprints(None)
    replayed = request.run(path)
    report, found = replayed.report, replayed.evidence
    if report.status is Status.FAILED or unmet(replayed.checks) or replayed.id is None:
        raise CheckError(*report.findings)
    wanted = {claim.task for claim in report.claims}
    wanted |= {n for each in found.groups if each.group.name in wanted for n in each.group.members}
    found.tasks = [each for each in found.tasks if each.task.name in wanted]
    found.groups = [each for each in found.groups if each.group.name in wanted]
    text, notes = pins_text(found)
    if not text:
        message = "holds no task with samples, so there is nothing to pin"
        raise CheckError(
            not_checked("claim.none", os.fspath(path), message), *unmet(report.findings)
        )
    write_file(output, text.encode(), replace=force)
    pinned = {each.task.name for each in found.tasks} - {
        n.subject for n in notes if n.code == "pins.left-out"
    }
    written = passed("pins.written", os.fspath(output), f"pins {counted(len(pinned), 'task')}")
    return Report((written,), replayed.id, tuple(notes))
