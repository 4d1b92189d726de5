"""The digest that pins questions and targets (spec/replay.md, section 3).

Targets come from the same log as the scores, so a swapped answer key rescores cleanly. Only a
digest that the auditor has from elsewhere can show it.
"""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from bundlefmt.errors import UsageError

_PREFIX = "ds1-"


def hash_json(value: Any) -> str:
    """Return the SHA-256 of `value` as compact ASCII JSON with sorted keys."""
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def line(sample: object, question: Any, target: Any) -> str:
    """Return one sample's line of the digest."""
    return f"{hash_json(question)} {hash_json(target)} {json.dumps(str(sample))}\n"


def digest(lines: Iterable[str]) -> str:
    """Return the digest of a task. Order, epochs and filters do not change it."""
    state = sha256()
    for each in sorted(set(lines)):
        state.update(each.encode())
    return _PREFIX + state.hexdigest()


def combined(digests: Iterable[str | None]) -> str | None:
    """Return one digest for several tasks, or None if any of them has none."""
    distinct = set(digests)
    if None in distinct or not distinct:
        return None
    return distinct.pop() if len(distinct) == 1 else digest(f"{each}\n" for each in distinct)


def parse(text: str) -> str:
    """Return a digest as someone typed it in its one true form."""
    typed = text.strip().lower()
    if not re.fullmatch(f"{_PREFIX}[0-9a-f]{{64}}", typed):
        hint = f"it is {_PREFIX} and 64 hex digits, as `bundlefmt replay` prints it"
        raise UsageError(f"{text!r} is not a dataset digest", hint)
    return typed
