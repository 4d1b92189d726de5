"""Seal the evidence of an evaluation run in one file; verify and replay it offline.

The names below, and those that the subpackages in the API reference export, are the public API.
"""

from typing import TYPE_CHECKING

from bundlefmt import _lazy

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bundlefmt.api.bundles import Packed as Packed
    from bundlefmt.api.bundles import Writer as Writer
    from bundlefmt.api.bundles import identify as identify
    from bundlefmt.api.bundles import pack as pack
    from bundlefmt.api.checks import extract as extract
    from bundlefmt.api.checks import verify as verify
    from bundlefmt.api.opening import open as open
    from bundlefmt.api.replay import replay as replay
    from bundlefmt.bundle.compare import Difference as Difference
    from bundlefmt.bundle.limits import Limits as Limits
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
else:
    __all__, __getattr__, __dir__ = _lazy.exports(
        __name__,
        {
            "api.bundles": "Packed Writer identify pack",
            "api.checks": "extract verify",
            "api.opening": "open",
            "api.replay": "replay",
            "api.sign": "sign",
            "api.publish": "publish",
            "bundle.compare": "Difference",
            "bundle.limits": "Limits",
            "bundle.tree": "Entry Tree",
            "errors": "CheckError Error UsageError",
            "findings": "Finding Note Report Status printable",
        },
    )
