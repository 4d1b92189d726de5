"""Running a command against a server on the loopback address."""

import asyncio
import os
import socket
import subprocess
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from bundlefmt.errors import UsageError
from bundlefmt.replaying.http.exchanges import Run
from bundlefmt.text.jsons import MAX_RECORD

try:
    from aiohttp import web
except ImportError as error:
    raise UsageError(
        "recording and rerunning need the package aiohttp",
        "install bundlefmt with its [record] extra",
    ) from error

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_STOP = 5


class Ending(NamedTuple):
    exit: int
    interruption: BaseException | None = None


@contextmanager
def serving(handle: Handler, close: Callable[[], Awaitable[None]] | None = None) -> Iterator[str]:
    """Serve from a thread of its own, on a free port, and yield the server's origin."""
    app = web.Application(client_max_size=MAX_RECORD)
    app.router.add_route("*", "/{rest:.*}", handle)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)

    async def start() -> None:
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()

    async def stop() -> None:
        await runner.cleanup()
        if close:
            await close()

    listener = socket.create_server((_LOOPBACK, 0))
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
        listener.close()


def run_command(
    command: Sequence[str], origin: str, run: Run, results: str, more: Mapping[str, str]
) -> Ending:
    """Run `command`, with no shell, pointed at the server. What it prints goes to stderr."""
    base = origin + run.base_path
    direct = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), _LOOPBACK]))
    variables = {
        **os.environ,
        "OPENAI_BASE_URL": origin + run.openai_path,
        "OPENAI_API_BASE": origin + run.openai_path,
        "ANTHROPIC_BASE_URL": origin,
        "BUNDLEFMT_BASE_URL": base,
        "BUNDLEFMT_RESULTS": results,
        "NO_PROXY": direct,
        "no_proxy": direct,
        **more,
    }
    words = [word.replace("{base_url}", base).replace("{results}", results) for word in command]
    try:
        process = subprocess.Popen(words, env=variables, stdout=2)
    except FileNotFoundError as error:
        error.add_note("the command runs without a shell: give its words one by one, after --")
        raise
    try:
        return Ending(process.wait())
    except (KeyboardInterrupt, SystemExit) as interruption:
        # Ctrl-C at a terminal has reached the command too, and it may be writing its log.
        first = [lambda: None] if isinstance(interruption, KeyboardInterrupt) else []
        for urge in (*first, process.terminate):
            urge()
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                process.wait(_SECONDS_TO_STOP)
        process.kill()
        return Ending(process.wait(), interruption)


def refusal(status: int, message: str) -> web.Response:
    """Return an error in the shape that both OpenAI's and Anthropic's clients show."""
    body = {"type": "error", "error": {"type": "bundlefmt", "message": message}}
    return web.json_response(body, status=status)


def checked_command(command: Sequence[str]) -> list[str]:
    if isinstance(command, str) or not command:
        raise UsageError("no command was given as a list of words", "put the command after --")
    return [os.fspath(word) for word in command]
