"""Questions to a registry. Each answer rests on checked entries alone (spec/registry.md, 6.2)."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Self

from bundlefmt.bundle import ids
from bundlefmt.bundle.limits import DEFAULT_LIMITS, Limits
from bundlefmt.bundle.tree import Tree
from bundlefmt.core import merkle
from bundlefmt.errors import CheckError
from bundlefmt.files import StrPath, check_free, write_file
from bundlefmt.findings import Finding, Note, Progress, Status, failed, not_checked, passed
from bundlefmt.registry import memory, proofs
from bundlefmt.registry.index import Index
from bundlefmt.registry.log import Log, opened
from bundlefmt.registry.releases import Deprecation, Release, Resolved
from bundlefmt.registry.rules import Ledger
from bundlefmt.registry.storage import Location, as_storage, shown
from bundlefmt.signing import names, seals, statements
from bundlefmt.signing.encoding import beside
from bundlefmt.signing.keys import fingerprint
from bundlefmt.signing.policy import Policy, as_rules
from bundlefmt.signing.statements import Statement


def load(log: Log, progress: Progress | None = None, *, fresh: bool = False) -> Ledger:
    """Bring the index up to `log`, whose lock is held. The caller closes the ledger's index."""
    path = None
    if log.remembered and not fresh:
        with suppress(OSError):  # A cache that cannot be kept costs only time.
            open(usual := memory.index_path(log.key), "ab").close()
            path = usual
    index = Index(path, log.key.name)
    try:
        index.update(log.tiles, progress)
        return Ledger(index, log.key, log.storage.location)
    except BaseException:
        index.close()
        raise


def release_of(ledger: Ledger, name: str, version: str) -> Release | None:
    """Return a release, having checked every entry about its name and version."""
    history = ledger.of_release(name, version)
    if not history:
        return None
    (index, first), deprecation = history[0], None
    for at, each in history[1:]:
        if not ledger.distrusted(each.key, at):
            deprecation = Deprecation(at, each["successor"], each["reason"])
    by_operator, revoked = first.key == ledger.log.key, ledger.distrusted(first.key, index)
    return Release(
        name,
        version,
        first["id"],
        index,
        first.key,
        by_operator,
        first["time"],
        deprecation,
        revoked,
    )


def proof_of(log: Log, ledger: Ledger, index: int) -> bytes:
    note, _ = log.witnessed(index)
    hashes = [log.tiles.subtree(*span) for span in merkle.inclusion_spans(index, note.size)]
    return proofs.Proof(ledger.index.entry(index), index, hashes, note).to_bytes()


class Registry:
    """A registry as it stands when this is made: a folder, an http(s) URL or a `Storage`.

    Opening checks the checkpoint against `trust` and against the last one that this machine saw,
    and fetches the new entries. Without `trust` the log is only held to its own key, and answers
    say so. Every method raises `CheckError` rather than give an answer that does not hold.
    """

    def __init__(
        self,
        location: Location,
        *,
        trust: Policy | StrPath | None = None,
        progress: Progress | None = None,
    ) -> None:
        with opened(as_storage(location), None if trust is None else as_rules(trust)) as log:
            self.findings: Sequence[Finding] = (*log.findings, *log.check_age())
            self._log, self._ledger = log, load(log, progress)
        self.origin = log.head.origin
        self.size = log.head.size
        self.operator = log.key.key
        self._location = log.storage.location
        try:
            self._ledger.check_readable()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._ledger.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def releases(self, name: str | None = None) -> Iterator[Release]:
        """Yield every release, or those of one name, in log order. `check` applies the policy."""
        return map(self._at, self._ledger.index.releases(name and names.name(name)))

    def find(self, id: str) -> list[Release]:
        """Return the releases of the bundle `id`, in log order. `check` applies the policy."""
        id = ids.parse(id)
        return [each for each in map(self._at, self._ledger.index.maybe_of(id)) if each.id == id]

    def resolve(self, reference: str) -> Resolved:
        """Return the release `N@V`, or for `N` the last one that is not deprecated or revoked."""
        return self.check(lookup(self, reference))

    def check(self, release: Release) -> Resolved:
        """Hold a release to the policy: its signers, its witnesses, and any revocation."""
        release = lookup(self, str(release))  # The caller's may be from before a revocation.
        findings, time = standing(self, release, str(release))
        if any(finding.status is Status.FAILED for finding in findings):
            raise CheckError(*findings)
        notes = []
        if release.deprecation:
            notes.append(Note("release.deprecated", str(release), f"is {release.deprecation}"))
        return Resolved(tuple(findings), release.id, tuple(notes), release=release, witnessed=time)

    def prove(self, tree: Tree, name: str | None = None) -> Resolved:
        """Write the proof beside an open bundle, for the release `name` or else its first."""
        releases = self.find(tree.id) if name is None else [lookup(self, name)]
        if not releases:
            raise CheckError(unreleased(self, tree.source))
        release = releases[0]
        proofs.check_id(self._ledger.entry(release.index), tree.id, tree.source)
        resolved, path = self.check(release), beside(tree.source, proofs.SUFFIX)
        write_file(path, proof_of(self._log, self._ledger, release.index), replace=True)
        return replace(resolved, path=path)

    def fetch(
        self,
        reference: str,
        output: StrPath | None = None,
        *,
        force: bool = False,
        allow_withheld: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        progress: Progress | None = None,
    ) -> Resolved:
        """Resolve a release and write its bundle, verified, with its proof and any seals."""
        from bundlefmt.registry import store

        resolved = self.resolve(reference)
        release, storage = resolved.release, self._log.storage
        usual = f"{release.name.rpartition('/')[2]}-{release.version}.bundle"
        target = usual if output is None else os.fspath(output)
        proof_path, seals_path = target + proofs.SUFFIX, target + seals.SUFFIX
        for path in (target, proof_path, seals_path):
            check_free(path, replace=force)
        proof = proof_of(self._log, self._ledger, release.index)
        source = shown(storage, store.bundle_path(release.id))
        with store.staged(store.stored_chunks(storage, release.id, limits), target) as partial:
            checked = store.check(partial, release.id, source, allow_withheld, limits, progress)
            os.replace(partial, target)
        write_file(proof_path, proof, replace=True)
        _write_seals(seals_path, release.id, self._ledger.entry(release.index)[1:])
        return replace(resolved, findings=(*resolved.findings, *checked.findings), path=target)

    @contextmanager
    def open(self, release: Release, *, limits: Limits = DEFAULT_LIMITS) -> Iterator[Tree]:
        """Yield the stored bundle of a release. Its content is verified as it is read."""
        from bundlefmt.bundle.reader import Bundle
        from bundlefmt.registry import store

        storage = self._log.storage
        with store.local_copy(storage, release.id, limits) as path, Bundle(path, limits) as bundle:
            store.check_id(bundle, release.id, shown(storage, store.bundle_path(release.id)))
            yield bundle

    def _at(self, index: int) -> Release:
        first = self._ledger.entry(index)[0]
        release = release_of(self._ledger, first["name"], first["version"])
        assert release is not None
        return release


