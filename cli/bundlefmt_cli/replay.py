"""`replay`: each reported number beside the one that the evidence gives."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import bundlefmt
from bundlefmt import Report, Status
from bundlefmt.replaying import Claim, ReplayReport
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Option, Trailing

_HEADINGS = ("task", "metric", "reported", "replayed", "level", "status", "samples")


def replay(
    *,
    paths: options.Paths,
    command: Annotated[
        list[str] | None,
        Trailing(metavar="COMMAND", help="After --, your own command to rerun with no model."),
    ] = None,
    results: Annotated[
        str | None,
        Option(metavar="DIR", help="Where COMMAND writes (default: a temporary folder)."),
    ] = None,
    claims: options.Claims,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    checks: options.Checks,
    folder: options.Folder,
    threads: options.Threads = None,
    limits: options.Limits,
    as_json: options.Json = False,
) -> int:
    """Check that the reported scores follow from the evidence.

    Reads the logs of lm-evaluation-harness and Inspect, claims.json for any other harness,
    and studies, receipts and lanes. No model is called, and no code from the bundle is run.

    Levels:
      recomputed  the number is the aggregate of the per-sample scores
      rescored    and each of those follows from the response and the target
      rerun       your COMMAND wrote the same number from the recorded model calls;
                  with a COMMAND, this is the default

    Examples:
      bundlefmt replay run.bundle
      bundlefmt replay results/ --claim 'gsm8k/*' --require recomputed
      bundlefmt replay run.bundle -- inspect eval task.py --model openai/m --log-dir {results}
    """
    checks |= claims | folder | {"results": results, "limits": limits, "threads": threads}
    if options.is_one(paths, jobs, scheduler):
        with output.progress("Replaying") as progress:
            shown = None if command else progress  # The command has the terminal.
            report = bundlefmt.replay(paths[0], command or None, progress=shown, **checks)
        return output.report(report, as_json=True) if as_json else _show(report)
    if command:
        raise bundlefmt.UsageError("a rerun is of one bundle, on this machine")
    with bundlefmt.executor(jobs, scheduler) as on, output.progress("Replaying") as progress:
        reports = bundlefmt.replay_all(paths, executor=on, progress=progress, **checks)
    return output.reports(reports, as_json, _show_named)


def _show_named(path: str, report: Report) -> None:
    output.line(f"{path}:")
    if isinstance(report, ReplayReport):
        _show(report)
    else:
        output.findings(report.findings)
    output.line()


def _show(report: ReplayReport) -> int:
    output.notes(report.notes)
    for source, claims in groupby(report.claims, lambda each: each.source):
        _table(source, list(claims))
    # The tables say which claims hold.
    output.findings(each for each in report.findings if each.code != "claim.holds")
    _summary(report)
    return output.exit_of(report)


def _table(source: str, claims: Sequence[Claim]) -> None:
    output.line(source + (f" ({claims[0].model})" if claims[0].model else ""))
    output.table([_HEADINGS, *map(_row, claims)], right=(2, 3))
    for each in claims:
        if each.method and not each.stderr:
            output.line(f"{each.name}: {each.method}")
    output.line()


def _row(claim: Claim) -> tuple[str, ...]:
    numbers = [_number(claim.reported), _number(claim.replayed)]
    differ = claim.status is Status.FAILED and claim.reported != claim.replayed
    if differ and numbers[0] == numbers[1]:  # Do not round a difference away.
        numbers = [repr(claim.reported), repr(claim.replayed)]
    level = "-" if claim.level == "not checked" else claim.level
    return (
        claim.task,
        claim.metric,
        *numbers,
        level,
        output.LABEL[claim.status],
        str(claim.coverage),
    )


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.4g}"


def _summary(report: ReplayReport) -> None:
    if report.dataset:
        output.line(f"{'dataset':<12}{report.dataset}")
    if report.id:
        output.line(f"{'id':<12}{report.id}")
    values = [claim for claim in report.claims if not claim.stderr] or report.claims
    counts = Counter(claim.status for claim in values)
    if counts:
        parts = [f"{counts[Status.PASSED]:,} of {counts.total():,} values reach {report.required}"]
        parts += [f"{counts[each]:,} {each}" for each in counts if each is not Status.PASSED]
        if len(parts) == 1 and not report:
            parts.append("but see the findings above")
        if short := sum(c.coverage.scored < (c.coverage.planned or 0) for c in values):
            parts.append(f"{short:,} on fewer samples than were planned")
        output.line(f"{output.LABEL[report.status]:<12}{', '.join(parts)}")
