#!/usr/bin/env python3
"""Time a mixture that is larger than a cap on GPU memory, beside llama.cpp, and print a table.

    bench/vram.py --llama-bin ~/llama.cpp/build/bin skewed.gguf even.gguf

Both get the same threads and the same cap, which counts all that nvidia-smi shows, so nothing else
may use the card. llama.cpp fits itself to the cap, and gets the flags that suit each test.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compare import Argument, Row, figures, print_cells, run
from served import Reply, Server, ServerError, started

PROMPT_TOKENS = 4096
DECODED_TOKENS = 128
TURNS = 30
TURN_TOKENS = (200, 2000)
REPLY_TOKENS = 64
AGENT_CONTEXT = 40960  # for llama-server; Hearth keeps the model's own
TESTS = ("bench", "agent", "plan")


def card_query(field: str) -> list[str]:
    return ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]


@contextlib.contextmanager
def watching_memory(peaks: list[int]) -> Iterator[None]:
    """Adds the most that the card held meanwhile, in MiB."""
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen([*card_query("memory.used"), "--loop-ms=50"], stdout=log) as watcher:
            try:
                yield
            finally:
                watcher.terminate()
        log.seek(0)
        peaks.append(max(int(word) for word in log.read().split()))


def converse(server: Server) -> tuple[float, list[Reply]]:
    """The synthetic tokenizer makes a token of each character."""
    drawn = random.Random(1)
    letters = string.ascii_letters + string.digits + "!#$%&()*+,-./:;=?@[]^_{}~ "
    messages = [{"role": "system", "content": "You are a coding agent."}]
    server.complete("".join(drawn.choices(letters, k=300)), 4)  # so that kernels are loaded
    replies = []
    start = time.perf_counter()
    for _ in range(TURNS):
        size = drawn.randint(*TURN_TOKENS) - REPLY_TOKENS
        messages.append({"role": "user", "content": "".join(drawn.choices(letters, k=size))})
        replies.append(server.chat(messages, REPLY_TOKENS))
        messages.append({"role": "assistant", "content": replies[-1].text[:REPLY_TOKENS]})
    return time.perf_counter() - start, replies


def agent_figures(command: Sequence[Argument], peaks: list[int]) -> dict[str, float]:
    with watching_memory(peaks), started(command) as server:
        seconds, replies = converse(server)
    waits = [1000 * reply.seconds_to_text for reply in replies]
    return {
        f"{TURNS} turns, seconds": seconds,
        "their worst first token, ms": max(waits),
        "their median first token, ms": statistics.median(waits),
        "their decoding, tokens/s": statistics.median(r.decoding_rate() for r in replies),
        "tokens that they read": sum(r.prompt_tokens - r.cached_tokens for r in replies),
    }


class Contest:
    """Both engines on one file."""

    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.model = model
        self.our_peaks: list[int] = []
        self.their_peaks: list[int] = []
        self.measured: Any = None

    def ours(self, command: str, *options: Argument) -> list[Argument]:
        placed = ("--device", self.args.device, "--vram", f"{self.args.mib}MiB")
        return [self.args.hearth, command, self.model, *placed, "-t", self.args.threads, *options]

    def theirs(self, program: str, *options: Argument) -> list[Argument]:
        margin = int(subprocess.check_output(card_query("memory.free"))) - self.args.mib
        placed = ("-fitt", margin, "-t", self.args.threads, "-fa", "on", "--load-mode", "none")
        return [self.args.llama_bin / program, "-m", self.model, *placed, *options]

    def their_rate(self, *options: Argument) -> float | None:
        if self.args.llama_bin is None:
            return None
        command = self.theirs("llama-bench", "-r", self.args.runs, "-o", "json", *options)
        with watching_memory(self.their_peaks):
            tests = json.loads(run(*command).output)
        return float(statistics.median(tests[0]["samples_ts"]))

    def bench(self) -> Iterator[Row]:
        sizes = ("-p", PROMPT_TOKENS, "-n", DECODED_TOKENS, "-r", self.args.runs)
        with watching_memory(self.our_peaks):
            self.measured = json.loads(run(*self.ours("bench", "--json", *sizes)).output)
        decoding = self.their_rate("-p", 0, "-n", DECODED_TOKENS, "-fitc", 512)
        yield Row("decoding, tokens/s", self.measured["decode_tok_s"], decoding)
        yield from traffic_rows(self.measured["decode_experts"])
        batch = (word for flag in ("-p", "-b", "-ub", "-fitc") for word in (flag, PROMPT_TOKENS))
        prompt = self.their_rate("-n", 0, *batch)
        yield Row(f"prompt of {PROMPT_TOKENS}, tokens/s", self.measured["prefill_tok_s"], prompt)
        yield from traffic_rows(self.measured["prefill_experts"])

    def agent(self) -> Iterator[Row]:
        ours = agent_figures(self.ours("serve", "--draft", "off"), self.our_peaks)
        theirs = {}
        if self.args.llama_bin is not None:
            sizes = ("-np", 1, "-c", AGENT_CONTEXT, "-b", 2048, "-ub", 2048)
            theirs = agent_figures(self.theirs("llama-server", *sizes), self.their_peaks)
        for test, figure in ours.items():
            yield Row(test, figure, theirs.get(test))

    def plan(self) -> Iterator[Row]:
        expected = json.loads(run(*self.ours("plan", "--json")).output)
        source = "the profile" if expected["from_profile"] else "even routing"
        for kind, test in (("decode", "decoding"), ("prefill", "prompt")):
            yield Row(f"planned {test}, from {source}, tokens/s", expected[f"{kind}_tok_s"], None)

    def peaks(self) -> Iterator[Row]:
        if self.our_peaks:
            theirs = max(self.their_peaks, default=None)
            yield Row("peak on the GPU, MiB", max(self.our_peaks), theirs)


def traffic_rows(traffic: Any) -> Iterator[Row]:
    yield Row("its experts on the GPU, %", 100 * traffic["gpu_hit_rate"], None)
    yield Row("its experts computed by the CPU, %", 100 * traffic["cpu_rate"], None)
    yield Row("its copies, MB a token", traffic["bus_bytes_per_token"] / 1e6, None)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).resolve().parent.parent / "build/hearth"
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL.gguf")
    parser.add_argument("--llama-bin", type=Path, metavar="FOLDER", help="of a build for --device")
    parser.add_argument("--device", choices=("cuda", "vulkan"), default="cuda")
    parser.add_argument("--hearth", type=Path, default=built, metavar="PATH")
    parser.add_argument("--mib", type=int, default=11 << 10, help="the cap; default: %(default)s")
    parser.add_argument("--threads", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="to take the median of; default: 5")
    parser.add_argument("--only", choices=TESTS, action="append", help="may be repeated")
    args = parser.parse_args()
    for path in (args.hearth, *args.models):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if min(args.mib, args.threads, args.runs) < 1:
        parser.error("--mib, --threads and --runs must be at least 1")
    args.hearth = args.hearth.resolve()
    return args


def main() -> None:
    args = parse_arguments()
    print("| File | Test | Hearth | llama.cpp | Ratio |\n|---|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as state:
        os.environ["XDG_STATE_HOME"] = state  # the server starts cold, and leaves plan its profile
        for model in args.models:
            contest = Contest(args, model)
            for test in (*(args.only or TESTS), "peaks"):
                for row in getattr(contest, test)():
                    print_cells(model.stem, row.test, *figures(row))


if __name__ == "__main__":
    try:
        main()
    except ServerError as error:
        sys.exit(str(error))
