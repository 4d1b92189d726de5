"""Where a registry's files come from. Nothing here is trusted, and nothing here checks."""

import errno
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Protocol

from bundlefmt.errors import UsageError
from bundlefmt.files import StrPath, os_error

CHUNK = 1 << 18
_SECONDS = 30


class Storage(Protocol):
    """A source of a registry's files. Implement this to read one from another kind of store."""

    @property
    def location(self) -> str:
        """The name to show in messages."""

    def chunks(self, path: str, /) -> Iterator[bytes]:
        """Yield the content of the file at the relative, `/`-separated `path`.

        Raises `FileNotFoundError` if it is known to be absent, and another `OSError` if it could
        not be read to its end.
        """


Location = Storage | StrPath


class Folder:
    def __init__(self, location: StrPath) -> None:
        self.location = os.fspath(location)

    def path(self, path: str) -> str:
        return os.path.join(self.location, *path.split("/"))

    def chunks(self, path: str) -> Iterator[bytes]:
        full = self.path(path)
        if os.path.exists(full) and not os.path.isfile(full):  # Opening a FIFO would hang.
            raise os_error(errno.EINVAL, full, "Not a regular file")
        with open(full, "rb", buffering=0) as file:
            while chunk := file.read(CHUNK):
                yield chunk


class Web:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")

    def chunks(self, path: str) -> Iterator[bytes]:
        import gzip
        import zlib
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        url = f"{self.location}/{path}"
        headers = {"Accept-Encoding": "gzip, identity", "User-Agent": "bundlefmt"}
        if not path.startswith("tile/"):  # Only tiles never change.
            headers["Cache-Control"] = "no-cache"
        try:
            with urlopen(Request(url, headers=headers), timeout=_SECONDS) as response:
                zipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
                body = gzip.GzipFile(fileobj=response) if zipped else response
                while chunk := body.read(CHUNK):
                    yield chunk
                if response.length:  # A body that ends early would pass for a short file.
                    raise EOFError("The connection closed before the file's end")
        except HTTPError as error:
            error.close()
            codes = {404: errno.ENOENT, 410: errno.ENOENT, 403: errno.EACCES}
            text = f"HTTP {error.code} {error.reason}"
            raise os_error(codes.get(error.code, errno.EIO), url, text) from None
        except (OSError, HTTPException, EOFError, ValueError, zlib.error) as error:
            raise os_error(errno.EIO, url, str(getattr(error, "reason", error))) from None


def as_storage(location: Location) -> Storage:
    if not isinstance(location, str | os.PathLike):
        return location
    text = os.fspath(location)
    if text.lower().startswith(("http://", "https://")):
        return Web(text)
    if "://" in text:
        raise UsageError(f"{text}: a registry is read from a folder or an http(s):// URL")
    return Folder(text)


def as_folder(location: StrPath) -> Folder:
    if "://" in os.fspath(location):
        hint = "write to the operator's folder, then upload it, with the checkpoint last"
        raise UsageError(f"{os.fspath(location)}: only a folder can be written to", hint)
    return Folder(location)


def read(storage: Storage, path: str, limit: int) -> bytes:
    """Return a file, or the first `limit` + 1 bytes of one that is too long."""
    data = bytearray()
    chunks = (chunk for chunk in storage.chunks(path))
    with closing(chunks):
        for chunk in chunks:
            data += chunk
            if len(data) > limit:
                del data[limit + 1 :]
                break
    return bytes(data)


def shown(storage: Storage, path: str) -> str:
    return f"{storage.location.rstrip('/')}/{path}"
