"""A Hugging Face hub on loopback, whose downloads a test can slow down or hold."""

import hashlib
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

PIECE = 4096  # bytes that are sent at a time


def git_sha1(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def is_weights(path: str) -> bool:
    return path.endswith((".gguf", ".safetensors"))


class Hub(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories: dict[str, dict[str, bytes]] = {}
        self.answers = True  # or else hangs up at once
        self.bytes_per_second: float | None = None
        self.held_at = 1.0  # no file of weights is sent past this share of it, until that is raised
        self.offsets: list[int] = []  # from which weights have been asked for
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, name: str, model: Path) -> None:
        """Makes a repository of a folder's files, or of one GGUF file."""
        files = model.iterdir() if model.is_dir() else [model]
        self.repositories[name] = {file.name: file.read_bytes() for file in files}

    def close(self) -> None:
        self.held_at, self.bytes_per_second = 1.0, None
        self.shutdown()
        self.server_close()


class Exchange(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        if not self.server.answers:
            return
        # /OWNER/REPO/resolve/REVISION/PATH, or /api/models/OWNER/REPO/tree/REVISION
        route = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        owner, repository, action, _, path = [*route[1:].split("/", 4), "", "", "", ""][:5]
        files = self.server.repositories.get(f"{owner}/{repository}")
        with suppress(ConnectionError):  # a paused download hangs up
            if files is None:
                self.reply(401, {"X-Error-Code": "RepoNotFound"})
            elif action == "tree":
                self.list_files(files)
            else:
                self.send_file(files, path)

    do_HEAD = do_GET

    def list_files(self, files: dict[str, bytes]) -> None:
        entries = [
            {"type": "file", "path": path, "size": len(content), "oid": git_sha1(content)}
            | ({"lfs": {"oid": hashlib.sha256(content).hexdigest()}} if is_weights(path) else {})
            for path, content in files.items()
        ]
        self.reply(200, {}, json.dumps(entries).encode())

    def send_file(self, files: dict[str, bytes], path: str) -> None:
        headers = {"X-Repo-Commit": git_sha1(b"".join(files.values()))}
        if path not in files:
            return self.reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        content = files[path]
        headers["ETag"] = f'"{git_sha1(content)}"'
        if is_weights(path):
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
            headers["X-Linked-Size"] = str(len(content))

        first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
        start, end = int(first), min(int(last or len(content)) + 1, len(content))
        if "Range" in self.headers:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
        status = 206 if "Range" in self.headers else 200
        if self.command == "HEAD" or not is_weights(path):
            return self.reply(status, headers, content[start:end])

        self.server.offsets.append(start)
        self.begin(status, headers, end - start)
        for offset in range(start, end, PIECE):
            while offset >= self.server.held_at * len(content):
                time.sleep(0.01)
            self.wfile.write(content[offset : min(offset + PIECE, end)])
            if rate := self.server.bytes_per_second:
                time.sleep(PIECE / rate)

    def reply(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.begin(status, headers, len(body))
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin(self, status: int, headers: dict[str, str], length: int) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(length)}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass
