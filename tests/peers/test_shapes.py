"""The real models' shapes, with random weights and fewer layers, in Hearth and in llama.cpp."""

import sys
from pathlib import Path

import numpy as np
import pytest
from programs import WINDOW, LlamaCpp, hearth_logits, mean_kl, run

SYNTH = Path(__file__).parents[2] / "bench" / "synth_gguf.py"
VOCABULARY = 2048


@pytest.mark.parametrize(
    ("preset", "layers", "kind"),
    [("qwen35moe-35b", 4, "q4_k_m"), ("gemma3-4b", 6, "q4_k_m"), ("gpt-oss-20b", 2, "q8_0")],
)
def test_llama_cpp_agrees(
    preset: str, layers: int, kind: str, llama_cpp: LlamaCpp, tmp_path: Path
) -> None:
    file = tmp_path / "model.gguf"
    sizes = ("--layers", str(layers), "--vocab", str(VOCABULARY))
    windows = [np.random.default_rng(0).integers(VOCABULARY, size=WINDOW).tolist()]
    try:
        run(sys.executable, SYNTH, preset, *sizes, "--type", kind, "-o", file)
        full = hearth_logits(file, windows, "full")
        ours = mean_kl(full, hearth_logits(file, windows, "fast"))
        theirs = mean_kl(full, llama_cpp.logits(file, windows))
        # The same last tokens after another text show how much the mixing layers matter.
        other = hearth_logits(file, [windows[0][::-1]], "fast")[::-1].copy()
    finally:
        file.unlink(missing_ok=True)  # pytest would keep these gigabytes
    without_context = mean_kl(full, other)
    print(
        f"{preset}: KL: fast {ours:.2e}, llama.cpp {theirs:.2e}, other text {without_context:.2e}"
    )
    assert theirs < without_context / 20
    assert ours < without_context / 20
