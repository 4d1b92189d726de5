"""Reading the members of a zip as streams, including the zstd members of Inspect's logs.

`zipfile` reads the directory. It refuses zstd before Python 3.14, and stops at the end of a
member's first frame, so those members are decoded here.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from bundlefmt.bundle.zstd import raise_if_out_of_memory, zstd

_ZSTD = 93
_MAGIC = b"PK\x03\x04"
_UNUSUAL = 0x61  # The flags for encryption and for patched data.
_PIECE = 1 << 20
_PART = 1 << 16  # The end of each frame copies the rest of its part, so parts are short.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# Each of these is how `zipfile` or a decoder reports some kind of damage.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, zstd.ZstdError, struct.error,
    EOFError, ValueError, NotImplementedError, OverflowError,
)  # fmt: skip


class ZipError(ValueError):
    """A zip or one of its members cannot be read. The caller names the file."""


class PackedMember(NamedTuple):
    """A member as its zip stores it. `size` and `checksum` are those of its content."""

    name: str
    method: int
    size: int
    checksum: int
    data: bytes

    def unpack(self) -> bytes:
        """Return the content, of which never more than `size` bytes and one are made."""
        if self.method == zipfile.ZIP_STORED:
            return self.data
        try:
            return b"".join(_matching(self._pieces(), self.size, self.checksum))
        except _DAMAGE as error:
            raise _unreadable(self.name, error) from None

    def _pieces(self) -> Iterable[bytes]:
        data, most = self.data, self.size + 1
        if self.method == zipfile.ZIP_DEFLATED:
            return [zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most)]
        return _zstd_content((data[at : at + _PART] for at in range(0, len(data), _PART)), most)


class Zip:
    """A zip in a seekable file, for one thread. `members` keeps repeated names, in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE as error:
            raise ZipError(f"is not a whole zip ({error})") from None
        self.members = self._zip.infolist()

    def chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yield a member in pieces of at most 1 MiB, and never more than its `file_size`."""
        if member.flag_bits & 1:
            raise ZipError(f"its member {member.filename} is encrypted")
        try:
            if member.header_offset < 0:
                raise ValueError("it begins before the file does")
            if member.compress_type == _ZSTD:
                pieces = _zstd_content(self._stored_parts(member), member.file_size + 1)
                yield from _matching(pieces, member.file_size, member.CRC)
            elif member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                with self._zip.open(member) as stream:
                    while piece := stream.read(_PIECE):
                        yield piece
            else:  # `zipfile` puts no bound on what one read of bzip2 or LZMA expands to.
                raise ValueError(f"compression method {member.compress_type} is not supported")
        except _DAMAGE as error:
            raise _unreadable(member.filename, error) from None

    def read(self, member: zipfile.ZipInfo) -> bytes:
        """Return a whole member. The caller checks `member.file_size` against its limit first."""
        return self.packed(member).unpack()

    def packed(self, member: zipfile.ZipInfo) -> PackedMember:
        """Return a member as it is stored, so that another process can decompress it."""
        name, size = member.filename, member.file_size
        is_usual = member.compress_type in (_ZSTD, zipfile.ZIP_DEFLATED) and not (
            member.flag_bits & _UNUSUAL or member.header_offset < 0
        )
        if is_usual and member.compress_size <= 2 * size + 100:
            own_name = member.orig_filename.encode(errors="replace")
            self._file.seek(member.header_offset)
            header = self._file.read(_LOCAL_HEADER.size + len(own_name))
            if header[_LOCAL_HEADER.size :] == own_name and own_name:
                magic, name_size, extra = _LOCAL_HEADER.unpack_from(header)
                if (magic, name_size) == (_MAGIC, len(own_name)):
                    self._file.read(extra)
                    data = self._file.read(member.compress_size)
                    return PackedMember(name, member.compress_type, size, member.CRC, data)
        # Streaming is slower, and names whatever is wrong with the member.
        data = b"".join(self.chunks(member))
        return PackedMember(name, zipfile.ZIP_STORED, len(data), member.CRC, data)

    def _stored_parts(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        self._file.seek(member.header_offset)
        magic, name, extra = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        if magic != _MAGIC:
            raise ValueError("it has no header")
        start = member.header_offset + _LOCAL_HEADER.size + name + extra
        end = start + member.compress_size
        for at in range(start, end, _PART):
            self._file.seek(at)  # Another member may have been read since the last part.
            if not (part := self._file.read(min(_PART, end - at))):
                raise ValueError("it is cut short")
            yield part


def _unreadable(name: str, error: Exception) -> ZipError:
    raise_if_out_of_memory(error)
    return ZipError(f"its member {name} cannot be read ({error})")


def _zstd_content(parts: Iterable[bytes], most: int) -> Iterator[bytes]:
    """Decompress one or more frames, in pieces of at most 1 MiB, and stop after `most` bytes."""
    decoder = zstd.ZstdDecompressor()
    for data in parts:
        while data or not (decoder.eof or decoder.needs_input):
            if decoder.eof:
                decoder = zstd.ZstdDecompressor()
            yield (piece := decoder.decompress(data, min(most, _PIECE)))
            if not (most := most - len(piece)):
                return
            data = decoder.unused_data
    if not decoder.eof:
        raise ValueError("it is cut short")


def _matching(pieces: Iterable[bytes], size: int, checksum: int) -> Iterator[bytes]:
    """Yield the pieces of a member, up to its size, and raise unless they are what it states."""
    crc = 0
    for piece in filter(None, pieces):
        size, crc = size - len(piece), zlib.crc32(piece, crc)
        if size < 0:
            break
        yield piece
    if (size, crc) != (0, checksum):
        raise ValueError("its size or checksum is wrong")
