#!/usr/bin/env python3
"""Time Hearth and llama.cpp in turn on the same files and threads, and print a table.

llama.cpp must be built for this CPU. Time to the first token needs llama-completion in the
same folder as llama-bench.

    bench/compare.py --llama-bench ~/llama.cpp/build/bin/llama-bench model.gguf
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROMPT_TOKENS = 512
DECODED_TOKENS = 64
DEPTH = 4096
FIRST_PROMPT = "Why is the sky blue?"
TESTS = ("prompt", "decode", "depth", "start")

Argument = str | int | Path


@dataclass(frozen=True)
class Finished:
    output: bytes
    seconds_to_output: float
    peak_bytes: int


@dataclass(frozen=True)
class Timing:
    rate: float
    peak_bytes: int
    limit: float = 0.0  # the rate that the hardware would allow; Hearth measures it


@dataclass(frozen=True)
class Row:
    test: str
    ours: float
    theirs: float
    limit: float | None = None


def run(*command: Argument) -> Finished:
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        with subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            assert process.stdout is not None
            first = process.stdout.read(1)
            seconds = time.perf_counter() - started
            output = first + process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            errors.seek(0)
            sys.exit(f"{command[0]} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
    return Finished(output, seconds, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Contest:
    """Both engines on one file."""

    hearth: Path
    llama_bench: Path
    model: Path
    threads: int
    runs: int

    def ours(self, prompt: int, decoded: int, depth: int = 0, repeats: int = 1) -> Timing:
        sizes = ("-p", prompt, "-n", decoded, "-d", depth, "-r", repeats, "-t", self.threads)
        result: dict[str, Any] = json.loads(
            run(self.hearth, "bench", self.model, "--device", "cpu", "--json", *sizes).output
        )
        kind = "prefill" if prompt else "decode"
        return Timing(
            result[f"{kind}_tok_s"], result["peak_memory_bytes"], result[f"{kind}_limit_tok_s"]
        )

    def theirs(
        self, prompt: int, decoded: int, depth: int = 0, repeats: int = 1, flash: str = "auto"
    ) -> Timing:
        sizes = ("-p", prompt, "-n", decoded, "-d", depth, "-r", repeats, "-t", self.threads)
        finished = run(
            self.llama_bench, "-m", self.model, "-ngl", 0, "-fa", flash, "-o", "json", *sizes
        )
        rates = json.loads(finished.output)[0]["samples_ts"]
        return Timing(statistics.median(rates), finished.peak_bytes)

    def in_turn(self, prompt: int, decoded: int) -> tuple[Sequence[Timing], Sequence[Timing]]:
        """Alternating runs meet the same noise from whatever else the machine is doing."""
        pairs = [
            (self.ours(prompt, decoded), self.theirs(prompt, decoded)) for _ in range(self.runs)
        ]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def prompt(self) -> Iterator[Row]:
        ours, theirs = self.in_turn(PROMPT_TOKENS, 0)
        yield rate_row(f"prompt of {PROMPT_TOKENS}, tokens/s", ours, theirs)
        megabytes = [max(t.peak_bytes for t in side) / 1e6 for side in (ours, theirs)]
        yield Row("peak memory, MB", megabytes[0], megabytes[1])

    def decode(self) -> Iterator[Row]:
        yield rate_row("decoding, tokens/s", *self.in_turn(0, DECODED_TOKENS))

    def depth(self) -> Iterator[Row]:
        # Filling the context takes minutes, so each engine does it once and repeats from there.
        sizes = (0, DECODED_TOKENS, DEPTH, self.runs)
        # Flash attention is llama.cpp's default, but on a CPU it is not always the faster.
        theirs = max((self.theirs(*sizes, flash) for flash in ("on", "off")), key=lambda t: t.rate)
        yield rate_row(f"decoding at depth {DEPTH}, tokens/s", [self.ours(*sizes)], [theirs])

    def start(self) -> Iterator[Row]:
        completion = self.llama_bench.with_name("llama-completion")
        if not completion.exists():
            print(f"no {completion}: leaving out the time to the first token", file=sys.stderr)
            return
        # Left alone, llama.cpp would clear the model's whole context and run a warm-up first.
        at_its_quickest = (
            "-c",
            512,
            "--no-warmup",
            "-fit",
            "off",
            "-no-cnv",
            "--no-display-prompt",
        )
        common = ("-n", 1, "-t", self.threads)
        commands: list[tuple[Argument, ...]] = [
            (self.hearth, "run", self.model, FIRST_PROMPT, "--raw", "--device", "cpu", *common),
            (
                completion,
                "-m",
                self.model,
                "-p",
                FIRST_PROMPT,
                "-ngl",
                0,
                *common,
                *at_its_quickest,
            ),
        ]
        rounds = [[run(*c).seconds_to_output for c in commands] for _ in range(self.runs + 1)]
        ours, theirs = (1000 * statistics.median(side) for side in zip(*rounds[1:], strict=True))
        yield Row("first token, ms", ours, theirs)


def rate_row(test: str, ours: Sequence[Timing], theirs: Sequence[Timing]) -> Row:
    return Row(
        test,
        statistics.median(t.rate for t in ours),
        statistics.median(t.rate for t in theirs),
        statistics.median(t.limit for t in ours),
    )


def format_row(model: Path, row: Row) -> str:
    shares = f"{row.ours / row.limit:.0%}, {row.theirs / row.limit:.0%}" if row.limit else ""
    figures = [
        f"{value:.1f}" if value < 100 else f"{value:.0f}" for value in (row.ours, row.theirs)
    ]
    cells = [model.stem, row.test, *figures, f"{row.ours / row.theirs:.2f}", shares]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).resolve().parent.parent / "build/hearth"
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.gguf")
    parser.add_argument("--llama-bench", type=Path, required=True, metavar="PATH")
    parser.add_argument("--hearth", type=Path, default=built, metavar="PATH")
    parser.add_argument("--threads", type=int, default=cores, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=5, help="to take the median of; default: 5")
    parser.add_argument("--only", choices=TESTS, action="append", help="may be given several times")
    args = parser.parse_args()
    for path in (args.hearth, args.llama_bench, *args.models):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if args.runs < 1 or args.threads < 1:
        parser.error("--runs and --threads must be at least 1")

    print("| File | Test | Hearth | llama.cpp | Ratio | Shares of the limit |")
    print("|---|---|---:|---:|---:|---:|")
    for model in args.models:
        contest = Contest(
            args.hearth.resolve(), args.llama_bench.resolve(), model, args.threads, args.runs
        )
        for name in args.only or TESTS:
            test: Callable[[], Iterator[Row]] = getattr(contest, name)
            for row in test():
                print(format_row(model, row), flush=True)


if __name__ == "__main__":
    main()
