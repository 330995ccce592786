#!/usr/bin/env python3
"""Time `hearth serve` and llama-server in turn, in half the memory that a model takes.

    bench/ram.py --llama-server ~/llama.cpp/build/bin/llama-server --group GROUP model.gguf

GROUP is the folder of a memory control group in which you may make another. Each run starts each
server anew in such a group, with none of the model in the page cache, and asks it for two replies.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from compare import Argument, Row, figures, print_cells, run
from served import Server, started

CONTEXT = 4096
Figures = dict[str, float]


@contextlib.contextmanager
def limited_group(parent: Path, limit: int) -> Iterator[Sequence[Argument]]:
    """Gives the words that make a command run in a new group, whose page cache counts too."""
    group = parent / f"hearth-bench-{os.getpid()}"
    group.mkdir()
    try:
        name = "memory.max" if (group / "memory.max").exists() else "memory.limit_in_bytes"
        (group / name).write_text(str(limit))
        yield "sh", "-c", 'echo $$ >"$0" && exec "$@"', group / "cgroup.procs"
    finally:
        group.rmdir()


def evict(model: Path) -> None:
    with model.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(model: Path) -> None:
    """A virtual disk can be far slower on its first read of a block, which neither should pay."""
    with model.open("rb", buffering=0) as file:
        while file.read(64 << 20):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def number_in(text: str, name: str) -> float:
    return next(float(line.split()[1]) for line in text.splitlines() if line.startswith(name))


def experts_so_far(server: Server) -> list[float]:
    with server.request("/metrics") as response:
        page = response.read().decode()
    places = ("in_ram", "read_ahead", "missed")
    return [number_in(page, f"hearth_experts_{place}_total") for place in places]


def measure(command: Sequence[Argument], model: Path, tokens: int, is_ours: bool) -> Figures:
    evict(model)
    start = time.perf_counter()
    with started(command) as server:
        found = {"start, s": time.perf_counter() - start}
        process = Path(f"/proc/{server.pid}")
        found["first reply, tokens/s"] = server.complete("In the town", tokens).decoding_rate()
        read_before = number_in((process / "io").read_text(), "read_bytes")
        experts_before = experts_so_far(server) if is_ours else []
        found["second reply, tokens/s"] = server.complete("By the sea", tokens).decoding_rate()
        read = number_in((process / "io").read_text(), "read_bytes") - read_before
        found["its reads, MB a token"] = read / tokens / 1e6
        found["peak memory, MB"] = number_in((process / "status").read_text(), "VmHWM") * 1.024e-3
        if is_ours:
            counts = [a - b for a, b in zip(experts_so_far(server), experts_before, strict=True)]
            found["its experts in RAM, %"] = 100 * counts[0] / sum(counts)
            found["its experts read ahead, %"] = 100 * counts[1] / sum(counts)
    return found


def compare(args: argparse.Namespace, model: Path) -> None:
    limit = model.stat().st_size // 2
    placed = (model, "--device", "cpu", "-t", args.threads, "--ctx", CONTEXT)
    capped = (*placed, "--ram", f"{limit >> 20}MiB")
    ours = (
        args.hearth.resolve(),
        "serve",
        *capped,
        "--slots",
        1,
        "--cache-ram",
        0,
        "--draft",
        "off",
    )
    # Repacking copies the weights out of the mapping, and the copy would not fit.
    theirs = (
        *(args.llama_server.resolve(), "-m", model, "-t", args.threads, "-c", CONTEXT, "-np", 1),
        *("-ngl", 0, "--no-repack", "--no-warmup", "--cache-ram", 0, "-fit", "off"),
    )
    own_runs: list[Figures] = []
    their_runs: list[Figures] = []
    read_through(model)
    for _ in range(args.runs):
        for command, runs in ((ours, own_runs), (theirs, their_runs)):
            with limited_group(args.group, limit) as enter:
                runs.append(measure((*enter, *command), model, args.tokens, command is ours))
    for test in own_runs[0]:
        own, their = (
            statistics.median(found[test] for found in runs) if test in runs[0] else None
            for runs in (own_runs, their_runs)
        )
        assert own is not None
        print_cells(model.stem, test, *figures(Row(test, own, their)))
    plan = json.loads(run(args.hearth.resolve(), "plan", *capped, "--json").output)
    test = "`hearth plan`, tokens/s"
    print_cells(model.stem, test, *figures(Row(test, plan["decode_tok_s"], None)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).resolve().parent.parent / "build/hearth"
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.gguf")
    parser.add_argument("--llama-server", type=Path, required=True, metavar="PATH")
    parser.add_argument("--group", type=Path, required=True, metavar="GROUP")
    parser.add_argument("--hearth", type=Path, default=built, metavar="PATH")
    parser.add_argument("--threads", type=int, default=cores, help="default: %(default)s")
    parser.add_argument("--tokens", type=int, default=64, help="in a reply; default: 64")
    parser.add_argument("--runs", type=int, default=5, help="to take the median of; default: 5")
    args = parser.parse_args()
    for path in (args.hearth, args.llama_server, args.group / "cgroup.procs", *args.models):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if args.runs < 1 or args.threads < 1 or args.tokens < 2:
        parser.error("--runs and --threads must be at least 1, and --tokens at least 2")
    print("| File | Test | Hearth | llama.cpp | Ratio |\n|---|---|---:|---:|---:|")
    for model in args.models:
        compare(args, model)


if __name__ == "__main__":
    main()
