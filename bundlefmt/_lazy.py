"""Public names that load on first use, so that a command pays only for what it runs."""

import sys
from collections.abc import Callable
from importlib import import_module


def exports(
    package: str, table: dict[str, str]
) -> tuple[list[str], Callable[[str], object], Callable[[], list[str]]]:
    """Return `__all__`, `__getattr__` and `__dir__` for `package`.

    `table` maps each module, relative to the package, to its names, separated by spaces.
    """
    homes = {name: module for module, names in table.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.{homes[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return sorted(homes), load, lambda: sorted(homes)
