#!/usr/bin/env python3
"""Time `hearth serve`, and llama-server if it is given, in turn on one file, and print a table.

    bench/serve.py --llama-server ~/llama.cpp/build/bin/llama-server model.gguf

Each run starts each server anew, on loopback. llama-server runs twice, with and without the flag
that matters most on the device, and its better figure counts. The model needs a chat template.
"""

from __future__ import annotations

import argparse
import itertools
import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from compare import Argument, Row, figures, print_cells, run
from served import Reply, Server, ServerError, parse_with_servers, started

CLIENTS = 8
CONTEXT = 4096  # for each client
TURNS = 20
TURN_TOKENS = 8
IDLE_SECONDS = 2

TOGETHER = f"{CLIENTS} clients, tokens/s in all"
ALONE = "1 client, tokens/s in all"
DECODING = "1 client, decoding, tokens/s"
BENCH = "`hearth bench`, decoding, tokens/s"
FREE = "chat, decoding, tokens/s"
CONSTRAINED = "chat under a schema, decoding, tokens/s"
READ = f"chat of {TURNS} turns, tokens read in all"
READ_AGAIN = "the most of a turn's prompt that the next read again"
IDLE = "idle, ms of CPU time a second"
RATES = (TOGETHER, ALONE, DECODING, BENCH, FREE, CONSTRAINED)

# All is bounded, so that even random weights keep moving through the grammar.
PERSON = {
    "name": {"type": "string", "maxLength": 24},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["baker", "smith", "weaver"]},
    "retired": {"type": "boolean"},
}
PEOPLE = {
    "type": "array",
    "minItems": 64,
    "items": {
        "type": "object",
        "properties": PERSON,
        "required": list(PERSON),
        "additionalProperties": False,
    },
}

Figures = Iterator[tuple[str, float]]


@dataclass
class Contestant:
    name: str
    command: Sequence[Argument]
    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    turns: list[int] = field(default_factory=list)  # the tokens read in each

    def median(self, test: str) -> float | None:
        return statistics.median(self.figures[test]) if self.figures[test] else None


class Trial:
    """The tests, on one running server."""

    def __init__(self, server: Server, tokens: int) -> None:
        self.server = server
        self.tokens = tokens
        self.numbers = itertools.count()  # begin the prompts, so that no cache has them
        self.turns: list[int] = []

    def complete(self, lengths: Sequence[int]) -> list[Reply]:
        """A client for each length, all at once."""
        prompts = [f"{next(self.numbers)}. In the town" for _ in lengths]
        with ThreadPoolExecutor(len(lengths)) as clients:
            return list(clients.map(self.server.complete, prompts, lengths))

    def list_people(self, tokens: int, schema: object = None) -> Reply:
        question = f"{next(self.numbers)}. List people in JSON."
        return self.server.chat([{"role": "user", "content": question}], tokens, schema)

    def warm_up(self) -> Figures:
        """Steps of every size run once, and so does a schema other than the one that is timed."""
        self.complete(range(4, 4 + 2 * CLIENTS, 2))
        self.list_people(4, {"type": "array", "minItems": 4, "items": {"type": "boolean"}})
        yield from ()

    def throughput(self) -> Figures:
        for test, clients in ((TOGETHER, CLIENTS), (ALONE, 1)):
            start = time.perf_counter()
            replies = self.complete([self.tokens] * clients)
            yield test, clients * self.tokens / (time.perf_counter() - start)
        yield DECODING, replies[0].decoding_rate()

    def constraint(self) -> Figures:
        yield FREE, self.list_people(self.tokens).decoding_rate()
        yield CONSTRAINED, self.list_people(self.tokens, PEOPLE).decoding_rate()

    def conversation(self) -> Figures:
        messages = [{"role": "system", "content": "Answer in a few plain words. " * 8}]
        replies = []
        for turn in range(TURNS):
            messages.append({"role": "user", "content": f"What happened on day {turn}?"})
            replies.append(self.server.chat(messages, TURN_TOKENS))
            messages.append({"role": "assistant", "content": replies[-1].text})
        self.turns = [reply.prompt_tokens - reply.cached_tokens for reply in replies]
        yield READ, sum(self.turns)
        again = (a.prompt_tokens - b.cached_tokens for a, b in itertools.pairwise(replies))
        yield READ_AGAIN, max(0, *again)

    def idle(self) -> Figures:
        time.sleep(0.2)  # threads spin for a moment before they sleep
        before = self.server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        yield IDLE, 1000 * (self.server.cpu_seconds() - before) / IDLE_SECONDS


