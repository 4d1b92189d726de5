"""Seal the evidence of an evaluation run in one file; verify and replay it offline.

The names below, and those that the subpackages in the API reference export, are the public API.
"""

from typing import TYPE_CHECKING

from bundlefmt import _lazy

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bundlefmt.api.checks import extract as extract
    from bundlefmt.api.checks import verify as verify
    from bundlefmt.api.diff import diff as diff
    from bundlefmt.api.disclosure import prove as prove
    from bundlefmt.api.disclosure import restore as restore
    from bundlefmt.api.disclosure import withhold as withhold
    from bundlefmt.api.export import export as export
    from bundlefmt.api.many import Reports as Reports
    from bundlefmt.api.many import replay_all as replay_all
    from bundlefmt.api.many import verify_all as verify_all
    from bundlefmt.api.opening import identify as identify
    from bundlefmt.api.opening import open as open
    from bundlefmt.api.pack import pack as pack
    from bundlefmt.api.page import write_report as write_report
    from bundlefmt.api.publish import admit as admit
    from bundlefmt.api.publish import publish as publish
    from bundlefmt.api.publish import submit as submit
    from bundlefmt.api.record import Recorded as Recorded
    from bundlefmt.api.record import record as record
    from bundlefmt.api.replay import replay as replay
    from bundlefmt.api.sign import sign as sign
    from bundlefmt.api.writer import Writer as Writer
    from bundlefmt.bundle.compare import Difference as Difference
    from bundlefmt.bundle.limits import Limits as Limits
    from bundlefmt.bundle.pack import Packed as Packed
    from bundlefmt.bundle.tree import Entry as Entry
    from bundlefmt.bundle.tree import Tree as Tree
    from bundlefmt.errors import CheckError as CheckError
    from bundlefmt.errors import Error as Error
    from bundlefmt.errors import UsageError as UsageError
    from bundlefmt.findings import Finding as Finding
    from bundlefmt.findings import Note as Note
    from bundlefmt.findings import Report as Report
    from bundlefmt.findings import Status as Status
    from bundlefmt.findings import printable as printable
    from bundlefmt.jobs import executor as executor
else:
    __all__, __getattr__, __dir__ = _lazy.exports(
        __name__,
        {
            "api.pack": "pack",
            "api.writer": "Writer",
            "api.diff": "diff",
            "api.disclosure": "prove restore withhold",
            "api.export": "export",
            "api.many": "Reports replay_all verify_all",
            "api.page": "write_report",
            "jobs": "executor",
            "api.record": "Recorded record",
            "bundle.pack": "Packed",
            "api.checks": "extract verify",
            "api.opening": "identify open",
            "api.replay": "replay",
            "api.sign": "sign",
            "api.publish": "admit publish submit",
            "bundle.compare": "Difference",
            "bundle.limits": "Limits",
            "bundle.tree": "Entry Tree",
            "errors": "CheckError Error UsageError",
            "findings": "Finding Note Report Status printable",
        },
    )
