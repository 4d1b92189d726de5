"""The `exact_match` metric of lm-evaluation-harness."""

import re
import string
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller

_LITERAL = re.compile(r"(?:[^\\.^$*+?{}\[\]|()]|\\[^\w])+")
_ANYTHING = "(?s).*"
_CACHE_SIZE = 4096


def _deleter(pattern: str) -> Callable[[str], str]:
    """Most patterns are plain text, or all that comes up to one. Both are faster without `re`."""
    if _LITERAL.fullmatch(pattern):
        return methodcaller("replace", _unescaped(pattern), "")
    if pattern.startswith(_ANYTHING) and _LITERAL.fullmatch(pattern, len(_ANYTHING)):
        return partial(_after_last, _unescaped(pattern.removeprefix(_ANYTHING)))
    return partial(re.compile(pattern).sub, "")


def _unescaped(literal: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", literal)


def _after_last(marker: str, text: str) -> str:
    return text.rpartition(marker)[2]


class ExactMatch:
    """Tells whether two texts are equal once the same things are deleted from both."""

    def __init__(
        self,
        regexes_to_ignore: Sequence[str] | None = None,
        ignore_case: bool = False,
        ignore_punctuation: bool = False,
        ignore_numbers: bool = False,
    ) -> None:
        self._ignored = list(map(_deleter, regexes_to_ignore or ()))
        self._lower = ignore_case
        deleted = string.punctuation if ignore_punctuation else ""
        deleted += string.digits if ignore_numbers else ""
        self._deleted = str.maketrans("", "", deleted)
        # Extracted answers are short and recur, so their cleaned forms are cached.
        self._cache: dict[str, str] = {}

    def __call__(self, answer: str, target: str) -> bool:
        return self._clean(answer) == self._clean(target)

    def _clean(self, whole: str) -> str:
        if (known := self._cache.get(whole)) is not None:
            return known
        text = whole
        for delete in self._ignored:
            text = delete(text)
        if self._lower:
            text = text.lower()
        if self._deleted:
            text = text.translate(self._deleted)
        text = text.rstrip("\0")  # The harness compares NumPy strings, which end at padding.
        if len(whole) < 32 and len(self._cache) < _CACHE_SIZE:
            self._cache[whole] = text
        return text
