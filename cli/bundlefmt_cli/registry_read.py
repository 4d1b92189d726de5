"""The commands of a registry's readers, auditors and witnesses."""

from typing import Annotated

import bundlefmt
from bundlefmt import executor, registry, signing
from bundlefmt_cli import options, output
from bundlefmt_cli.parser import Argument, Option
from bundlefmt_cli.signing import Key, PassphraseFile, signer

Location = Annotated[str, Argument(metavar="LOCATION", help="A folder or an http(s):// URL.")]
Reference = Annotated[str, Argument(metavar="N[@V]", help="A name, with or without a version.")]
_TRUST = Option("--trust", metavar="FILE", help="The policy that names the log and its signers.")
Trust = Annotated[str | None, _TRUST]
NeededTrust = Annotated[str, _TRUST]


def _open(location: str, trust: str | None) -> "registry.Registry":
    with output.progress("Reading the log") as progress:
        return registry.Registry(location, trust=trust, progress=progress)


def _answer(resolved: "registry.Resolved", answer: str, json: bool) -> int:
    """Print the answer alone on standard output, and the checks behind it on standard error."""
    if json:
        output.json(resolved.to_json())
    else:
        output.findings(resolved.findings, output.remark)
        output.notes(resolved.notes)
        output.line(answer)
    return output.EXIT[resolved.status]


def list_releases(
    location: Location,
    name: Annotated[str | None, Argument(metavar="N", help="List only this name.")] = None,
    trust: Trust = None,
    json: options.Json = False,
) -> int:
    """List the releases, in log order.

    The registry's rules are checked. Whether the policy accepts a release is for `resolve` to say.

    Examples:
      bundlefmt registry list reg acme/gsm8k --trust trust.toml
    """
    with _open(location, trust) as opened:
        releases = list(opened.releases(name))
    if json:
        listing = {"origin": opened.origin, "size": opened.size}
        report = bundlefmt.Report(tuple(opened.findings)).to_json()
        output.json(report | listing | {"releases": [each.to_json() for each in releases]})
        return 0
    output.findings(opened.findings, output.remark)
    rows = [["INDEX", "RELEASE", "ID", "SUBMITTER", "STATE"]]
    for each in releases:
        who = "operator" if each.by_operator else signing.fingerprint(each.submitter)
        state = "revoked" if each.revoked else str(each.deprecation or "")
        rows.append([str(each.index), str(each), each.id, who, state])
    output.table(rows, right=[0])
    return 0


def resolve(
    location: Location, reference: Reference, trust: Trust = None, json: options.Json = False
) -> int:
    """Print the ID of a release.

    A name alone means its last release that is not deprecated or revoked.

    Examples:
      bundlefmt registry resolve https://acme.example/evals acme/gsm8k@1.0 --trust trust.toml
    """
    with _open(location, trust) as opened:
        resolved = opened.resolve(reference)
    return _answer(resolved, resolved.release.id, json)


def fetch(
    location: Location,
    reference: Reference,
    path: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Default: NAME-VERSION.bundle.")
    ] = None,
    trust: Trust = None,
    force: options.Force = False,
    allow_withheld: options.AllowWithheld = False,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    json: options.Json = False,
) -> int:
    """Download a release, verified, with its proof.

    Examples:
      bundlefmt registry fetch https://acme.example/evals acme/gsm8k --trust trust.toml
    """
    limits = options.limits(max_entries, max_size)
    with _open(location, trust) as opened, output.progress("Verifying") as progress:
        fetched = opened.fetch(
            reference,
            path,
            force=force,
            allow_withheld=allow_withheld,
            limits=limits,
            progress=progress,
        )
    return _answer(fetched, str(fetched.path), json)


def prove(
    location: Location,
    bundle: Annotated[str, Argument(metavar="BUNDLE", help="A bundle or folder.")],
    name: Annotated[
        str | None, Option(metavar="N[@V]", help="Which of its releases (default: the first).")
    ] = None,
    trust: Trust = None,
    json: options.Json = False,
) -> int:
    """Write BUNDLE.tlog-proof anew, with cosignatures.

    Examples:
      bundlefmt registry prove reg run.bundle --trust trust.toml
    """
    with bundlefmt.open(bundle) as tree, _open(location, trust) as opened:
        proved = opened.prove(tree, name)
    return _answer(proved, str(proved.path), json)


def audit(
    location: Location,
    trust: NeededTrust,
    log_only: Annotated[bool, Option("--log-only", help="Leave out the stored bundles.")] = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    max_entries: options.MaxEntries = None,
    max_size: options.MaxSize = None,
    json: options.Json = False,
) -> int:
    """Check every tile, signature, rule and bundle.

    Examples:
      bundlefmt registry audit https://acme.example/evals --trust trust.toml
    """
    limits = options.limits(max_entries, max_size)
    with executor(jobs, scheduler) as on, output.progress("Auditing") as progress:
        report = registry.audit(
            location,
            trust=trust,
            bundles=not log_only,
            limits=limits,
            executor=on,
            progress=progress,
        )
    return output.report(report, json)


def cosign(
    location: Location,
    trust: NeededTrust,
    key: Key,
    name: Annotated[str, Option(metavar="NAME", help="The witness's name, such as w1.example.")],
    path: Annotated[str, Option("--output", "-o", metavar="FILE", help="Where to write it.")],
    passphrase_file: PassphraseFile = None,
    force: options.Force = False,
    json: options.Json = False,
) -> int:
    """As a witness, cosign the log's checkpoint.

    The log must extend all that this machine has seen of it. Send FILE to the operator.

    Examples:
      bundlefmt registry cosign https://acme.example/evals --trust trust.toml \\
          --key witness.key --name w1.example -o w1.cosigned
    """
    loaded = signer(key, passphrase_file)
    report = registry.cosign(location, path, trust=trust, key=loaded, name=name, force=force)
    return output.report(report, json)
