"""Forwarding each request to the upstream, and writing the exchange down."""

import itertools
import time
import urllib.request
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO
from urllib.parse import urlsplit

import msgspec

from bundlefmt.errors import UsageError
from bundlefmt.replaying.http import exchanges, hosting
from bundlefmt.replaying.http.exchanges import Exchange, LocalPath, Message
from bundlefmt.replaying.http.redaction import Redactor

# isort: split
# `hosting` has by now said how to install these, if they are missing.
import aiohttp
from aiohttp import web
from yarl import URL

# These describe one connection, or a coding that is undone on the way through.
_NOT_FORWARDED = frozenset((
    "accept-encoding", "connection", "content-encoding", "content-length", "expect", "host",
    "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer",
    "transfer-encoding", "upgrade",
))  # fmt: skip
_STREAMS = ("text/event-stream", "application/x-ndjson")


class Upstream:
    """Where requests go. Its own path is not shown to the command, or needed for a rerun."""

    def __init__(self, url: str) -> None:
        hint = "give it as https://api.openai.com/v1, or http://localhost:8000/v1"
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            self.origin = str(URL(f"{parts.scheme}://{parts.netloc}"))
        except ValueError:
            usable = False
        if not usable:  # The URL is not repeated, as it may hold a key.
            raise UsageError("the upstream is not an http or https URL", hint)
        if "@" in parts.netloc:
            hint = "let the command send it in a header"
            raise UsageError("the upstream's URL holds a user name or password", hint)
        path = parts.path.rstrip("/")
        self.query = parts.query
        self.prefix = path.removesuffix("/v1")
        self.base_path: LocalPath = "/v1" if path.endswith("/v1") else ""
        self.openai_path: LocalPath = self.base_path if path else "/v1"
        local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        direct = local or urllib.request.proxy_bypass(parts.netloc)
        self.proxy = None if direct else urllib.request.getproxies().get(parts.scheme)

    def url(self, path: str, query: str) -> URL:
        both = "&".join(filter(None, (self.query, query)))
        return URL(f"{self.origin}{self.prefix}{path}" + f"?{both}" * bool(both), encoded=True)


class Recorder:
    """The server's handler. Each exchange is on disk as soon as it ends."""

    def __init__(self, upstream: Upstream, redactor: Redactor, file: BinaryIO) -> None:
        self._upstream = upstream
        self._redactor = redactor
        self._file = file
        self._indexes = itertools.count()
        self._began = time.monotonic()
        self._session: aiohttp.ClientSession | None = None
        self.count = self.failures = 0
        self.usage: Counter[str] = Counter()
        self.write_error: OSError | None = None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        path, query = request.rel_url.raw_path, request.rel_url.raw_query_string
        url = self._upstream.url(path, query)
        redact = self._redactor.for_request(request.headers.items(), url.raw_query_string)
        exchange = Exchange(
            index=next(self._indexes),
            method=request.method,
            target=redact.target(path, query),
            request=Message.of(redact.headers(request.headers.items()), redact(body)),
            status=502,
            response=Message(),
            error="the command ended before the reply did",
            started=self._now(),
        )
        received = bytearray()
        try:
            return await self._forward(request, url, body, redact, exchange, received)
        finally:
            self._keep(exchange, bytes(received))

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _forward(
        self,
        request: web.Request,
        url: URL,
        body: bytes,
        redact: Redactor,
        exchange: Exchange,
        received: bytearray,
    ) -> web.StreamResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=60),
            skip_auto_headers=("Content-Type", "User-Agent"),
        )
        response = web.StreamResponse()
        try:
            async with self._session.request(
                request.method,
                url,
                data=body or None,
                headers=_forwarded(request.headers.items()),
                allow_redirects=False,
                proxy=self._upstream.proxy,
            ) as reply:
                self._begin(reply, response, redact, exchange)
                # The command gets what is stored, so that it cannot copy an echoed key into its
                # results, and a rerun sees the same bytes. No key spans a line end.
                held = b""
                async for piece in reply.content.iter_any():
                    held += piece
                    if exchange.stream and (cut := held.rfind(b"\n") + 1):
                        await _pass_on(request, response, redact(held[:cut]), received)
                        held = held[cut:]
                last = redact(held)
                if not exchange.stream:
                    response.content_length = len(last)
                await _pass_on(request, response, last, received)
            exchange.error = ""
        except _Gone:
            exchange.error = "the command stopped listening"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            exchange.error = redact.text(f"the upstream failed: {type(error).__name__}: {error}")
            if not response.prepared:
                refusal = hosting.refusal(502, exchange.error)
                exchange.status, exchange.stream = 502, False
                exchange.response = Message({"content-type": "application/json"})
                received += (refusal.text or "").encode()
                return refusal
            if request.transport:  # A clean end would pass off half a reply as whole.
                request.transport.close()
        return response

    def _begin(
        self,
        reply: aiohttp.ClientResponse,
        response: web.StreamResponse,
        redact: Redactor,
        exchange: Exchange,
    ) -> None:
        for cookie in reply.headers.getall("Set-Cookie", ()):
            for each in (redact, self._redactor):
                each.learn(cookie.partition(";")[0])
        exchange.status = reply.status
        exchange.first_byte = round(self._now() - exchange.started, 4)
        exchange.stream = reply.content_type in _STREAMS
        exchange.response = Message(redact.headers(reply.headers.items()))
        response.set_status(reply.status)
        response.headers.extend(_forwarded(reply.headers.items()))

    def _keep(self, exchange: Exchange, body: bytes) -> None:
        exchange.seconds = round(self._now() - exchange.started, 4)
        exchange.response = Message.of(exchange.response.headers, body)
        exchange.usage = exchanges.usage(body, exchange.stream)
        try:
            self._file.write(msgspec.json.encode(exchange) + b"\n")
            self._file.flush()
        except OSError as error:
            self.write_error = error
        self.count += 1
        self.failures += bool(exchange.error) or exchange.status >= 400
        self.usage.update(exchange.usage)

    def _now(self) -> float:
        return round(time.monotonic() - self._began, 4)


class _Gone(Exception):
    """The command closed its connection."""


async def _pass_on(
    request: web.Request, response: web.StreamResponse, data: bytes, received: bytearray
) -> None:
    received += data
    try:
        await response.prepare(request)
        if data:
            await response.write(data)
    except ConnectionError:
        raise _Gone from None


def _forwarded(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _NOT_FORWARDED]
