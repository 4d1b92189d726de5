"""The engine: the only code that counts, digests, rescores, aggregates and decides.

`gathering` runs the readers and checks each thing that they yield. For a task, `tally` makes one
pass over its samples, which fills `columns` and the subset for the `control`, and in which
`rescoring` applies each scorer's rules. `completeness` then holds the samples to the plan,
`aggregation` computes each figure from the same rows, and `tasks` and `groups` turn the figures
into claims. Where claims stop short, `with_code` checks the task again with the auditor's scoring
code. Last, `selection` holds the claims to what the auditor asked for, and makes the report.

`sharing` hands whole logs and tasks to other processes, as `tally` does with batches of samples.
"""

from bundlefmt.replaying.engine.gathering import Evidence, gather
from bundlefmt.replaying.engine.selection import judge
from bundlefmt.replaying.engine.settings import Settings

__all__ = ["Evidence", "Settings", "gather", "judge"]
