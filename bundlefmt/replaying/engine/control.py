"""The subset of a task's samples on which the control figure is computed."""

from collections.abc import Iterable
from random import Random

import msgspec

from bundlefmt.replaying.model import Sample

SIZE = 256
_MOST_CHARACTERS = 1 << 18  # A sample whose rules need more than this is not kept.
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
            if not sample.error and _length((sample.response, sample.context)) < _MOST_CHARACTERS:
                extras = {name: getattr(sample, name) for name in _MAY_BE_LONG}
                if any(extras.values()) and _length(extras) >= _MOST_CHARACTERS:
                    extras = dict.fromkeys(extras, ())
                kept = msgspec.structs.replace(sample, record=None, **extras)
                self.samples[place : place + 1] = [kept]


def _length(value: object) -> int:
    """Return about how many characters a value holds, at any depth."""
    total, parts = 0, [value]
    for part in parts:
        if isinstance(part, (str, bytes)):
            total += len(part)
        elif isinstance(part, (tuple, list, dict)):
            parts += part.values() if isinstance(part, dict) else part
            if len(parts) > _MOST_CHARACTERS:
                break
    return total + len(parts)
