"""`replay`: each reported number beside the one that the evidence gives."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any

import bundlefmt
from bundlefmt import Report, Status
from bundlefmt.replaying import Claim, ReplayReport
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Argument, Option, Trailing

_HEADINGS = ("task", "metric", "reported", "replayed", "level", "status", "samples")


def replay(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Bundles, URLs or folders.")],
    command: Annotated[
        list[str] | None,
        Trailing(metavar="COMMAND", help="After --, your own command to rerun with no model."),
    ] = None,
    results: Annotated[
        str | None,
        Option(metavar="DIR", help="Where COMMAND writes (default: a temporary folder)."),
    ] = None,
    claim: options.Claims = None,
    require: options.Require = None,
    dataset: options.Dataset = None,
    bootstrap: Annotated[
        bool, Option("--bootstrap", help="Repeat bootstrapped stderrs, however long they take.")
    ] = False,
    scorer: options.Scorer = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    id: options.Id = None,
    trust: options.Trust = None,
    name: options.Name = None,
    registry: options.Registry = None,
    allow_withheld: options.AllowWithheld = False,
    threads: options.Threads = None,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    json: options.Json = False,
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
    checks: dict[str, Any] = {
        "results": results,
        "claims": claim or (),
        "require": require,
        "dataset": dataset or (),
        "bootstrap": bootstrap,
        "scorer": scorer,
        "id": id,
        "trust": trust,
        "name": name,
        "registry": registry,
        "allow_withheld": allow_withheld,
        "limits": options.limits(max_entries, max_size),
        "threads": threads,
    }
    if options.is_one(paths, jobs, scheduler):
        with output.progress("Replaying") as progress:
            shown = None if command else progress  # The command has the terminal.
            report = bundlefmt.replay(paths[0], command or None, progress=shown, **checks)
        return output.report(report, as_json=True) if json else _show(report)
    if command:
        raise bundlefmt.UsageError("a rerun is of one bundle, on this machine")
    with bundlefmt.executor(jobs, scheduler) as on, output.progress("Replaying") as progress:
        reports = bundlefmt.replay_all(paths, executor=on, progress=progress, **checks)
    return output.reports(reports, json, _show_named)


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
    counts = Counter(claim.status for claim in report.claims if not claim.stderr)
    if counts:
        parts = [f"{counts[Status.PASSED]:,} of {counts.total():,} values reach {report.required}"]
        parts += [f"{counts[each]:,} {each}" for each in counts if each is not Status.PASSED]
        output.line(f"{output.LABEL[report.status]:<12}{', '.join(parts)}")
