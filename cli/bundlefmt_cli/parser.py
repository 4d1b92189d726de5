"""Commands as plain functions: their annotations are handed to argparse.

Command-line frameworks do the same, and take longer to import than a small `verify` takes to run.
"""

import argparse
import errno
import inspect
import os
from collections.abc import Callable, Iterator
from functools import partial
from types import NoneType, UnionType
from typing import Any, NoReturn, TypeVar, Union, get_args, get_origin

from bundlefmt import UsageError
from bundlefmt_cli import output

Command = Callable[..., int]
"""Takes `Annotated` parameters and returns the exit status. Its docstring is its help."""

C = TypeVar("C", bound=Command)

_PLAIN = "\0"  # Marks the words after `--`. No real argument can hold it.


class Argument:
    """Marks a positional parameter."""

    def __init__(self, *, metavar: str | None = None, help: str = "") -> None:
        self.metavar = metavar
        self.help = help


class Trailing(Argument):
    """Marks the parameter that takes the words after `--`, and no others."""


class Option(Argument):
    """Marks a parameter that is given by a flag: by default, the parameter's own name."""

    def __init__(
        self, *flags: str, metavar: str | None = None, help: str = "", min: int | None = None
    ) -> None:
        super().__init__(metavar=metavar, help=help)
        self.flags = flags
        self.min = min


class Several:
    """Marks a parameter that `make` builds from options of its own, which commands then share."""

    def __init__(self, make: Callable[..., object]) -> None:
        self.make = make


class Group:
    """Subcommands under one name. `summary` is the group's help."""

    def __init__(self, summary: str) -> None:
        self.summary = summary
        self.commands: dict[str, Command] = {}

    def command(self, name: str = "") -> Callable[[C], C]:
        def add(function: C) -> C:
            self.commands[name or function.__name__.replace("_", "-")] = function
            return function

        return add


class _Parser(argparse.ArgumentParser):
    trailing = ""
    """The name of the `Trailing` parameter, if there is one."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(message.replace(_PLAIN, ""), f"see `{self.prog} --help`")


class _Once(argparse.Action):
    """Refuses a second value, which would silently replace the first: a second --trust, say."""

    given = False

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self.given:
            more = "; one file can list several keys" * (flag == "--trust")
            parser.error(f"{flag} is given twice{more}")
        self.given = True
        setattr(namespace, self.dest, value)


def unknown(name: str, known: list[str], program: str) -> UsageError:
    from difflib import get_close_matches

    if name.startswith("-"):
        return UsageError(f"the command comes before {name}", f"`{program} --help` lists them")
    near = get_close_matches(name, known, n=1)
    hint = f"did you mean `{program} {near[0]}`?" if near else f"`{program} --help` lists them"
    return UsageError(f"there is no command {name!r}", hint)


def invoke(command: Command | Group, program: str, words: list[str]) -> int:
    """Parse `words` for a command and run it."""
    if isinstance(command, Group):
        return _invoke_group(command, program, words)
    end = words.index("--") if "--" in words else len(words)
    parser = _parser(command, program)
    if {"--help", "-h"} & set(words[:end]):
        output.text(parser.format_help())
        return 0
    plain = [] if parser.trailing else [_PLAIN + word for word in words[end + 1 :]]
    values = vars(parser.parse_intermixed_args(words[:end] + plain))
    try:
        status: int = _call(command, values | {parser.trailing: words[end + 1 :]})
    except FileExistsError as cause:
        if values.get("force") is False and cause.strerror == os.strerror(errno.EEXIST):
            cause.add_note("--force replaces it")
        raise
    return status


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    given = {}
    for name, parameter in inspect.signature(function).parameters.items():
        marker = get_args(parameter.annotation)[1]
        given[name] = _call(marker.make, values) if isinstance(marker, Several) else values[name]
    return function(**given)


def _parameters(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        marker = get_args(parameter.annotation)[1]
        yield from _parameters(marker.make) if isinstance(marker, Several) else [parameter]


def _invoke_group(group: Group, program: str, words: list[str]) -> int:
    if not words or words[0] in ("--help", "-h"):
        summary, examples = _help(group.summary)
        titles = {name: (one.__doc__ or "").split("\n")[0] for name, one in group.commands.items()}
        rows = (f"  {name:<{max(map(len, titles))}}  {title}" for name, title in titles.items())
        parts = [
            f"usage: {program} COMMAND ...",
            summary,
            "\n".join(["Commands:", *rows]),
            examples,
        ]
        output.text("\n\n".join(filter(None, parts)) + "\n")
        return 0 if words else 2
    if words[0] not in group.commands:
        raise unknown(words[0], list(group.commands), program)
    return invoke(group.commands[words[0]], f"{program} {words[0]}", words[1:])


def _help(doc: str | None) -> tuple[str, str]:
    """Split a docstring into its description and its examples."""
    before, heading, after = inspect.cleandoc(doc or "").partition("Examples:")
    return before.strip(), heading + after


def _parser(command: Command, program: str) -> _Parser:
    description, examples = _help(command.__doc__)
    parser = _Parser(
        program,
        description=description,
        epilog=examples,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=100),
        allow_abbrev=False,
        add_help=False,
    )
    usage = [program]
    for parameter in _parameters(command):
        usage += _add(parser, parameter)
    last = [word for word in usage if "-- " in word]
    parser.usage = " ".join([*(word for word in usage if word not in last), "[OPTIONS]", *last])
    return parser


def _add(parser: _Parser, parameter: inspect.Parameter) -> list[str]:
    """Add one parameter to `parser`, and return its words for the usage line."""
    kind, marker = get_args(parameter.annotation)
    if isinstance(marker, Trailing):
        parser.trailing = parameter.name
        return ["-- COMMAND" if parameter.default is parameter.empty else "[-- COMMAND]"]
    if get_origin(kind) in (Union, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    many = get_origin(kind) is list
    required = parameter.default is parameter.empty
    metavar = marker.metavar or parameter.name.upper()
    settings: dict[str, Any] = {"help": marker.help.replace("%", "%%")}
    if kind is not bool:
        convert = partial(_value, get_args(kind)[0] if many else kind, getattr(marker, "min", None))
        settings |= {"type": convert, "metavar": metavar}
    if not required:
        settings["default"] = parameter.default
    if not isinstance(marker, Option):
        counts = ("+", "*") if many else (None, "?")
        parser.add_argument(parameter.name, nargs=counts[not required], **settings)
        return [metavar if required else f"[{metavar}]"]
    if parameter.default and not required:
        settings["help"] += f" Default: {parameter.default}."
    flags = sorted(marker.flags, key=len) or ["--" + parameter.name.replace("_", "-")]
    action: Any = "store_true" if kind is bool else "append" if many else _Once
    parser.add_argument(*flags, dest=parameter.name, action=action, required=required, **settings)
    return [flags[0], metavar] if required else []


def _value(kind: Callable[[str], Any], least: int | None, word: str) -> Any:
    word = word.removeprefix(_PLAIN)
    try:
        value = kind(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{word!r} is not a valid value") from None
    if least is not None and not value >= least:
        raise argparse.ArgumentTypeError(f"must be at least {least}")
    return value
