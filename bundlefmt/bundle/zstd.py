"""Zstandard: in the standard library from Python 3.14, and its backport before."""

import sys
from typing import IO, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["open_zstd", "raise_if_out_of_memory", "zstd"]

_NO_MEMORY = ("not enough memory", "Unable to create ZSTD_")


def open_zstd(file: IO[bytes]) -> IO[bytes]:
    """Return the content of a .zst file, even of one that `zstd --long=31` wrote."""
    window = zstd.DecompressionParameter.window_log_max
    try:
        return cast(IO[bytes], zstd.open(file, options={window: window.bounds()[1]}))
    except zstd.ZstdError as error:
        raise_if_out_of_memory(error)
        raise


def raise_if_out_of_memory(error: Exception) -> None:
    """Keep a decoder's lack of memory from being taken for damage. zstd has one error for both."""
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, zstd.ZstdError) and any(words in str(error) for words in _NO_MEMORY):
        raise MemoryError from None
