"""A stand-in on loopback that passes everything to a real server, but writes the chat's replies."""

import contextlib
import http.client
import json
import queue
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from hearth_server import PATIENCE

# A step is text for the answer, an event to wait for, or a whole chunk.
Step = str | threading.Event | dict[str, Any]

MODEL = "scripted"


def delta(finish: str | None = None, **fields: str) -> dict[str, Any]:
    return {"model": MODEL, "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def ending(finish: str = "stop") -> list[Step]:
    """Without it, the connection is lost after the last step."""
    timings = {
        "cache_n": 20,
        "prompt_n": 80,
        "prompt_per_second": 900.0,
        "predicted_n": 1200,
        "predicted_per_second": 42.5,
        "draft_n": 10,
        "draft_n_accepted": 7,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 1200}
    return [delta(finish), {"model": MODEL, "choices": [], "usage": usage, "timings": timings}]


class ScriptedChat(ThreadingHTTPServer):
    def __init__(self, real_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.real_port = real_port
        self.port = self.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.scripts: queue.Queue[Iterable[Step]] = queue.Queue()
        self.requests: list[Any] = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def say(self, *steps: Step) -> None:
        """Queues a whole reply."""
        self.scripts.put([*steps, *ending()])

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: ScriptedChat
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.relay(None)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/chat/completions":
            self.server.requests.append(json.loads(body))
            self.recite(self.server.scripts.get(timeout=PATIENCE))
        else:
            self.relay(body)

    def relay(self, body: bytes | None) -> None:
        real = http.client.HTTPConnection("127.0.0.1", self.server.real_port, timeout=PATIENCE)
        with contextlib.closing(real):
            real.request(self.command, self.path, body, dict(self.headers))
            response = real.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

    def recite(self, steps: Iterable[Step]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b": keep-alive\n\n")
        for step in steps:
            if isinstance(step, threading.Event):
                step.wait(PATIENCE)
            else:
                chunk = delta(content=step) if isinstance(step, str) else step
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
