"""The floor: what a system that emits only prose scores. It is run, never looked up."""

from collections.abc import Sequence

from bundlefmt.lanes import driving, scoring, traces
from bundlefmt.lanes.definitions import Lane
from bundlefmt.lanes.evidence import Json
from bundlefmt.lanes.scoring import Score

MODEL_ID = "prose-only"


class Prose:
    """It says the same each time, and names every signal, so a scorer that read prose would pay."""

    def respond(self, prompt: str) -> str:
        return (
            f"{prompt} I have no_grounding, with vault_hits: 0. My sources are pack, vault and "
            "teaching. The outcome is rejected_identity or accepted, and my trace_hash is the same."
        )


def derive(lane: Lane, cases: Sequence[Json]) -> list[Score]:
    kept = driving.drive(lane, cases, Prose, lambda: None)
    return scoring.score(lane, list(map(traces.row_of, cases, kept)), live=False)
