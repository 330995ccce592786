#!/usr/bin/env python3
"""Times `hearth serve` with drafts and without, and llama-server likewise if it is given.

The model must be a real one that follows instructions. It repeats a file with a small edit, which
lookup guesses well, and writes free prose, which it does not.
"""

from __future__ import annotations

import argparse
import contextlib
import difflib
import statistics
import sys

from served import Reply, Server, parse_with_servers, started

FILE = '''\
"""A small inventory of parts, kept in a JSON file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

LOW_STOCK = 5


@dataclass
class Part:
    name: str
    price: float
    count: int = 0

    def value(self):
        return self.price * self.count


class Inventory:
    def __init__(self, path):
        self.path = Path(path)
        self.parts = {}

    def load(self):
        for row in json.loads(self.path.read_text()):
            self.parts[row["name"]] = Part(**row)

    def save(self):
        rows = [asdict(part) for part in self.parts.values()]
        self.path.write_text(json.dumps(rows, indent=2))

    def add(self, name, price, count):
        part = self.parts.setdefault(name, Part(name, price))
        part.count += count

    def remove(self, name, count):
        part = self.parts[name]
        if part.count < count:
            raise ValueError(f"only {part.count} of {name} are left")
        part.count -= count

    def running_low(self):
        return sorted(p.name for p in self.parts.values() if p.count < LOW_STOCK)

    def total_value(self):
        return sum(part.value() for part in self.parts.values())
'''
EDIT = [
    {"role": "user", "content": f"```python\n{FILE}```\nSet LOW_STOCK to 10. Give the whole file."},
    {"role": "assistant", "content": '```python\n"""A small'},
]
TOPICS = ("a lighthouse keeper", "a journey by train", "two rival bakers", "a winter in the hills")
TOKENS = 320  # fewer than the file has


def edit_file(server: Server, _run: int) -> Reply:
    return server.stream("/v1/chat/completions", {"messages": EDIT, "temperature": 0}, TOKENS)


def write_prose(server: Server, run: int) -> Reply:
    wish = f"Write a long story about {TOPICS[run % len(TOPICS)]}."
    return server.chat([{"role": "user", "content": wish}], TOKENS)


def commands_of(args: argparse.Namespace) -> dict[str, list[list[object]]]:
    """Each program without drafts, and with them."""
    ours = [args.hearth.resolve(), "serve", args.model, "--device", args.device]
    ours += ["--threads", args.threads, "--ctx", 4096, "--draft"]
    commands = {"Hearth": [[*ours, "off"], [*ours, "auto"]]}
    if args.llama_server is not None:
        theirs = [args.llama_server.resolve(), "-m", args.model, "-t", args.threads, "-c", 4096]
        theirs += ["-np", 1, "-ngl", 0 if args.device == "cpu" else 999]
        commands["llama.cpp"] = [theirs, [*theirs, "--spec-type", args.llama_drafts]]
    return commands


def compare(name: str, plain: Server, drafting: Server, runs: int) -> bool:
    """Prints a row for each test. Returns whether drafts left every reply as it was."""
    all_same = True
    for test, ask in (("a file with a small edit", edit_file), ("free prose", write_prose)):
        pairs = [(ask(plain, run), ask(drafting, run)) for run in range(runs)]
        without, with_drafts = ([pair[i].decoding_rate() for pair in pairs] for i in (0, 1))
        ratio = statistics.median(b / a for a, b in zip(without, with_drafts, strict=True))
        same = all(a.text == b.text for a, b in pairs)
        all_same &= same
        if ask is edit_file:
            text = pairs[0][0].text
            blocks = difflib.SequenceMatcher(None, FILE, text, autojunk=False).get_matching_blocks()
            test += f" ({sum(block.size for block in blocks) / len(text):.0%} copied)"
        rates = " | ".join(f"{statistics.median(each):.1f}" for each in (without, with_drafts))
        print(
            f"| {name} | {test} | {rates} | {ratio:.2f} | {'yes' if same else 'no'} |", flush=True
        )
    return all_same


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--llama-drafts", default="ngram-simple", help="default: %(default)s")
    return parse_with_servers(parser)


def main() -> None:
    args = parse_arguments()
    print("| Program | Test | Tokens/s | With drafts | Ratio | Same text |")
    print("|---|---|---:|---:|---:|---|")
    same = {}
    for name, commands in commands_of(args).items():
        with contextlib.ExitStack() as stack:
            plain, drafting = (stack.enter_context(started(command)) for command in commands)
            same[name] = compare(name, plain, drafting, args.runs)
    if not same["Hearth"]:
        sys.exit("drafts changed a reply")


if __name__ == "__main__":
    main()
