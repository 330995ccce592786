"""Times the page's frames in Chromium while a long reply arrives, and when it is opened again.

    build/page-venv/bin/python bench/page.py MODEL [--tokens N] [--rate N] [SHAPE ...]

The model is only loaded: the replies are scripted. `.ci/run page` makes the environment.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The tests' harness needs Selenium, which the type check does not have.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "web"))
browsing, hearth_server, long_replies, scripted_chat, stand_in_hub = map(
    importlib.import_module,
    ["browsing", "hearth_server", "long_replies", "scripted_chat", "stand_in_hub"],
)

LIMIT_MS = 50

# Times from the start of one frame to the next, so layout, paint and other tasks all count.
RECORD = """
const gaps = (window.gaps = []);
let last = 0;
requestAnimationFrame(function tick() {
  const now = performance.now();
  if (last) gaps.push(now - last);
  last = now;
  if (window.gaps === gaps) requestAnimationFrame(tick);
});
"""
SETTLED = """
const done = arguments[0];
(function check() {
  const ended = document.querySelector(".reply .figures") && !document.querySelector("[aria-busy]");
  ended ? done(window.gaps) : setTimeout(check, 100);
})();
"""


def paced(tokens: list[str], rate: float) -> Iterator[Any]:
    start = time.monotonic()
    for count, token in enumerate(tokens):
        time.sleep(max(0, start + count / rate - time.monotonic()))
        yield token
    yield from scripted_chat.ending()


def report(page: Any, name: str) -> None:
    gaps = sorted(page.driver.execute_async_script(SETTLED))
    late = sum(gap > LIMIT_MS for gap in gaps)
    print(
        f"| {name} | {sum(gaps) / 1000:.1f} | {len(gaps)} | {gaps[len(gaps) * 99 // 100]:.0f} "
        f"| {gaps[-1]:.0f} | {late} | {os.getloadavg()[0]:.1f} |",
        flush=True,
    )


def measure(page: Any, chat: Any, shape: str, tokens: int, rate: float) -> None:
    page.click("New chat")
    chat.scripts.put(paced(long_replies.long_reply(shape, tokens), rate))
    page.find("textarea", "Message").send_keys(shape)
    page.script(RECORD + "document.querySelector('[aria-label=Send]').click()")
    report(page, shape)

    page.click("New chat")
    page.find(".welcome")
    page.script(RECORD + "arguments[0].click()", page.find(".chat-row a", shape))
    report(page, f"{shape}, opened again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("shapes", nargs="*", default=list(long_replies.SHAPES))
    parser.add_argument("--tokens", type=int, default=40_000)
    parser.add_argument("--rate", type=float, default=300, help="tokens a second")
    options = parser.parse_intermixed_args()

    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(contextlib.closing(stand_in_hub.Hub()))
        server = hearth_server.Server(Path(stack.enter_context(tempfile.TemporaryDirectory())), hub)
        stack.callback(server.kill)
        server.start(options.model.resolve())
        chat = stack.enter_context(contextlib.closing(scripted_chat.ScriptedChat(server.port)))
        driver = stack.enter_context(browsing.start_chromium())
        patience = 60 + 2 * options.tokens / options.rate
        driver.set_script_timeout(patience)
        driver.command_executor.client_config.timeout = patience
        page = browsing.Page(driver, chat)
        page.open()
        page.find(".welcome")
        # The harness's log of requests would take a share of every chunk's time.
        driver.execute_cdp_cmd("Network.disable", {})
        print(f"| Reply | s | Frames | 99th percentile, ms | Longest | Over {LIMIT_MS} | Load |")
        print("|---|---|---|---|---|---|---|")
        for shape in options.shapes:
            measure(page, chat, shape, options.tokens, options.rate)


if __name__ == "__main__":
    main()
