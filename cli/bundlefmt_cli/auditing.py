"""`report`, `withhold`, `restore`, `prove` and `export`."""

from typing import Annotated

import bundlefmt
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Argument, Option
from bundlefmt_cli.signing import PassphraseFile, signer


def report(
    path: options.Path,
    out: options.Output,
    force: options.Force = False,
    claim: options.Claims = None,
    require: options.Require = None,
    dataset: options.Dataset = None,
    scorer: options.Scorer = None,
    id: options.Id = None,
    trust: options.Trust = None,
    name: options.Name = None,
    registry: options.Registry = None,
    allow_withheld: options.AllowWithheld = False,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Verify and replay, and write the result as one HTML page that makes no request.

    The page is written whatever the verdict, which the exit status gives.

    Examples:
      bundlefmt report run.bundle -o report.html --trust trust.toml
    """
    with output.progress("Replaying") as progress, output.force_hint():
        result = bundlefmt.write_report(
            path,
            out,
            force=force,
            claims=claim or (),
            require=require,
            dataset=dataset or (),
            scorer=scorer,
            id=id,
            trust=trust,
            name=name,
            registry=registry,
            allow_withheld=allow_withheld,
            limits=options.limits(max_entries, max_size),
            progress=progress,
        )
    if as_json:
        return output.report(result, as_json)
    output.line(f"{output.LABEL[result.status]:<12}{path}: see {out}")
    return output.exit_of(result)


def withhold(
    path: options.Path,
    globs: Annotated[list[str], Argument(metavar="GLOB...", help="The files to leave out.")],
    out: options.Output,
    force: options.Force = False,
    hash: options.Hash = None,
    follow_symlinks: options.FollowSymlinks = False,
    allow_secret: options.AllowSecret = None,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Write a bundle without some files' bytes. Its ID, signatures and log proof stay valid.

    Names, sizes and digests stay too, and a digest confirms a guess at a short file.

    Examples:
      bundlefmt withhold run.bundle 'questions/*' -o public.bundle
      bundlefmt withhold weights/ '*' -o weights.bundle    # a manifest, for `diff`
    """
    with output.progress("Writing") as progress, output.force_hint():
        result = bundlefmt.withhold(
            path,
            globs,
            out,
            force=force,
            hash=hash,
            follow_symlinks=follow_symlinks,
            allow_secrets=allow_secret or (),
            limits=options.limits(max_entries, max_size),
            progress=progress,
        )
    return output.report(result, as_json)


def restore(
    bundle: options.File,
    folder: Annotated[str, Argument(metavar="DIR", help="Holds the files, under any names.")],
    out: options.Output,
    force: options.Force = False,
    follow_symlinks: options.FollowSymlinks = False,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Put withheld files back into a bundle. Exit 3 if some are still withheld.

    Examples:
      bundlefmt restore public.bundle questions/ -o run.bundle
    """
    with output.progress("Writing") as progress, output.force_hint():
        result = bundlefmt.restore(
            bundle,
            folder,
            out,
            force=force,
            follow_symlinks=follow_symlinks,
            limits=options.limits(max_entries, max_size),
            progress=progress,
        )
    return output.report(result, as_json)


def prove(
    bundle: options.File,
    path: Annotated[str, Argument(metavar="PATH", help="A path that `ls` prints.")],
    out: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Default: its name, and .proof.")
    ] = None,
    force: options.Force = False,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Write a short proof that one file belongs to a bundle's ID. It shows no other name.

    Examples:
      bundlefmt prove run.bundle results.json
      bundlefmt cat run.bundle results.json > results.json
      bundlefmt verify results.json --proof results.json.proof --trust key.pub
    """
    limits = options.limits(max_entries, max_size)
    with output.progress("Hashing") as progress, output.force_hint():
        result = bundlefmt.prove(bundle, path, out, force=force, limits=limits, progress=progress)
    return output.report(result, as_json)


def export(
    path: options.Path,
    format: Annotated[str, Option(metavar="F", help="tar, checksums or in-toto.")],
    out: options.Output,
    key: Annotated[str | None, Option(metavar="KEY", help="Signs an in-toto statement.")] = None,
    passphrase_file: PassphraseFile = None,
    force: options.Force = False,
    id: options.Id = None,
    trust: options.Trust = None,
    allow_withheld: options.AllowWithheld = False,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    as_json: options.Json = False,
) -> int:
    """Verify a bundle, then write it in a form that other tools read.

    Examples:
      bundlefmt export run.bundle --format tar -o run.tar
      bundlefmt export run.bundle --format checksums -o SHA256SUMS
      bundlefmt export run.bundle --format in-toto --key release.key -o run.intoto.jsonl
    """
    signing = signer(key, passphrase_file) if key else None
    with output.progress("Verifying") as progress, output.force_hint():
        result = bundlefmt.export(
            path,
            out,
            format=format,
            key=signing,
            force=force,
            id=id,
            trust=trust,
            allow_withheld=allow_withheld,
            limits=options.limits(max_entries, max_size),
            progress=progress,
        )
    return output.report(result, as_json)
