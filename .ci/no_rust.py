"""Fail if a native library in this environment was built from Rust."""

import sys
import sysconfig
from pathlib import Path

# Rust's standard library leaves these in every binary, stripped or not.
MARKS = (b"/rustc/", b"RUST_BACKTRACE")

packages = Path(sysconfig.get_path("platlib"))
libraries = [file for file in packages.rglob("*") if {".so", ".pyd"} & set(file.suffixes)]
rust = [file for file in libraries if any(mark in file.read_bytes() for mark in MARKS)]
if rust:
    sys.exit("Rust extensions: " + ", ".join(str(file.relative_to(packages)) for file in rust))
print(f"No Rust in the {len(libraries)} native libraries of this environment.")
