"""A server of OpenAI's protocol as a child process on loopback, and a client that times it."""

from __future__ import annotations

import argparse
import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 120
SAMPLING = {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1}


class ServerError(Exception):
    pass


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    cached_tokens: int
    tokens: int
    seconds_to_text: float
    decoding_seconds: float  # from its first text to its end

    def decoding_rate(self) -> float:
        if not self.decoding_seconds:
            raise ServerError("a reply had no text to time")
        return (self.tokens - 1) / self.decoding_seconds


def text_of(event: Any) -> str:
    """Reasoning included, so that it counts as the start of a reply."""
    if "error" in event:
        raise ServerError(f"a stream failed: {event['error']}")
    choice = (event.get("choices") or [{}])[0]
    delta = choice.get("delta", {})
    return choice.get("text") or delta.get("content") or delta.get("reasoning_content") or ""


def read_reply(response: http.client.HTTPResponse, asked_at: float) -> Reply:
    """Parses little until the stream ends, to leave the processor to the server."""
    lines = []
    first_text = None
    for line in response:
        if not line.startswith(b"data: {"):
            continue
        lines.append(line.removeprefix(b"data: "))
        if first_text is None and text_of(json.loads(lines[-1])):
            first_text = time.perf_counter()
    seconds = time.perf_counter() - first_text if first_text else 0
    events = [json.loads(line) for line in lines]
    text = "".join(text_of(event) for event in events)
    if not events or not (usage := events[-1].get("usage")):
        raise ServerError("a stream ended without its usage")
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    waited = first_text - asked_at if first_text else 0
    return Reply(text, usage["prompt_tokens"], cached, usage["completion_tokens"], waited, seconds)


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    @contextlib.contextmanager
    def request(self, path: str, body: object = None) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS)
        try:
            if body is None:
                connection.request("GET", path)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ServerError(f"{path} gave {response.status}: {response.read(500)!r}")
            yield response
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(f"{path} failed: {error!r}") from error
        finally:
            connection.close()

    def is_ready(self) -> bool:
        with contextlib.suppress(ServerError), self.request("/health"):
            return True
        return False

    def stream(self, path: str, fields: Mapping[str, object], tokens: int) -> Reply:
        length = {"max_tokens": tokens, "ignore_eos": "response_format" not in fields}
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        body = {"model": "any", **SAMPLING, **fields, **length, **streamed}
        asked_at = time.perf_counter()
        with self.request(path, body) as response:
            reply = read_reply(response, asked_at)
        if reply.tokens != tokens:
            raise ServerError(f"{path} gave {reply.tokens} tokens of {tokens}")
        return reply

    def complete(self, prompt: str, tokens: int) -> Reply:
        return self.stream("/v1/completions", {"prompt": prompt}, tokens)

    def chat(self, messages: Sequence[object], tokens: int, schema: object = None) -> Reply:
        """A schema must keep the reply going for that many tokens."""
        fields: dict[str, object] = {
            "messages": messages,
            "chat_template_kwargs": {"enable_thinking": False},
        }
        if schema is not None:
            form = {"name": "answer", "schema": schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": form}
        return self.stream("/v1/chat/completions", fields, tokens)

    def cpu_seconds(self) -> float:
        after_name = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = after_name[11:13]
        return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def started(command: Sequence[object]) -> Iterator[Server]:
    """The program must take --host and --port, and answer /health once it is ready."""
    port = free_port()
    words = [str(word) for word in (*command, "--host", LOOPBACK, "--port", port)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(process.pid, port)
            deadline = time.monotonic() + PATIENCE_SECONDS
            while process.poll() is None and time.monotonic() < deadline and not server.is_ready():
                time.sleep(0.05)
            if server.is_ready():
                yield server
            if not server.is_ready():
                log.seek(0)
                said = log.read().decode(errors="replace")[-2000:]
                raise ServerError(f"it does not answer, and said:\n{said}")
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


def parse_with_servers(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the arguments that say which servers to time, on what, and how often."""
    built = Path(__file__).resolve().parent.parent / "build/hearth"
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("model", type=Path, metavar="MODEL.gguf")
    parser.add_argument("--llama-server", type=Path, metavar="PATH")
    parser.add_argument("--hearth", type=Path, default=built, metavar="PATH")
    parser.add_argument("--device", choices=("cpu", "cuda", "vulkan"), default="cpu")
    parser.add_argument("--threads", type=int, default=cores, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="to take the median of; default: 5")
    args = parser.parse_args()
    for path in (args.hearth, args.llama_server, args.model):
        if path is not None and not path.is_file():
            parser.error(f"{path} is not a file")
    if args.runs < 1 or args.threads < 1:
        parser.error("--runs and --threads must be at least 1")
    return args
