"""Verify and extract, and the checks that come first in every job on a bundle."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Unpack

from bundlefmt.api import opening
from bundlefmt.api.opening import FolderOptions
from bundlefmt.bundle import ids
from bundlefmt.bundle.limits import DEFAULT_LIMITS, Limits
from bundlefmt.bundle.reader import Bundle
from bundlefmt.bundle.tree import Tree
from bundlefmt.bundle.verify import check_contents, check_withheld
from bundlefmt.errors import CheckError, demand
from bundlefmt.files import StrPath
from bundlefmt.findings import (
    Finding,
    Progress,
    Report,
    counted,
    not_checked,
    passed,
)

if TYPE_CHECKING:
    from bundlefmt.signing.policy import Policy


def verify(
    path: StrPath,
    *,
    id: str | None = None,
    trust: "Policy | StrPath | None" = None,
    name: str | None = None,
    registry: StrPath | None = None,
    proof: StrPath | None = None,
    allow_withheld: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
    **folder: Unpack[FolderOptions],
) -> Report:
    """Check that a bundle is whole, that it has `id`, and that `trust` accepts its signers.

    A bundle that is whole may still be anyone's: only `id` or `trust` ties it to what you expect,
    and a folder has nothing else to be checked against. Input that is wrong gives a false report;
    only `UsageError` and `OSError` are raised. With `proof`, which `prove` wrote, `path` is one
    file of a bundle. A folder is read with the options of `open`.
    """
    try:
        id = None if id is None else ids.parse(id)
        if proof is not None:
            from bundlefmt.api.disclosure import verify_member

            return verify_member(path, proof, id, trust, name, registry)
        tree = opening.open_for(id, path, limits, threads, progress, **folder)
    except CheckError as error:
        return Report(error.findings)
    with tree:
        findings = check_identity(tree, id, trust, name, registry)
        if isinstance(tree, Bundle):
            findings = check_contents(tree, threads, progress) + findings
            findings += check_withheld(tree, allow_withheld)
        elif id is None and trust is None:
            message = "is a folder, and there is nothing to compare it with"
            hint = "give --id or --trust, or use `bundlefmt diff BUNDLE FOLDER`"
            findings.insert(0, not_checked("folder.unpinned", tree.source, message, hint))
        return Report(tuple(findings), tree.id, tree.notes)


def extract(
    path: StrPath,
    target: StrPath,
    *,
    id: str | None = None,
    trust: "Policy | StrPath | None" = None,
    name: str | None = None,
    registry: StrPath | None = None,
    allow_withheld: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Write a bundle's files into `target`, which must be new or empty, checking as `verify` does.

    Raises `CheckError` unless every check holds. After any error nothing is left behind.
    """
    from bundlefmt.bundle.extract import extract as write_files

    id = None if id is None else ids.parse(id)
    with opening.open_bundle(os.fsdecode(path), limits) as bundle:
        findings = check_identity(bundle, id, trust, name, registry)
        findings += check_withheld(bundle, allow_withheld)
        demand(findings)
        findings = write_files(bundle, target, threads, progress) + findings
        written = counted(sum(not entry.withheld for entry in bundle), "file")
        findings.append(passed("extract.written", os.fspath(target), f"holds the {written}"))
        return Report(tuple(findings), bundle.id)


@contextmanager
def checked(
    path: StrPath,
    *,
    id: str | None = None,
    trust: "Policy | StrPath | None" = None,
    name: str | None = None,
    registry: StrPath | None = None,
    allow_withheld: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
    **folder: Unpack[FolderOptions],
) -> Iterator[tuple[Tree, list[Finding]]]:
    """Open a bundle or folder once, for a job that may begin only if `verify`'s checks hold.

    Yields the tree and the findings so far. Raises `CheckError`.
    """
    id = None if id is None else ids.parse(id)
    with opening.open_for(id, path, limits, threads, progress, **folder) as tree:
        findings = check_identity(tree, id, trust, name, registry)
        demand(findings)
        if isinstance(tree, Bundle):
            findings = check_contents(tree, threads, progress) + findings
            findings += check_withheld(tree, allow_withheld)
            demand(findings)
        yield tree, findings


def check_identity(
    found: Tree | tuple[str, str],
    id: str | None,
    trust: "Policy | StrPath | None",
    name: str | None,
    registry: StrPath | None,
) -> list[Finding]:
    """Check that a tree, or an ID with the file that gives it, is the one that the caller means."""
    actual, source = (found.id, found.source) if isinstance(found, Tree) else found
    findings = []
    if id is not None:
        known = isinstance(found, Tree) and opening.compare_id(found, id)
        findings.append(known or ids.compare(actual, id, source))
    if trust is None and name is None and registry is None:
        message = "no signer was checked; --trust FILE does that"
        return [*findings, not_checked("signer.unchecked", source, message, required=False)]
    from bundlefmt.api.trust import check_trust

    try:
        return findings + check_trust(actual, source, trust=trust, name=name, registry=registry)
    except CheckError as error:
        return [*findings, *error.findings]
