"""The subset of a task's samples on which the control figure is computed."""

from collections.abc import Iterable
from random import Random

import msgspec

from bundlefmt.replaying.model import Sample

SIZE = 256
_MOST_CHARACTERS = 1 << 18  # A longer response is not kept.
_MAY_BE_LONG = ("question", "prompt", "answer_key")  # No built-in rule looks at these.


class ControlSubset:
    """A seeded, uniform subset of the samples under one filter, by reservoir sampling."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._seen = 0
        self._random = Random(0)

    def draw(self, count: int) -> dict[int, int]:
        """Say which of the next `count` samples are wanted, and for which place of the subset."""
        start, random = self._seen, self._random.random
        self._seen += count
        # The nth sample takes a random place among n, if that place is kept.
        return {
            index - start: place
            for index in range(start, start + count)
            if (place := index if index < SIZE else int(random() * (index + 1))) < SIZE
        }

    def keep(self, places: Iterable[int], samples: Iterable[Sample]) -> None:
        for place, sample in zip(places, samples, strict=True):
            if not sample.error and not _is_long(sample.response):
                long = [name for name in _MAY_BE_LONG if _is_long(getattr(sample, name))]
                kept = msgspec.structs.replace(sample, record=None, **dict.fromkeys(long, ()))
                self.samples[place : place + 1] = [kept]


def _is_long(value: object) -> bool:
    return bool(value) and len(str(value)) >= _MOST_CHARACTERS
