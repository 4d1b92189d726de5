"""`verify` and `extract`."""

from typing import Annotated, Any

import bundlefmt
from bundlefmt import Report
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Argument, Option


def verify(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Bundles, URLs or folders.")],
    id: options.Id = None,
    trust: options.Trust = None,
    name: options.Name = None,
    registry: options.Registry = None,
    proof: Annotated[
        str | None,
        Option(metavar="FILE", help="PATH is one file, and this its proof from `prove`."),
    ] = None,
    allow_withheld: options.AllowWithheld = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    hash: options.Hash = None,
    exclude: options.Exclude = None,
    all_files: options.All = False,
    follow_symlinks: options.FollowSymlinks = False,
    threads: options.Threads = None,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Check that a bundle is whole, and who signed it.

    Anyone can make a bundle that is whole. Only --id or --trust shows that it is the one you mean.

    Examples:
      bundlefmt verify run.bundle
      bundlefmt verify run.bundle --trust trust.toml
      bundlefmt verify results/ --id "$(bundlefmt id run.bundle)"
      bundlefmt verify results.json --proof results.json.proof --trust key.pub
      bundlefmt verify 's3://evidence/*.bundle' --jobs 8
    """
    checks: dict[str, Any] = {
        "id": id,
        "trust": trust,
        "name": name,
        "registry": registry,
        "allow_withheld": allow_withheld,
        "hash": hash,
        "exclude": exclude or (),
        "all_files": all_files,
        "follow_symlinks": follow_symlinks,
        "limits": options.limits(max_entries, max_size),
        "threads": threads,
    }
    if options.is_one(paths, jobs, scheduler):
        with output.progress("Verifying") as progress:
            report = bundlefmt.verify(paths[0], proof=proof, progress=progress, **checks)
        return _show(paths[0], report, as_json)
    if proof:
        raise bundlefmt.UsageError("--proof is for one file")
    with bundlefmt.executor(jobs, scheduler) as on, output.progress("Verifying") as progress:
        reports = bundlefmt.verify_all(paths, executor=on, progress=progress, **checks)
    return output.reports(reports, as_json, _show)


def extract(
    bundle: options.File,
    target: Annotated[str, Argument(metavar="DEST", help="A new or empty folder.")],
    id: options.Id = None,
    trust: options.Trust = None,
    name: options.Name = None,
    registry: options.Registry = None,
    allow_withheld: options.AllowWithheld = False,
    threads: options.Threads = None,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Write the files of a bundle into a new folder, verified.

    The folder appears only when every check has held. Nothing is ever overwritten.

    Examples:
      bundlefmt extract run.bundle run/
      bundlefmt extract run.bundle run/ --trust trust.toml
    """
    with output.progress("Extracting") as progress:
        report = bundlefmt.extract(
            bundle,
            target,
            id=id,
            trust=trust,
            name=name,
            registry=registry,
            allow_withheld=allow_withheld,
            limits=options.limits(max_entries, max_size),
            threads=threads,
            progress=progress,
        )
    return _show(bundle, report, as_json)


def _show(path: str, report: Report, as_json: bool = False) -> int:
    if report.id and not as_json:
        output.line(f"{path}: {report.id}")
    return output.report(report, as_json)
