"""The types that Hearth only reads, on real weights that llama.cpp has quantized."""

import struct
from pathlib import Path

import gguf
import numpy as np
from programs import LlamaCpp, RealModel, hearth_logits, mean_kl, relative_error, run

# One for each layer of GPT-2.
TYPES = [
    *("IQ4_XS", "IQ4_NL", "MXFP4", "Q3_K", "IQ3_S", "IQ3_XXS"),
    *("Q2_K", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"),
]
NAMES = [f"blk.{layer}.attn_output.weight" for layer in range(len(TYPES))]
WIDTH = 768


def write_even_importance(path: Path) -> Path:
    """The narrowest types cannot be made without an importance matrix."""
    entries = (
        struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 1, WIDTH)
        + np.ones(WIDTH, "<f4").tobytes()
        for name in NAMES
    )
    path.write_bytes(struct.pack("<i", len(NAMES)) + b"".join(entries))
    return path


def test_low_bit_types_on_real_weights(gpt2: RealModel, llama_cpp: LlamaCpp) -> None:
    quantize = llama_cpp.folder / "llama-quantize"
    mixed, widened = gpt2.scratch / "mixed.gguf", gpt2.scratch / "widened.gguf"
    options: list[str | Path] = ["--imatrix", write_even_importance(gpt2.scratch / "even.dat")]
    for name, kind in zip(NAMES, TYPES, strict=True):
        options += ["--tensor-type", f"{name}={kind}"]
    # The rest stays in floats, so that its rounding hides nothing.
    options += ["--tensor-type", "ffn_|attn_qkv=f32", "--token-embedding-type", "f32"]
    run(quantize, *options, gpt2.f32, mixed, "q8_0")
    stored = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(mixed).tensors}
    assert [stored[name] for name in NAMES] == TYPES
    run(quantize, "--allow-requantize", mixed, widened, "f32")

    text = gpt2.windows[0]
    steps = [text[first : first + 8] for first in range(0, 128, 8)]
    for path, windows in [("prompt", [text]), ("decoding", steps)]:
        expected = hearth_logits(widened, windows, "full")
        error = relative_error(expected, hearth_logits(mixed, windows, "full"))
        ours = mean_kl(expected, hearth_logits(mixed, windows, "fast"))
        theirs = mean_kl(expected, llama_cpp.logits(mixed, windows))
        print(f"{path}: error {error:.2e}; KL of fast {ours:.2e}, of llama.cpp {theirs:.2e}")
        assert error < 1e-4
        assert ours <= theirs
