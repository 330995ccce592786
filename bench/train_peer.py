#!/usr/bin/env python3
"""Train autoresearch's recipe in PyTorch, to set beside `hearth train`. Prints a JSON line a seed.

It needs PyTorch and NumPy. The defaults are upstream's, for an H100, with random tokens:

    bench/train_peer.py

To compare val_bpb, give it the folder of rows that `hearth train --dump-rows` wrote:

    bench/train_peer.py --rows ROWS --depth 2 --step-tokens 4096 --micro-rows 8 --seeds 1,2,3

On CUDA, flex_attention stands in for upstream's FlashAttention 3 in layers that have a window.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path

UNTIMED_STEPS = 11
UNTIMED_STEPS_OF_FEW = 2
STEPS_ON_RANDOM_TOKENS = 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--rows", type=Path, metavar="FOLDER")
    add("--depth", type=int, default=8)
    add("--context", type=int, help="default: that of the rows, or 2048")
    add("--step-tokens", type=int, default=2**19)
    add("--micro-rows", type=int, default=128, help="at most those of a step")
    add("--steps", type=int, help=f"default: all the rows, or {STEPS_ON_RANDOM_TOKENS}")
    add("--seeds", type=lambda text: [int(seed) for seed in text.split(",")], default=[42])
    add("--threads", type=int)
    add("--device", choices=("cuda", "cpu"), help="default: cuda if there is one")
    add(
        "--attention",
        choices=("cudnn", "flash", "flex"),
        default="cudnn",
        help="for layers without a window, on CUDA",
    )
    add("--no-compile", action="store_true")
    return parser.parse_args()


def main() -> None:
    started = time.perf_counter()
    arguments = parse_arguments()
    os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")  # as upstream does

    # Loading PyTorch is part of the start-up that is measured.
    import torch
    from torch_train.rows import Rows
    from torch_train.run import Trainer

    torch.set_flush_denormal(True)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")

    given = Rows.read(arguments.rows) if arguments.rows else None
    context = arguments.context or (given.context if given else 2048)
    step_rows = max(1, arguments.step_tokens // context)
    micro_rows = min(arguments.micro_rows, step_rows)
    if arguments.step_tokens % (micro_rows * context):
        sys.exit(f"--step-tokens must be a multiple of {micro_rows} rows of {context} tokens")
    steps = arguments.steps or (
        max(1, len(given.train) // step_rows) if given else STEPS_ON_RANDOM_TOKENS
    )
    rows = given or Rows.random(steps * step_rows, context)
    if rows.context != context or len(rows.train) < steps * step_rows:
        sys.exit(
            f"{arguments.rows} has {len(rows.train)} rows of {rows.context} tokens, "
            f"and this run needs {steps * step_rows} of {context}"
        )

    trainer = Trainer(
        rows, arguments.depth, micro_rows, device, arguments.attention, not arguments.no_compile
    )
    untimed = UNTIMED_STEPS if steps >= UNTIMED_STEPS + 3 else min(UNTIMED_STEPS_OF_FEW, steps - 1)
    start_seconds = None
    for seed in arguments.seeds:
        outcome = trainer.run(seed, steps, step_rows)
        start_seconds = start_seconds or outcome.first_step_ended - started
        step_seconds = statistics.median(outcome.step_seconds[untimed:])
        result = {
            "seed": seed,
            "val_bpb": outcome.val_bpb,
            "last_loss": outcome.last_loss,
            "tokens_per_second": round(arguments.step_tokens / step_seconds),
            "peak_memory_mib": round(outcome.peak_mib),
            "seconds_to_first_step": round(start_seconds, 2),
            "steps": steps,
            "parameters": sum(weight.numel() for weight in trainer.model.weights.values()),
            "device": torch.cuda.get_device_name() if device == "cuda" else "cpu",
            "torch": torch.__version__,
        }
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
