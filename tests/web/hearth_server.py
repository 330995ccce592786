"""Runs `hearth serve` on loopback, in a home of its own whose only hub is the stand-in."""

import http.client
import json
import os
import re
import subprocess
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import Any

from stand_in_hub import Hub

BUILD = Path(__file__).parents[2] / "build"
HEARTH = os.environ.get("HEARTH_BIN", BUILD / "hearth")
PATIENCE = 30  # seconds


class Server:
    def __init__(self, home: Path, hub: Hub) -> None:
        self.home = home
        self.hub = hub
        self.log = home / "server.log"
        self.environment = {
            "HOME": str(home),
            "HF_ENDPOINT": hub.url,
            "OLLAMA_MODELS": str(home / "ollama"),
        }
        self.process: subprocess.Popen[bytes] | None = None
        self.port = 0
        self.key: str | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def run(self, *arguments: str | Path) -> str:
        """Runs another command of the program in the same home, and gives its output."""
        done = subprocess.run(
            [HEARTH, *arguments], env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def install(self, name: str, model: Path) -> Path:
        """Puts a model in the store as OWNER/REPO, and gives its place there."""
        self.hub.publish(name, model)
        return Path(self.run("pull", name).strip())

    def start(self, *arguments: str | Path, key: str | None = None) -> None:
        """Takes what `hearth serve` takes. A server that is started again keeps its port."""
        self.key = key
        command = [HEARTH, "serve", *arguments, "--port", str(self.port)]
        environment = self.environment | ({"HEARTH_API_KEY": key} if key else {})
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--device", "cpu", "--threads", "1"], env=environment, stderr=log
            )
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", self.log.read_text())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.02)
        self.port = int(found[1])

    def stop(self) -> None:
        """As Ctrl-C does, it lets the requests under way finish."""
        assert self.process
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def request(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST, from a client other than the page."""
        request = urllib.request.Request(
            self.url + path,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self.key}"} if self.key else {}),
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as response:
            return json.load(response)

    def long_reply(self) -> closing[http.client.HTTPConnection]:
        """Asks for one that runs until its `with` block ends, or else for many seconds."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        body = json.dumps({"prompt": "once", "max_tokens": 30_000})
        connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
        return closing(connection)
