"""What an 8-bit K/V cache costs real models, against llama.cpp's `-ctk q8_0 -ctv q8_0`."""

import ctypes
import math
from collections import defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
import pytest
import torch
from programs import HEARTH, Floats, LlamaCpp, RealModel, mean_kl, run
from transformers import PreTrainedTokenizerFast

WINDOW = 1024  # all of GPT-2's context
TEXTS = [
    Path("/usr/share/common-licenses", name)
    for name in ("GPL-3", "Artistic", "Apache-2.0", "GFDL-1.3")
]
GGML_F16, GGML_Q8_0 = 1, 8
# Where llama_context_params has these fields, in 32-bit words.
N_CTX, TYPE_K, TYPE_V = 0, 26, 27


def from_hearth(model: RealModel, tokens: list[int], *options: str) -> Floats:
    out = model.scratch / "kv-logits.npy"
    run(HEARTH, "eval", model.f32, "--tokens", str(tokens), *options, "--logits", out)
    logits: Floats = np.load(out)
    return logits


def from_llama_cpp(peer: LlamaCpp, model: RealModel, tokens: list[int], cache_type: int) -> Floats:
    parameters = peer.library.llama_context_default_params()
    words = ctypes.cast(parameters.opaque, ctypes.POINTER(ctypes.c_uint32))
    defaults = (words[N_CTX], words[TYPE_K], words[TYPE_V])
    assert defaults == (512, GGML_F16, GGML_F16), "llama_context_params has changed"
    words[N_CTX], words[TYPE_K], words[TYPE_V] = WINDOW, cache_type, cache_type
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(peer.library, "llama_context_default_params", lambda: parameters)
        return peer.logits(model.f32, [tokens])


def mean_loss(logits: Floats, tokens: list[int]) -> float:
    predicted, actual = torch.from_numpy(logits[:-1]), torch.tensor(tokens[1:])
    return float(torch.nn.functional.cross_entropy(predicted, actual))


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_8_bits_lose_no_more_than_llama_cpp(
    name: str, llama_cpp: LlamaCpp, request: pytest.FixtureRequest
) -> None:
    """The weights are float32, so nearly all of the divergence from `full` is the cache's."""
    if not all(text.exists() for text in TEXTS):
        pytest.skip("the texts in /usr/share/common-licenses are absent")
    model: RealModel = request.getfixturevalue(name)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model.folder)
    divergences, losses = defaultdict(list), defaultdict(list)
    for text in TEXTS:
        tokens = tokenizer.encode(" ".join(text.read_text().split()[:WINDOW]))[:WINDOW]
        assert len(tokens) == WINDOW
        results = {
            "full": from_hearth(model, tokens, "--precision", "full"),
            "fast": from_hearth(model, tokens),
            "fast, q8": from_hearth(model, tokens, "--kv", "q8"),
            "llama.cpp": from_llama_cpp(llama_cpp, model, tokens, GGML_F16),
            "llama.cpp, q8_0": from_llama_cpp(llama_cpp, model, tokens, GGML_Q8_0),
        }
        for label, logits in results.items():
            divergences[label].append(mean_kl(results["full"], logits))
            losses[label].append(mean_loss(logits, tokens))

    kl = {label: mean(values) for label, values in divergences.items()}
    perplexity = {label: math.exp(mean(values)) for label, values in losses.items()}
    for label in kl:
        print(f"{name}, {label}: perplexity {perplexity[label]:.4f}, KL from full {kl[label]:.2e}")
    assert kl["fast, q8"] > 2 * kl["fast"], "--kv q8 did nothing"
    assert kl["fast, q8"] <= kl["llama.cpp, q8_0"]
    assert perplexity["fast, q8"] == pytest.approx(perplexity["full"], rel=5e-3)
