"""The one seam between the pure core and the native packages of the `[fast]` extra.

A backend may change speed, never a byte or a verdict.
"""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

from bundlefmt.errors import UsageError


def native(module: str) -> ModuleType | None:
    """Return `module`, or None if it is not installed or `BUNDLEFMT_BACKEND` is `pure`."""
    choice = os.environ.get("BUNDLEFMT_BACKEND", "").strip().lower()
    if choice not in ("", "auto", "pure"):
        raise UsageError(f"BUNDLEFMT_BACKEND is {choice!r}; it can be 'auto' or 'pure'")
    return None if choice == "pure" else _installed(module)


@cache
def _installed(module: str) -> ModuleType | None:
    try:
        return import_module(module)
    except ImportError:
        return None
