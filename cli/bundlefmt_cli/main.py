"""Find the command, run it, and turn what it raises into a message and an exit status.

Only the module of the command that was asked for is loaded.
"""

import gc
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import NoReturn

import bundlefmt
from bundlefmt_cli import output, parser

# For each heading of the help: the command, where it lives, and what it does.
COMMANDS = {
    "Seal and check": {
        "pack": ("bundles:pack", "Seal a folder into one file and print its ID"),
        "verify": ("checks:verify", "Check that a bundle is whole, and who signed it"),
        "replay": ("replay:replay", "Check that the reported scores follow from the evidence"),
        "record": ("record:record", "Run a harness, and seal its model calls with its results"),
    },
    "Look inside": {
        "id": ("bundles:identify", "Print the ID of a bundle or folder"),
        "ls": ("contents:ls", "List the files"),
        "cat": ("contents:cat", "Print one file, verified"),
        "diff": ("contents:diff", "Name the files that were added, removed or changed"),
        "extract": ("checks:extract", "Write the files into a new folder, verified"),
    },
    "Hand to an auditor": {
        "report": ("auditing:report", "Write the checks and figures as one HTML page"),
        "withhold": ("auditing:withhold", "Leave files out, and keep the ID and signatures"),
        "restore": ("auditing:restore", "Put withheld files back"),
        "prove": ("auditing:prove", "Show that one file belongs to an ID, and no other name"),
        "export": ("auditing:export", "Write a tar, a checksum list or an in-toto statement"),
    },
    "Sign and publish": {
        "keygen": ("signing:keygen", "Make a signing key"),
        "sign": ("signing:sign", "Verify a bundle, then sign it"),
        "registry": ("registry:app", "Keep releases in an append-only log, and read one"),
    },
    "Evidence protocols": {
        "study": ("study:app", "Lock a plan, keep every attempt, publish what regenerates"),
        "corpus": ("corpus:app", "Seal a benchmark's problems, and compare versions"),
        "receipts": ("receipts:app", "Verify a chain of attempt receipts, and score it"),
        "mirror": ("mirror:app", "Build and check a Hugging Face dataset folder"),
        "gate": ("gate:gate", "In CI, block any claim that its evidence does not support"),
        "lanes": ("lanes:app", "Score the typed evidence that a system emits"),
    },
}

_EXITS = """\
Exit status:
  0  everything asked for was checked and holds
  1  a check failed, or the input was refused
  2  wrong usage, or a path could not be read or written
  3  nothing failed, but something could not be checked"""

_EXAMPLES = """\
Examples:
  bundlefmt pack results/ -o run.bundle
  bundlefmt verify run.bundle
  bundlefmt replay run.bundle
  bundlefmt pack --help"""


def main() -> NoReturn:
    # Being told to stop unwinds as Ctrl-C does, which removes unfinished output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: output.remark(f"warning: {message}")
    gc.set_threshold(50_000)  # Jobs build long lists, which the collector would keep rescanning.
    status = run(sys.argv[1:])
    gc.freeze()  # Nor need it look at everything once more on the way out.
    try:
        sys.stdout.flush()
    except OSError:  # Already reported; without this the interpreter would report it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    try:
        try:
            status = _dispatch(arguments)
        except (bundlefmt.Error, OSError) as error:
            status = output.error(error, as_json="--json" in own)
        output.flush()
    except output.Unwritable as stop:
        return stop.status
    except KeyboardInterrupt:
        return 130
    return status


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else ""
    if name == "--version":
        output.line(f"bundlefmt {bundlefmt.__version__}")
        return 0
    if name == "help" and arguments[1:]:
        return _dispatch([*arguments[1:], "--help"])
    if name in ("", "help", "--help", "-h"):
        output.text(_help())
        return 0 if name else 2
    homes = {key: home for group in COMMANDS.values() for key, (home, _) in group.items()}
    if name in ("publish", "submit", "admit", "fetch", "resolve", "audit"):
        hint = f"did you mean `bundlefmt registry {name}`?"
        raise bundlefmt.UsageError(f"there is no command {name!r}", hint)
    if name not in homes:
        raise parser.unknown(name, list(homes), "bundlefmt")
    module, attribute = homes[name].split(":")
    command = getattr(import_module(f"bundlefmt_cli.{module}"), attribute)
    return parser.invoke(command, f"bundlefmt {name}", arguments[1:])


def _help() -> str:
    parts = [
        "usage: bundlefmt COMMAND [ARGUMENTS]",
        "Seal the evidence of an evaluation run in one file; verify and replay it offline.",
    ]
    for heading, group in COMMANDS.items():
        rows = (f"  {name:<9} {summary}" for name, (_, summary) in group.items())
        parts.append("\n".join([f"{heading}:", *rows]))
    return "\n\n".join([*parts, _EXAMPLES, _EXITS]) + "\n"
