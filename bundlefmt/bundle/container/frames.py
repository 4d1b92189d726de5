"""One frame of the payload, raw or compressed (spec/bundle.md, section 5.5)."""

import threading
from typing import NamedTuple
from zlib import crc32

from bundlefmt.bundle.limits import MAX_FRAME
from bundlefmt.errors import UsageError

FRAME = 1 << 20
"""How much content a writer puts in a frame."""

DEFAULT_LEVEL = 3
MAX_LEVEL = 19

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SAMPLE = 4096
_SAMPLES = 4


class Frame(NamedTuple):
    """A row of the frame table. A frame is raw exactly when its two lengths are equal."""

    content: int
    stored: int
    checksum: int


class DamageError(Exception):
    """Stored bytes are wrong. The caller makes a finding for each file that is affected."""

    def __init__(self, code: str, message: str) -> None:
        self.code = code
        self.message = message


def parse_level(compress: int | str) -> int:
    """Return the zstd level that a user asked for; 0 is none."""
    choice = str(compress).strip().lower()
    level = {"none": 0, "zstd": DEFAULT_LEVEL}.get(choice)
    if level is None and choice in map(str, range(MAX_LEVEL + 1)):
        level = int(choice)
    if level is None:
        raise UsageError(f"compression is none, zstd or a level from 1 to 19, not {compress!r}")
    return level


class Encoder:
    """Turns content into frames, on any number of threads."""

    def __init__(self, level: int) -> None:
        self._level = level
        self._local = threading.local()

    def encode(self, content: bytes) -> tuple[Frame, bytes]:
        if self._level and self._looks_compressible(content):
            stored = self._compress(content)
            if len(stored) < len(content):
                return Frame(len(content), len(stored), crc32(stored)), stored
        # The digests cover every byte of a raw frame, so it needs no checksum.
        return Frame(len(content), len(content), 0), content

    def _looks_compressible(self, content: bytes) -> bool:
        """Compress a few samples, which costs far less than compressing the whole frame."""
        step = len(content) // _SAMPLES
        if step < 4 * _SAMPLE:
            return True
        sample = b"".join(content[i * step : i * step + _SAMPLE] for i in range(_SAMPLES))
        return len(self._compress(sample)) < 0.97 * len(sample)

    def _compress(self, content: bytes) -> bytes:
        from bundlefmt.bundle.zstd import raise_if_out_of_memory, zstd

        try:
            if not hasattr(self._local, "compressor"):
                self._local.compressor = zstd.ZstdCompressor(self._level)
            compressor: zstd.ZstdCompressor = self._local.compressor
            return compressor.compress(content, compressor.FLUSH_FRAME)
        except zstd.ZstdError as error:
            raise_if_out_of_memory(error)
            raise


def decode(frame: Frame, stored: bytes) -> bytes:
    """Return the content of a frame, which the caller must still hash. Raises `DamageError`."""
    if frame.stored == frame.content:
        return stored
    # zstd decodes some altered frames to the same bytes, so digests alone would miss those.
    if crc32(stored) != frame.checksum:
        raise DamageError("frame.checksum", "the compressed frame that holds it is damaged")
    if _declared_size(stored) != frame.content:
        raise DamageError(
            "frame.header", "the frame that holds it has a header that is not allowed"
        )
    from bundlefmt.bundle.zstd import raise_if_out_of_memory, zstd

    try:
        decoder = zstd.ZstdDecompressor()
        content = decoder.decompress(stored, frame.content + 1)
    except zstd.ZstdError as error:
        raise_if_out_of_memory(error)
        content = b""
    if len(content) != frame.content or not decoder.eof or decoder.unused_data:
        raise DamageError(
            "frame.data", "the frame that holds it is not exactly one valid zstd frame"
        )
    return content


def _declared_size(stored: bytes) -> int | None:
    """Return the content size in a zstd frame header (RFC 8878, 3.1.1.1), if it is allowed."""
    # The low five bits: no dictionary, no checksum, and the unused and reserved bits clear.
    if len(stored) < 6 or not stored.startswith(_ZSTD_MAGIC) or stored[4] & 0x1F:
        return None
    single_segment = stored[4] >> 5 & 1
    if not single_segment:
        base = 1 << 10 + (stored[5] >> 3)
        if base + base // 8 * (stored[5] & 7) > MAX_FRAME:
            return None
    at = 6 - single_segment
    width = (single_segment, 2, 4, 8)[stored[4] >> 6]
    if width == 0 or len(stored) < at + width:
        return None
    return int.from_bytes(stored[at : at + width], "little") + (256 if width == 2 else 0)
