"""Where a corpus and a result stand in a registry's log (spec/receipts.md, sections 2.3, 6)."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from bundlefmt.errors import UsageError
from bundlefmt.files import StrPath
from bundlefmt.findings import Finding, failed, not_checked, passed
from bundlefmt.receipts.corpus import NEW_VERSION, Corpus

if TYPE_CHECKING:
    from bundlefmt.registry.reader import Registry
    from bundlefmt.signing import Policy


def connect(
    location: StrPath | None, trust: "Policy | StrPath | None"
) -> AbstractContextManager["Registry | None"]:
    if location is None:
        if trust is not None:
            raise UsageError("--trust says whose log counts here, so it needs --registry")
        return nullcontext()
    if trust is None:
        raise UsageError("--registry needs --trust", "without it, anybody's registry would do")
    from bundlefmt.registry.reader import Registry

    return Registry(location, trust=trust)


def standing(log: "Registry", corpus: Corpus) -> list[Finding]:
    """Check that the log has this corpus, and no other under its version. Raises `CheckError`."""
    manifest, subject = corpus.manifest, corpus.document.at("corpusVersion")
    name, version = manifest.corpus_id.lower(), manifest.corpus_version.lower()
    releases = log.find(corpus.id)
    # Under its own name if it has one; other people's corpora may well share the last part.
    rivals = log.releases(releases[0].name if releases else None)
    for other in rivals:
        named = bool(releases) or f"/{other.name}".endswith(f"/{name}")
        if named and other.version == version and other.id != corpus.id:
            message = f"the log binds {other} to another bundle, {other.id}"
            return [failed("corpus.overwritten", subject, message, NEW_VERSION)]
    if not releases:
        hint = "`bundlefmt registry publish` adds it"
        return [failed("corpus.logged", subject, f"{manifest} is not in {log.origin}", hint)]
    resolved = log.check(releases[0])
    release = resolved.release
    message = f"stands at index {release.index} of {log.origin} as {release}"
    findings = [*resolved.findings, passed("corpus.logged", subject, message)]
    if release.deprecation:
        message = f"{release} is {release.deprecation}"
        findings.append(not_checked("corpus.deprecated", subject, message, required=False))
    return findings


def out_of_order(log: "Registry", corpus: str, result: str) -> str | None:
    """Return why the log does not show one bundle ahead of the other, if it does not."""
    indexes = []
    for what, id in (("corpus", corpus), ("result", result)):
        if not (releases := log.find(id)):
            return f"the {what} is not in the log {log.origin}"
        indexes.append(log.check(releases[0]).release.index)
    if indexes[0] > indexes[1]:
        return f"the corpus stands at index {indexes[0]}, behind the result at {indexes[1]}"
    return None
