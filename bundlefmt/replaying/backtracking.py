"""Telling when regular expressions are sure to be quick, so that they need no time limit.

A time limit takes a child process (see `timeouts`), which would be most of the cost of a small
replay. Most patterns cannot backtrack far on a text of ordinary length. The bound here is crude,
and only ever too high: a text that fails it is merely scored in the child.
"""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any

_MOST_STEPS = 3e8  # A second or two, if a text could really make a match take them all.
_LONGEST_PATTERN = 500
_LONGEST_TEXT = 8192
_LONGEST_SPACE = 24
_LONG_SPACE = re.compile(rf"\s{{{_LONGEST_SPACE + 1}}}")
# Compiling any of these may warn, which only a child process can do unheard.
_MAY_WARN = re.compile(r"\[\[|--|&&|~~|\|\||\(\?\(|\(\?P.[^>)]*[^\0-\x7f]")

_SINGLE = ("LITERAL", "NOT_LITERAL", "ANY", "IN", "AT")
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")


def is_quick(text: str, patterns: Iterable[Any] = ()) -> bool:
    """Tell whether each of `patterns`, and those of the built-in scorers, is quick on `text`.

    The built-in ones take at most quadratic time on a text without a long run of white space.
    """
    sources = tuple(patterns)
    if not all(type(each) is str for each in sources):
        return False
    return len(text) <= _longest_text(sources) and not _LONG_SPACE.search(text)


@lru_cache(maxsize=256)
def _longest_text(patterns: tuple[str, ...]) -> int:
    """Return a length up to which all of `patterns` together stay within the steps, or -1."""
    if sum(map(len, patterns)) > _LONGEST_PATTERN or any(map(_MAY_WARN.search, patterns)):
        return -1
    try:
        parsed = list(map(import_module("re._parser").parse, patterns))
        length, alone = _LONGEST_TEXT, len(parsed) == 1
        # A search tries each position, and `findall` and `sub` may try it twice.
        while 2 * length * sum(_bound(p, length, alone)[1] for p in parsed) > _MOST_STEPS:
            length = length * 3 // 4
    except Exception:  # The pattern is wrong, or this Python's parser, which is private, differs.
        return -1
    return length or -1


def _bound(sequence: Any, length: int, alone: bool) -> tuple[float, float]:
    """Return in how many ways a pattern can match at one position, and the steps to try all."""
    ways, steps = 1.0, 1.0
    for operation, argument in sequence:
        own_ways, own_steps = _bound_of_item(str(operation), argument, length, alone)
        steps += ways * own_steps
        ways *= own_ways
    return ways, steps


def _bound_of_item(operation: str, argument: Any, length: int, alone: bool) -> tuple[float, float]:
    if operation in _SINGLE:
        return 1, 1 + (len(argument) / 4 if operation == "IN" else 0)
    if operation == "SUBPATTERN":
        return _bound(argument[-1], length, alone)
    if operation in ("ASSERT", "ASSERT_NOT", "ATOMIC_GROUP"):
        inner = argument if operation == "ATOMIC_GROUP" else argument[-1]
        return 1, _bound(inner, length, alone)[1]
    if operation == "BRANCH":
        bounds = [_bound(each, length, alone) for each in argument[1]]
        return sum(ways for ways, _ in bounds), sum(steps for _, steps in bounds)
    if operation == "GROUPREF":
        return 1, length
    if operation in _REPEATS:
        least, most, body = argument
        # After another pattern has deleted some text, a run of white space may be longer.
        is_space = alone and repr(list(body)) == "[(IN, [(CATEGORY, CATEGORY_SPACE)])]"
        count = min(most, least + (_LONGEST_SPACE if is_space else length))
        ways, steps = _bound(body, length, alone)
        paths = (count + 1) * (ways**count if count < 100 or ways == 1 else math.inf)
        return paths, paths * steps
    return math.inf, math.inf
