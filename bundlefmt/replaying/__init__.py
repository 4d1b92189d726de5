"""What `bundlefmt.replay` returns, and what a plug-in reader needs in order to add to it."""

from typing import TYPE_CHECKING

from bundlefmt import _lazy

if TYPE_CHECKING:
    from bundlefmt.replaying.job import Job as Job
    from bundlefmt.replaying.job import Reader as Reader
    from bundlefmt.replaying.model import Claim as Claim
    from bundlefmt.replaying.model import Coverage as Coverage
    from bundlefmt.replaying.model import Level as Level
    from bundlefmt.replaying.model import Mismatch as Mismatch
    from bundlefmt.replaying.model import Reason as Reason
    from bundlefmt.replaying.model import ReplayReport as ReplayReport
else:
    __all__, __getattr__, __dir__ = _lazy.exports(
        __name__,
        {"job": "Job Reader", "model": "Claim Coverage Level Mismatch Reason ReplayReport"},
    )
