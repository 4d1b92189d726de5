"""A recording as it is stored, and what makes two requests the same."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.json import Decoder

from bundlefmt.findings import Finding, Note
from bundlefmt.replaying.job import Job, each_file
from bundlefmt.text import jsons
from bundlefmt.text.decode import TextError

RUN = "recording/run.json"
EXCHANGES = "recording/exchanges.jsonl"
RESULTS = "results"

# These two go into the auditor's command and environment, so a bundle has no say in their text.
LocalPath = Literal["", "/v1"]

# Inspect marks the fields of a grader's prompt with a code that is new each time.
_GRADER_CODE = re.compile(r"\[BEGIN [A-Z ]{1,40} \(([0-9a-f]{8})\)\]")
_TOKENS = {
    "prompt_tokens": "input_tokens",
    "input_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "output_tokens": "output_tokens",
}


class Run(Struct, kw_only=True):
    format: Literal["bundlefmt-recording-1"] = "bundlefmt-recording-1"
    complete: bool = False
    exit: int | None = None
    started: str = ""
    upstream: str = ""
    base_path: LocalPath = ""
    openai_path: LocalPath = "/v1"
    exchanges: int = 0
    usage: dict[str, int] = {}


class Message(Struct, omit_defaults=True):
    headers: dict[str, str] = {}
    text: str = ""
    base64: bytes = b""
    """The body if it is not UTF-8."""

    @classmethod
    def of(cls, headers: dict[str, str], body: bytes) -> "Message":
        try:
            return cls(headers, text=body.decode())
        except UnicodeDecodeError:
            return cls(headers, base64=body)

    @property
    def body(self) -> bytes:
        return self.base64 or self.text.encode(errors="replace")


class Exchange(Struct, kw_only=True, omit_defaults=True):
    index: int
    """Its place in the order in which requests arrived."""
    method: str
    target: str
    request: Message
    status: int
    response: Message
    stream: bool = False
    error: str = ""
    """Why the command did not get the whole of a reply from the upstream, if it did not."""
    started: float = 0.0
    first_byte: float = 0.0
    seconds: float = 0.0
    usage: dict[str, int] = {}

    @property
    def worth_retrying(self) -> bool:
        return bool(self.error) or self.status in (408, 409, 429) or self.status >= 500


DECODER = Decoder(Exchange)


def canonical(method: str, target: str, body: bytes) -> str:
    """Return a request in a form that is equal for any two that ask the same thing."""
    try:
        text = json.dumps(jsons.loads(body), sort_keys=True)
    except (TextError, RecursionError):
        text = body.decode() if body.isascii() else base64.b64encode(body).decode()
    for code in set(_GRADER_CODE.findall(text)):
        text = text.replace(f"({code})", "(********)")
    return f"{method} {target} {text}"


def usage(body: bytes, stream: bool) -> dict[str, int]:
    """Return the tokens that a reply says were used. In a stream the last count of each stands."""
    counts: Counter[str] = Counter()
    for part in body.split(b"\n") if stream else [body]:
        if b'"usage"' in part:
            for key, count in _usage_in(part.removeprefix(b"data:")).items():
                if key in _TOKENS and isinstance(count, int) and 0 <= count < 1 << 40:
                    counts[_TOKENS[key]] = count
    return dict(counts)


def _usage_in(data: bytes) -> dict[str, Any]:
    try:
        value = jsons.loads(data)
    except TextError:
        return {}
    holders = (
        [value, value.get("message"), value.get("response")] if isinstance(value, dict) else []
    )
    found = (holder.get("usage") for holder in holders if isinstance(holder, dict))
    return next((each for each in found if isinstance(each, dict)), {})


def read_run(job: Job) -> Run:
    run: Run = job.read(RUN, lambda data: jsons.record(data, Decoder(Run)))
    return run


def read(job: Job) -> Iterator[Any]:
    """The reader that tells of an unfinished recording, whether or not it is rerun."""

    def notes(path: str) -> Iterator[Finding | Note]:
        if not read_run(job).complete:
            yield Note("log.unfinished", path, "the recorded command failed or was interrupted")

    return each_file([RUN] if RUN in job.tree and EXCHANGES in job.tree else [], notes)
