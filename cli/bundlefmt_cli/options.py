"""Options that several commands share, so that each has one name and one meaning."""

import os
import re
from typing import Annotated, Any

import bundlefmt
from bundlefmt import UsageError
from bundlefmt_cli.parser import Argument, Option, Several

Path = Annotated[str, Argument(metavar="PATH", help="A bundle, its URL, or a folder.")]
Paths = Annotated[list[str], Argument(metavar="PATH...", help="Bundles, URLs or folders.")]
Bundle = Annotated[str, Argument(metavar="BUNDLE", help="A bundle, or its URL.")]
Member = Annotated[str, Argument(metavar="PATH", help="A path that `ls` prints.")]
Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option(help="Replace the output if it exists.")]

Id = Annotated[str | None, Option(metavar="ID", help="Demand this ID.")]
Trust = Annotated[
    str | None,
    Option(metavar="FILE", help="Demand a signature: a public key, allowed_signers or a policy."),
]
AllowWithheld = Annotated[bool, Option(help="Accept a bundle from which content was withheld.")]
AllowSecret = Annotated[
    list[str] | None,
    Option(metavar="GLOB", help="Pack these files even if they seem to hold a credential."),
]
Scorer = Annotated[
    str | None,
    Option(
        metavar="COMMAND", help="Your own scorer for a study; it gets a case and a run's folder."
    ),
]
Hash = Annotated[str | None, Option(metavar="NAME", help="sha256 (the default) or blake3.")]
FollowSymlinks = Annotated[bool, Option(help="In a folder, also follow links that lead out of it.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="How many threads to use (default: one a core).")
]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="Share the bundles among N processes.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Share the bundles among a Dask cluster's workers.")
]


def _checks(
    id: Id = None,
    trust: Trust = None,
    name: Annotated[
        str | None, Option(metavar="N[@V]", help="With --trust, demand this registry release.")
    ] = None,
    registry: Annotated[
        str | None,
        Option(metavar="LOCATION", help="With --trust, also look for deprecation and revocation."),
    ] = None,
    allow_withheld: AllowWithheld = False,
) -> dict[str, Any]:
    return locals()


def _claims(
    claims: Annotated[
        list[str] | None,
        Option("--claim", metavar="GLOB", help="Select by task, metric or task/metric."),
    ] = None,
    require: Annotated[
        str | None, Option(metavar="LEVEL", help="recomputed, or rescored (the default).")
    ] = None,
    datasets: Annotated[
        list[str] | None,
        Option("--dataset", metavar="DIGEST", help="Demand these questions and targets."),
    ] = None,
    bootstrap: Annotated[
        bool, Option(help="Repeat bootstrapped stderrs, however long they take.")
    ] = False,
    scorer: Scorer = None,
) -> dict[str, Any]:
    return locals() | {"claims": claims or (), "datasets": datasets or ()}


def _selection(
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="In a folder, leave out what matches.")
    ] = None,
    all_files: Annotated[
        bool, Option("--all", help="In a folder, also take .git, .DS_Store and their like.")
    ] = False,
    follow_symlinks: FollowSymlinks = False,
) -> dict[str, Any]:
    return locals() | {"exclude": exclude or ()}


Selection = Annotated[dict[str, Any], Several(_selection)]
"""Which files of a folder count, as keyword arguments."""


def _folder(*, hash: Hash = None, selection: Selection) -> dict[str, Any]:
    return {"hash": hash, **selection}


def _limits(
    max_entries: Annotated[
        int | None, Option(min=1, metavar="N", help="The most files to take on (default 2000000).")
    ] = None,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="The most content to take on (default 1TiB).")
    ] = None,
) -> bundlefmt.Limits:
    usual = bundlefmt.Limits()
    size = _bytes(max_size) if max_size else usual.size
    return bundlefmt.Limits(entries=max_entries or usual.entries, size=size)


Checks = Annotated[dict[str, Any], Several(_checks)]
Claims = Annotated[dict[str, Any], Several(_claims)]
Folder = Annotated[dict[str, Any], Several(_folder)]
Limits = Annotated[bundlefmt.Limits, Several(_limits)]


def is_one(paths: list[str], jobs: int | None, scheduler: str | None) -> bool:
    """Say whether a command line asks for one report, and not for a list of them."""
    pattern = "*" in paths[0] and not os.path.lexists(paths[0])
    return len(paths) == 1 and not (pattern or jobs or scheduler)


def _bytes(size: str) -> int:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([kmgtp])(i?))?b?", size.strip().lower())
    if not match:
        raise UsageError(f"{size!r} is not a size", "write it as 500000, 20GB or 2TiB")
    power = "kmgtp".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
