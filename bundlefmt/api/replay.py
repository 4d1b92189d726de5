"""Replay with every reader: the built-in ones, and those that other packages plug in."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from bundlefmt.api.checks import checked
from bundlefmt.bundle.limits import DEFAULT_LIMITS, Limits
from bundlefmt.errors import CheckError, UsageError
from bundlefmt.files import StrPath
from bundlefmt.findings import Progress
from bundlefmt.replaying import datasets, engine
from bundlefmt.replaying.inspect import reader as inspect
from bundlefmt.replaying.job import Job, Reader
from bundlefmt.replaying.lmeval import reader as lmeval
from bundlefmt.replaying.model import Level, ReplayReport

READERS: tuple[Reader, ...] = (lmeval.read, inspect.read)


def replay(
    path: StrPath,
    *,
    claims: str | Iterable[str] = (),
    require: str | None = None,
    dataset: str | Iterable[str] = (),
    bootstrap: bool = False,
    id: str | None = None,
    trust: StrPath | None = None,
    name: str | None = None,
    registry: StrPath | None = None,
    allow_withheld: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ReplayReport:
    """Check that the numbers reported in a bundle or folder follow from its evidence.

    No model is called, and no code from the bundle is run. The report is true if nothing failed
    and each value that the `claims` globs select (by default, all) reached the level `require`
    (by default "rescored"). `dataset` demands digests of the questions and targets. `bootstrap`
    repeats bootstrapped standard errors however long they take. The other arguments are those of
    `verify`, whose checks come first.
    """
    required = _level(require)
    globs, pins = _each(claims), [datasets.parse(pin) for pin in _each(dataset)]
    readers = [*READERS, *map(_load, entry_points(group="bundlefmt.readers"))]
    scorers = {each.name: partial(_load, each) for each in entry_points(group="bundlefmt.scorers")}
    try:
        with checked(
            path,
            id=id,
            trust=trust,
            name=name,
            registry=registry,
            allow_withheld=allow_withheld,
            limits=limits,
            threads=threads,
            progress=progress,
        ) as (tree, findings):
            job = Job(tree, limits=limits, scorers=scorers, bootstrap=bootstrap, progress=progress)
            found = engine.gather(job, readers)
            report = engine.judge(found, tree.source, globs, required, pins)
            return replace(
                report,
                id=tree.id,
                findings=(*findings, *report.findings),
                notes=(*tree.notes, *report.notes),
            )
    except CheckError as error:
        return ReplayReport(error.findings, required=required)


def _each(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _level(require: str | None) -> Level:
    name = Level.RESCORED if require is None else require.strip().lower()
    if name not in (Level.RECOMPUTED, Level.RESCORED, Level.RERUN):
        raise UsageError(f"there is no level {require!r}", "use recomputed, rescored or rerun")
    return Level(name)


def _load(plugin: EntryPoint) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = plugin.load()
    except Exception as error:
        message = f"the plug-in {plugin.name} ({plugin.value}) cannot be loaded: {error}"
        raise UsageError(message, "mend or uninstall the package that provides it") from error
    return function
