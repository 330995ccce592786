"""What `hearth connect` prints, read back by each format's own parser."""

import json
import subprocess
import threading
import tomllib
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml
from serving import HEARTH

NAME = 'it\'s "$(a)" `b` \\n: #{é😀\x85\x9b\u2028}'
KEY = "k'\"$\\#"
CONTEXT = 12345
Connect = Callable[[str], str]


class Models(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        models = [
            {"id": NAME, "meta": {"n_ctx": CONTEXT, "use": "loaded"}},
            {"id": "no", "meta": {"use": "embeddings"}},
            {"id": "another", "meta": {"n_ctx": 1, "use": "installed"}},
        ]
        self.wfile.write(json.dumps({"data": models}).encode())


@pytest.fixture(scope="module")
def connect() -> Iterator[Connect]:
    with HTTPServer(("127.0.0.1", 0), Models) as server:
        threading.Thread(target=server.serve_forever).start()
        yield lambda client: subprocess.check_output(
            [HEARTH, "connect", client, "--port", str(server.server_port), "--api-key", KEY]
        ).decode()
        server.shutdown()


def test_toml(connect: Connect) -> None:
    settings = tomllib.loads(connect("codex"))
    assert (settings["model"], settings["model_context_window"]) == (NAME, CONTEXT)
    provider = settings["model_providers"][settings["model_provider"]]
    assert provider["http_headers"] == {"Authorization": f"Bearer {KEY}"}


def test_yaml(connect: Connect) -> None:
    chat, embedding = yaml.safe_load(connect("continue"))["models"]
    assert (chat["model"], chat["apiKey"]) == (NAME, KEY)
    assert chat["defaultCompletionOptions"]["contextLength"] == CONTEXT
    assert (embedding["model"], embedding["roles"]) == ("no", ["embed"])


def test_json(connect: Connect) -> None:
    settings = json.loads(connect("opencode"))
    assert settings["model"] == f"hearth/{NAME}"
    assert settings["provider"]["hearth"]["models"][NAME]["limit"]["context"] == CONTEXT


def test_docker_command(connect: Connect) -> None:
    script = "docker() { printf '%s\\0' \"$@\"; }\n" + connect("open-webui")
    words = subprocess.check_output(["sh", "-c", script]).decode().split("\0")
    assert {f"DEFAULT_MODELS={NAME}", f"OPENAI_API_KEY={KEY}"} <= set(words)