def measure(contestant: Contestant, tokens: int, thoroughly: bool) -> list[str]:
    """Returns what went wrong. A test that fails does not cost the others their figures."""
    problems = []
    try:
        with started(contestant.command) as server:
            trial = Trial(server, tokens)
            tests: list[Callable[[], Figures]] = [trial.warm_up, trial.throughput, trial.constraint]
            for test in tests + ([trial.conversation, trial.idle] if thoroughly else []):
                try:
                    for name, value in test():
                        contestant.figures[name].append(value)
                except ServerError as error:
                    problems.append(f"{contestant.name}, {test.__name__}: {error}")
            contestant.turns += trial.turns
    except ServerError as error:
        problems.append(f"{contestant.name}: {error}")
    return problems


def rivals_of(args: argparse.Namespace) -> list[Contestant]:
    if args.llama_server is None:
        return []
    command = (args.llama_server.resolve(), "-m", args.model, "-t", args.threads)
    slots = ("-np", CLIENTS, "-c", CLIENTS * CONTEXT)
    if args.device == "cpu":
        variants = ["-ngl 0 -fa on", "-ngl 0 -fa off"]
    else:
        variants = ["-ngl 999 -fa on", "-ngl 999 -fa on --backend-sampling"]
    return [Contestant(f"llama-server {v}", (*command, *slots, *v.split())) for v in variants]


def print_table(ours: Contestant, rivals: Sequence[Contestant]) -> None:
    print("| Test | Hearth | llama.cpp | Ratio |\n|---|---:|---:|---:|")
    for test in (*RATES, READ, READ_AGAIN, IDLE):
        own = ours.median(test)
        theirs = max((m for r in rivals if (m := r.median(test)) is not None), default=None)
        if test in RATES and own is not None:
            print_cells(test, *figures(Row(test, own, theirs)))
        else:
            print_cells(test, *("" if x is None else f"{x:.0f}" for x in (own, theirs)), "")
    print()
    for what, part, whole in (
        ("One client decodes at {:.0%} of the speed of `hearth bench`.", DECODING, BENCH),
        ("Under the schema, Hearth decodes at {:.0%} of its speed without.", CONSTRAINED, FREE),
    ):
        if (found := ours.median(part)) and (base := ours.median(whole)):
            print(what.format(found / base))
    for contestant in (ours, *rivals):
        if contestant.turns:
            print(f"Tokens read in each turn by {contestant.name}:", *contestant.turns)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tokens", type=int, default=128, help="in a reply; default: 128")
    args = parse_with_servers(parser)
    if not 16 <= args.tokens <= 512:
        parser.error("--tokens must be from 16 to 512")
    return args


def main() -> None:
    args = parse_arguments()
    hearth = args.hearth.resolve()
    placed = (args.model, "--device", args.device, "--threads", args.threads)
    serving = ("--slots", CLIENTS, "--ctx", CONTEXT, "--draft", "off")  # as llama-server has it
    ours = Contestant("Hearth", (hearth, "serve", *placed, *serving))
    rivals = rivals_of(args)
    problems = []
    for number in range(args.runs):
        bench = run(hearth, "bench", *placed, "-p", 0, "-n", args.tokens, "-r", 3, "--json")
        ours.figures[BENCH].append(json.loads(bench.output)["decode_tok_s"])
        for place, contestant in enumerate((ours, *rivals)):
            # Counts of tokens differ neither between runs nor with the flags.
            problems += measure(contestant, args.tokens, thoroughly=number == 0 and place < 2)
    print_table(ours, rivals)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
