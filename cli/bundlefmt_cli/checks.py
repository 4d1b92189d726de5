"""`verify` and `extract`."""

from typing import Annotated, Any

import bundlefmt
from bundlefmt import Report
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Argument


def verify(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Bundles or folders.")],
    id: options.Id = None,
    trust: options.Trust = None,
    name: options.Name = None,
    registry: options.Registry = None,
    allow_withheld: options.AllowWithheld = False,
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
    """

    def check(path: str) -> Report:
        with output.progress("Verifying") as progress:
            return bundlefmt.verify(
                path,
                id=id,
                trust=trust,
                name=name,
                registry=registry,
                allow_withheld=allow_withheld,
                hash=hash,
                exclude=exclude or (),
                all_files=all_files,
                follow_symlinks=follow_symlinks,
                limits=options.limits(max_entries, max_size),
                threads=threads,
                progress=progress,
            )

    if len(paths) == 1:
        return _show(paths[0], check(paths[0]), as_json)
    exits = set()
    results: list[dict[str, Any]] = []
    for path in paths:
        try:
            report = check(path)
        except OSError as error:  # One path that cannot be read does not stop the rest.
            exits.add(output.error(error, as_json=False))
            results.append({"path": path, **output.error_json(error)})
        else:
            exits.add(output.EXIT[report.status] if as_json else _show(path, report, False))
            results.append({"path": path, **report.to_json()})
    worst = min(exits - {0}, default=0)
    if as_json:
        status = {0: "passed", 1: "failed"}.get(worst, "not checked")
        findings = [finding for result in results for finding in result["findings"]]
        output.json({"ok": worst == 0, "status": status, "findings": findings, "results": results})
    return worst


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


def _show(path: str, report: Report, as_json: bool) -> int:
    if report.id and not as_json:
        output.line(f"{path}: {report.id}")
    return output.report(report, as_json)