def _write_seals(path: str, id: str, logged: Sequence[Statement]) -> None:
    """Write the logged seals, keeping those of an older file that are for the same bundle."""
    present = []
    with suppress(CheckError):
        present = [each for each in seals.read(path) if each.fields.get("id") == id]
    if merged := present + [seal for seal in logged if seal not in present]:
        write_file(path, statements.to_text(merged), replace=True)
    elif os.path.exists(path):
        os.unlink(path)


# What follows is for `verify`, and is not public.


def lookup(registry: Registry, reference: str) -> Release:
    """Return the release that a reference means, whatever the policy says of it."""
    name, version = names.reference(reference)
    ledger, why = registry._ledger, "has not been released"
    if version is not None:
        if release := release_of(ledger, name, version):
            return release
    else:
        for index in ledger.index.newest_first(name):
            release, why = registry._at(index), "has only deprecated or revoked releases"
            if release.index == index and not release.deprecation and not release.revoked:
                return release
    message = f"{why} in {registry._location}"
    hint = "`bundlefmt registry list` shows what there is"
    raise CheckError(failed("release.unknown", reference.strip(), message, hint))


def unreleased(registry: Registry, subject: str) -> Finding:
    return failed("release.unknown", subject, f"has not been released in {registry._location}")


def check_holds(registry: Registry, proof: proofs.Proof, subject: str) -> None:
    """Raise `CheckError` if a verified proof shows another history of the same log."""
    if proof.checkpoint.origin == registry.origin:
        registry._log.check_extends(proof.checkpoint, f"the checkpoint in {subject}")


def revoked_seals(
    registry: Registry, bare: Sequence[Statement], release: Release | None, subject: str
) -> list[Finding]:
    """Refuse seals by trusted keys that were revoked, unless the log shows them to be earlier."""
    ledger, policy = registry._ledger, registry._log.policy
    logged = {each.key for each in ledger.entry(release.index)} if release else set()
    return [
        failed("signer.revoked", subject, f"is signed by {policy.describe(key)}, which is revoked")
        for key in dict.fromkeys(each.key for each in bare if each.key in policy.signers)
        if ledger.distrusted_from(key) is not None and key not in logged
    ]


def standing(
    registry: Registry, release: Release, subject: str, bare: Sequence[Statement] = ()
) -> tuple[list[Finding], int | None]:
    """Return what the policy says of a release, and its witnessed time."""
    log, ledger, policy = registry._log, registry._ledger, registry._log.policy
    entry = ledger.entry(release.index)
    findings = [*registry.findings, proofs.included(entry, release.index, subject)]
    time = log.witnessed(release.index)[1] if policy.log.witnesses else None
    findings.append(proofs.witnessed(time, policy, subject))
    if release.revoked:
        since = ledger.distrusted_from(release.submitter)
        message = f"its key {fingerprint(release.submitter)} is distrusted from index {since} on"
        return [*findings, failed("release.revoked", subject, message)], time
    if not policy.signers:
        message = f"its key {fingerprint(release.submitter)} was held to no list of signers"
        return [*findings, not_checked("release.signer", subject, message, required=False)], time
    logged = [each for each in entry if not ledger.distrusted(each.key, release.index)]
    unrevoked = [each for each in bare if ledger.distrusted_from(each.key) is None]
    findings += seals.judge(policy, release.id, subject, unrevoked, logged)
    return findings + revoked_seals(registry, bare, release, subject), time


def currency(release: Release, subject: str) -> list[Finding]:
    if release.deprecation:
        return [failed("release.deprecated", subject, f"{release} is {release.deprecation}")]
    message = f"{release} is not deprecated, and its key is not distrusted"
    return [] if release.revoked else [passed("release.current", subject, message)]
