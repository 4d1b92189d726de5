"""Everything that is printed. Text from the input is escaped here, so that it stays text."""

import codecs
import errno
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from bundlefmt import CheckError, Error, Finding, Note, Report, Status, UsageError, printable

if TYPE_CHECKING:
    from bundlefmt import Reports, Tree

EXIT = {Status.PASSED: 0, Status.FAILED: 1, Status.NOT_CHECKED: 3}
LABEL = {Status.PASSED: "ok", Status.FAILED: "FAILED", Status.NOT_CHECKED: "not checked"}

_ALIKE = 20  # How many findings with one code are printed; --json has them all.
_QUIET_SECONDS = 0.3  # A job shorter than this shows no progress bar.
_REDRAW_SECONDS = 0.1
_BAR = 30


class Unwritable(Exception):
    """Standard output takes no more. `status` is how the process should end."""

    def __init__(self, cause: OSError) -> None:
        self.status = 141 if cause.errno == errno.EPIPE else 2  # 141 is the shell's SIGPIPE.
        if self.status == 2:
            remark(f"error: standard output: {cause.strerror}")


def text(safe: str) -> None:
    """Write text that is already safe, as it is, to standard output."""
    try:
        sys.stdout.write(safe)
    except OSError as cause:
        raise Unwritable(cause) from None


def content(stream: IO[bytes]) -> None:
    """Copy a file to standard output: exactly, or to a terminal as text that cannot steer it."""
    pieces = iter(lambda: stream.read(1 << 20), b"")
    if sys.stdout.isatty():
        for piece in codecs.iterdecode(pieces, "utf-8", "surrogateescape"):
            parts = re.split(r"(\r?\n|\t)", piece)
            text("".join(p if i % 2 else printable(p) for i, p in enumerate(parts)))
        return
    for data in pieces:
        try:
            sys.stdout.buffer.write(data)
        except OSError as cause:
            raise Unwritable(cause) from None


def flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as cause:
        raise Unwritable(cause) from None


def line(words: str = "") -> None:
    """Print one line of the result."""
    text(printable(words) + "\n")


def remark(words: str) -> None:
    """Print one line that is not part of the result."""
    print(printable(words), file=sys.stderr)


def json(value: dict[str, Any]) -> None:
    """Print the one object of `--json`. It is `ok` unless it says otherwise."""
    document({"ok": True, "notes": []} | value)


def document(value: dict[str, Any]) -> None:
    """Print JSON, in ASCII. It must hold no NaN or infinity."""
    from json import dumps

    text(dumps(value, indent=2, allow_nan=False) + "\n")


def table(rows: Sequence[Sequence[str]], right: Iterable[int] = ()) -> None:
    """Print rows as columns; those numbered in `right` are set flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    flush_right = set(right)
    for row in cells:
        padded = (
            cell.rjust(width) if index in flush_right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        text("  ".join(padded).rstrip() + "\n")


def notes(items: Iterable[Note]) -> None:
    for note in _few(items, remark):
        remark(f"note: {note}")


def findings(items: Iterable[Finding], write: Callable[[str], None] = line) -> None:
    """Print findings, one a line, and each distinct hint once."""
    hints = set()
    for finding in _few(items, write):
        write(f"{LABEL[finding.status]:<12}{finding} [{finding.code}]")
        if finding.hint and finding.hint not in hints:
            hints.add(finding.hint)
            write(f"{'':<12}hint: {finding.hint}")


def _few(items: Iterable[Any], write: Callable[[str], None]) -> Iterator[Any]:
    seen: Counter[str] = Counter()
    for item in items:
        seen[item.code] += 1
        if seen[item.code] <= _ALIKE:
            yield item
    for code, count in seen.items():
        if count > _ALIKE:
            write(f"... and {count - _ALIKE:,} more of [{code}]; --json lists them all")


def report(result: Report, as_json: bool, path: str | None = None) -> int:
    """Print a report and return the exit status that it calls for. `path` is what was written."""
    if as_json:
        json(result.to_json() | ({"path": path} if path else {}))
    else:
        notes(result.notes)
        findings(result.findings)
    return exit_of(result)


def answer(result: Report, as_json: bool, words: str | None, path: str | None = None) -> int:
    """Do as `report` does, with `words` alone on standard output and the checks beside it."""
    if as_json:
        return report(result, as_json, path)
    notes(result.notes)
    findings(result.findings, remark)
    line(words or "")
    return exit_of(result)


def reports(results: "Reports", as_json: bool, show: Callable[[str, Any], object]) -> int:
    """Print the reports on several paths, each as `show` does, and then the count."""
    if as_json:
        return report(results, as_json)
    for path, result in results.results:
        show(path, result)
    counts = Counter(result.status for _, result in results.results)
    line(", ".join(f"{counts[status]:,} {status}" for status in Status))
    return exit_of(results)


def exit_of(result: Report) -> int:
    """A path that could not be read is exit status 2, unless something else has failed."""
    unreadable = any(finding.code == "input.unreadable" for finding in result.findings)
    return 2 if unreadable and result.status is not Status.FAILED else EXIT[result.status]


def _describe(cause: OSError) -> str:
    """Return an operating-system error as one sentence that names its path."""
    reason = cause.strerror or str(cause)
    return f"{cause.filename}: {reason}" if cause.filename is not None else reason


def error(cause: Error | OSError, as_json: bool) -> int:
    """Print why a command stopped and return its exit status."""
    if isinstance(cause, CheckError):
        if as_json:
            json(Report(cause.findings).to_json() | {"ok": False, "status": cause.status.value})
        else:
            findings(cause.findings, remark)
            for outcome in getattr(cause, "__notes__", ()):
                remark(outcome)
        return EXIT[cause.status]
    fields = _error_json(cause)
    if as_json:
        json(fields)
    remark(f"error: {fields['error']}")
    if fields["hint"]:
        remark(f"hint: {fields['hint']}")
    return 2


def _error_json(cause: Error | OSError) -> dict[str, Any]:
    """Return the object for a command that ends with exit status 2."""
    message = _describe(cause) if isinstance(cause, OSError) else str(cause)
    hint = cause.hint if isinstance(cause, UsageError) else ""
    hint = "; ".join(filter(None, [hint, *getattr(cause, "__notes__", ())]))
    return Report(()).to_json() | {"error": message, "hint": hint}


@contextmanager
def on_refusal(outcome: str) -> Iterator[None]:
    """Say what became of the job if its input is refused."""
    try:
        yield
    except CheckError as cause:
        cause.add_note(outcome)
        raise


def about(tree: "Tree") -> dict[str, Any]:
    """Return the fields that begin the object of a command that shows a tree."""
    return {"id": tree.id, "notes": [note.to_json() for note in tree.notes]}


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a callback that draws a bar on standard error, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _QUIET_SECONDS
    drawn = ""

    def draw(done: int, total: int) -> None:
        nonlocal due, drawn
        if time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            share = min(done / total, 1) if total else 0
            drawn = f"{label} [{'#' * round(share * _BAR):-<{_BAR}}] {share:4.0%}"
            print(drawn, end="\r", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if drawn:
            print(" " * len(drawn), end="\r", file=sys.stderr, flush=True)
