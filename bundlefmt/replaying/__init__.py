"""What `bundlefmt.replay` returns, and what a plug-in reader needs in order to add to it."""

from typing import TYPE_CHECKING

from bundlefmt import _lazy

if TYPE_CHECKING:
    from bundlefmt.replaying.model import Claim as Claim
    from bundlefmt.replaying.model import Coverage as Coverage
    from bundlefmt.replaying.model import Level as Level
    from bundlefmt.replaying.model import Mismatch as Mismatch
    from bundlefmt.replaying.model import Reason as Reason
    from bundlefmt.replaying.model import ReplayReport as ReplayReport
    from bundlefmt.replaying.plugins import Job as Job
    from bundlefmt.replaying.plugins import Reader as Reader
else:
    __all__, __getattr__, __dir__ = _lazy.exports(
        __name__,
        {"plugins": "Job Reader", "model": "Claim Coverage Level Mismatch Reason ReplayReport"},
    )
