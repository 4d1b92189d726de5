"""Options that several commands share, so that each has one name and one meaning."""

import os
import re
from typing import Annotated

from bundlefmt import Limits, UsageError
from bundlefmt_cli.parser import Argument, Option

Path = Annotated[str, Argument(metavar="PATH", help="A bundle, its URL, or a folder.")]
File = Annotated[str, Argument(metavar="FILE", help="A bundle, or its URL.")]
Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Id = Annotated[str | None, Option("--id", metavar="ID", help="Demand this ID.")]
Trust = Annotated[
    str | None,
    Option(metavar="FILE", help="Demand a signature: a public key, allowed_signers or a policy."),
]
Name = Annotated[
    str | None, Option(metavar="N[@V]", help="With --trust, demand this registry release.")
]
Registry = Annotated[
    str | None,
    Option(metavar="LOCATION", help="With --trust, also look for deprecation and revocation."),
]
AllowWithheld = Annotated[
    bool, Option("--allow-withheld", help="Accept a bundle from which content was withheld.")
]
AllowSecret = Annotated[
    list[str] | None,
    Option(metavar="GLOB", help="Pack these files even if they seem to hold a credential."),
]
Claims = Annotated[
    list[str] | None,
    Option(metavar="GLOB", help="Select by task, metric or task/metric (default: all)."),
]
Require = Annotated[
    str | None, Option(metavar="LEVEL", help="recomputed, rescored (the default) or rerun.")
]
Dataset = Annotated[
    list[str] | None, Option(metavar="DIGEST", help="Demand these questions and targets.")
]
Scorer = Annotated[
    str | None,
    Option(
        metavar="COMMAND", help="Your own scorer for a study; it gets a case and a run's folder."
    ),
]
Hash = Annotated[str | None, Option(metavar="NAME", help="sha256 (the default) or blake3.")]
Exclude = Annotated[
    list[str] | None, Option(metavar="GLOB", help="In a folder, leave out what matches.")
]
All = Annotated[
    bool, Option("--all", help="In a folder, also take .git, .DS_Store and their like.")
]
FollowSymlinks = Annotated[
    bool, Option("--follow-symlinks", help="In a folder, also follow links that lead out of it.")
]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="How many threads to use (default: one a core).")
]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="Share the bundles among N processes.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Share the bundles among a Dask cluster's workers.")
]
MaxEntries = Annotated[
    int | None, Option(min=1, metavar="N", help="The most files to take on (default 2000000).")
]
MaxSize = Annotated[
    str | None, Option(metavar="SIZE", help="The most content to take on (default 1TiB).")
]


def is_one(paths: list[str], jobs: int | None, scheduler: str | None) -> bool:
    """Say whether a command line asks for one report, and not for a list of them."""
    pattern = "*" in paths[0] and not os.path.lexists(paths[0])
    return len(paths) == 1 and not (pattern or jobs or scheduler)


def limits(entries: int | None, size: str | None) -> Limits:
    """Return the limits that `--max-entries` and `--max-size` ask for."""
    default = Limits()
    return Limits(entries=entries or default.entries, size=_bytes(size) if size else default.size)


def _bytes(size: str) -> int:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?) *(?:([kmgtp])(i?))?b?", size.strip().lower())
    if not match:
        raise UsageError(f"{size!r} is not a size", "write it as 500000, 20GB or 2TiB")
    power = "kmgtp".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
