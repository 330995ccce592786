#!/usr/bin/env python3
"""Time an iteration of `hearth amica`, beside the Fortran program or pAMICA.

    bench/amica.py --data eeglab_data.fdt --channels 32 --threads 1 2 --fortran amica15ex
    bench/amica.py --channels 128 --samples 1000000 --device cuda --pamica

An iteration's time is the difference between a long run and a short one, so start-up is left out
and all else is in. Every iteration takes a Newton step. Without --data, the samples are mixed
Laplacian noise, which needs NumPy. --pamica needs that package, and PyTorch.
"""

from __future__ import annotations

import argparse
import importlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

SHORT = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--hearth", default=str(Path(__file__).resolve().parents[1] / "build/hearth"))
    add("--data", type=Path, help="float32, the channel changing fastest")
    add("--channels", type=int, required=True)
    add("--samples", type=int, default=1_000_000)
    add("--device", default="cpu", help="cpu, cuda, or vulkan, which has only float32")
    add("--threads", type=int, nargs="+", default=[os.cpu_count()])
    add("--iterations", type=int, default=100, help="Hearth's; the peers take a fifth as many")
    add("--repeats", type=int, default=3)
    add("--fortran", help="the program")
    add("--pamica", action="store_true")
    return parser.parse_args()


def write_noise(path: Path, channels: int, samples: int) -> None:
    numpy = importlib.import_module("numpy")
    draws = numpy.random.default_rng(1)
    mixing = draws.normal(size=(channels, channels)) / channels**0.5 + 2 * numpy.eye(channels)
    (draws.laplace(size=(samples, channels)) @ mixing).astype("<f4").tofile(path)


def run_program(command: list[str], data: Path, channels: int, threads: int, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        keywords = {
            "files": data.resolve(),
            "outdir": f"{folder}/out",
            "data_dim": channels,
            "pcakeep": channels,
            "num_samples": 1,
            "field_dim": data.stat().st_size // 4 // channels,
            "max_iter": count,
            "max_threads": threads,
            "pdftype": 0,
            "lrate": 0.05,
            "do_newton": 1,
            "newt_start": 1,
            "use_min_dll": 0,
            "use_grad_norm": 0,
            "minlrate": 0.0,
            "block_size": 512,
            "do_opt_block": 0,
            "writestep": 100_000,
        }
        file = Path(folder, "input.param")
        file.write_text("".join(f"{key} {value}\n" for key, value in keywords.items()))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([*command, str(file)], check=True, capture_output=True, env=environment)
        if Path(folder, "out/out.txt").read_text().count(" lrate = ") != count:
            raise RuntimeError(f"{command[0]} did not run {count} iterations")


def run_pamica(data: Path, channels: int, device: str, precision: str, count: int) -> None:
    numpy, torch = map(importlib.import_module, ("numpy", "torch"))
    model = importlib.import_module("pamica.torch_impl").AMICATorchNG(
        channels,
        block_size=65536,  # its default of 512 starves a GPU
        do_newton=True,
        newt_start=1,
        device=device,
        dtype=getattr(torch, precision),
    )
    model.fit(numpy.fromfile(data, "<f4").reshape(-1, channels).T, count, verbose=False)


def report(name: str, run: Callable[[int], None], iterations: int, repeats: int) -> None:
    def seconds(count: int) -> float:
        start = time.perf_counter()
        run(count)
        return time.perf_counter() - start

    run(1)
    each = [(seconds(SHORT + iterations) - seconds(SHORT)) / iterations for _ in range(repeats)]
    print(f"{name:<32}{1e3 * statistics.median(each):9.2f} ms", flush=True)


def main() -> None:
    given = parse_arguments()
    fewer = max(given.iterations // 5, 1)
    precisions = ["float32"] if given.device.startswith("vulkan") else ["float64", "float32"]
    with tempfile.TemporaryDirectory() as folder:
        data = given.data or Path(folder, "noise.fdt")
        if not given.data:
            write_noise(data, given.channels, given.samples)
        for threads in given.threads:
            for precision in precisions:
                command = [
                    given.hearth,
                    "amica",
                    "--device",
                    given.device,
                    "--precision",
                    precision,
                ]
                run = partial(run_program, command, data, given.channels, threads)
                report(
                    f"hearth, {precision}, {threads} threads", run, given.iterations, given.repeats
                )
            if given.fortran:
                run = partial(run_program, [given.fortran], data, given.channels, threads)
                report(f"Fortran, {threads} threads", run, fewer, given.repeats)
        for precision in ("float64", "float32") if given.pamica else ():
            fit = partial(run_pamica, data, given.channels, given.device, precision)
            report(f"pAMICA, {precision}", fit, fewer, given.repeats)


if __name__ == "__main__":
    main()
