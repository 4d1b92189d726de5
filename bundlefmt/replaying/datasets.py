"""The digest that pins questions and targets (spec/replay.md, section 3).

Targets come from the same log as the scores, so a swapped answer key rescores cleanly. Only a
digest that the auditor has from elsewhere can show it.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from hashlib import sha256
from json.encoder import encode_basestring_ascii as _quoted
from typing import IO, Any

from bundlefmt.errors import UsageError

_PREFIX = "ds1-"
_LINES_IN_MEMORY, _MOST_RUNS = 20_000, 200
_BLOCK = 1 << 15
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def hash_json(value: Any) -> str:
    """Return the SHA-256 of `value` as compact ASCII JSON with sorted keys."""
    return sha256(_compact(value).encode()).hexdigest()


def _compact(value: Any) -> str:
    """Most values are texts and short lists, which take longer to set up an encoder for."""
    if type(value) is str:
        return _quoted(value)
    if type(value) is list:
        return f"[{','.join(map(_compact, value))}]"
    return _encode(value)


def line(sample: object, question: Any, target: Any) -> str:
    """Return one sample's line of the digest."""
    return f"{hash_json(question)} {hash_json(target)} {_quoted(str(sample))}\n"


def digest(lines: Iterable[str]) -> str:
    """Return the digest of a task. Order, epochs and filters do not change it."""
    return _PREFIX + sha256("".join(sorted(set(lines))).encode()).hexdigest()


class Digest:
    """Gives the `digest` of lines that come a few at a time. Sorted runs of them wait on disk."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._runs: list[IO[str]] = []

    def update(self, lines: Iterable[str]) -> None:
        self._lines += lines
        if len(self._lines) >= _LINES_IN_MEMORY and len(self._runs) < _MOST_RUNS:
            with suppress(OSError):  # With no room on the disk, the lines stay in memory.
                self._spill()

    def _spill(self) -> None:
        import tempfile

        with ExitStack() as on_error:
            run = on_error.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8"))
            run.write("".join(_distinct(self._lines)))
            run.seek(0)
            on_error.pop_all()
        self._runs.append(run)
        self._lines = []

    def finish(self) -> str:
        state = sha256()
        for lines in self._merged():
            state.update("".join(lines).encode())
        return _PREFIX + state.hexdigest()

    def _merged(self) -> Iterator[Iterable[str]]:
        """Merge the runs a block at a time, which is many times as fast as line by line."""
        last = _distinct(self._lines)
        blocks = {run: run.readlines(_BLOCK) for run in self._runs}
        while blocks := {run: lines for run, lines in blocks.items() if lines}:
            bound = min(lines[-1] for lines in blocks.values())
            taken: list[str] = []
            for lines in (last, *blocks.values()):
                end = bisect_right(lines, bound)
                taken += lines[:end]
                del lines[:end]
            yield _distinct(taken)
            for run, lines in blocks.items():
                lines += run.readlines(_BLOCK) if len(lines) < _BLOCK // 512 else ()
        yield last

    def close(self) -> None:
        for run in self._runs:
            run.close()


def _distinct(lines: list[str]) -> list[str]:
    return list(dict.fromkeys(sorted(lines)))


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
