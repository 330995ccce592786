"""Writes tests/models/tiny/: one folder a model, with its logits from transformers in float32.

No weights are committed. tensors.txt names the tokenizer, and then has a line for each tensor,

    NAME TYPE SHARD CENTRE SPREAD DIMENSION...

from which `weights` here and tests/support/tiny_model.cpp make the same numbers. logits.f32 holds
COLUMNS logits of each of the LENGTH positions, at the tokens that `kept_columns` names.
"""

import json
import math
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

TESTS = Path(__file__).parents[1]
TINY = TESTS / "models" / "tiny"
LENGTH = 80  # more than a page
COLUMNS = 32
TYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}
Floats = npt.NDArray[np.float32]


@dataclass(frozen=True)
class Recipe:
    config: dict[str, Any]
    tokenizer: str  # a folder of tests/text/tokenizers
    type: str
    shards: int = 1
    stacked_experts: bool = False


def decoder(family: str, model_type: str, **settings: Any) -> dict[str, Any]:
    return {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": model_type,
        "vocab_size": 500,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "rms_norm_eps": 0.01,
        "tie_word_embeddings": False,
    } | settings


def mixture(**settings: Any) -> dict[str, Any]:
    return decoder("Qwen3Moe", "qwen3_moe", head_dim=32, moe_intermediate_size=32, **settings)


LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"factor": 4.0, "original_max_position_embeddings": 256}
GPT2 = {
    "architectures": ["GPT2LMHeadModel"],
    "model_type": "gpt2",
    "vocab_size": 484,
    "n_embd": 48,
    "n_head": 3,
    "n_layer": 2,
    "n_positions": 640,
    "n_ctx": 640,
    "layer_norm_epsilon": 0.01,
    "bos_token_id": 477,
    "eos_token_id": 478,
}
RECIPES = {
    "llama": Recipe(
        decoder("Llama", "llama", tie_word_embeddings=True, rope_theta=500.0, rope_scaling=LLAMA3),
        "llama-bpe",
        "BF16",
    ),
    "llama-biases": Recipe(
        decoder(
            "Llama",
            "llama",
            attention_bias=True,
            num_key_value_heads=4,
            rope_parameters=LLAMA3 | {"rope_theta": 2000.0},
        ),
        "smollm",
        "F32",
        shards=3,
    ),
    "mistral": Recipe(
        decoder("Mistral", "mistral", vocab_size=590, sliding_window=24, num_key_value_heads=1),
        "spm-legacy",
        "F16",
    ),
    "qwen2": Recipe(
        decoder("Qwen2", "qwen2", rope_theta=1000.0, rope_scaling=YARN | {"type": "yarn"}),
        "qwen2",
        "BF16",
        shards=2,
    ),
    "qwen3": Recipe(
        decoder(
            "Qwen3",
            "qwen3",
            head_dim=32,
            tie_word_embeddings=True,
            rope_parameters={"rope_type": "linear", "factor": 2.0, "rope_theta": 1e6},
        ),
        "qwen2",
        "F16",
    ),
    # Wide enough for the K-quants, which its experts' down projections are not.
    "qwen3moe": Recipe(
        mixture(hidden_size=256, num_experts=6, num_experts_per_tok=2, norm_topk_prob=True),
        "qwen2",
        "BF16",
        shards=2,
    ),
    "qwen3moe-stacked": Recipe(
        mixture(
            num_local_experts=5,
            num_experts_per_tok=3,
            norm_topk_prob=False,
            rope_parameters=YARN | {"rope_type": "yarn", "rope_theta": 1e4, "beta_fast": 8.0},
        ),
        "qwen2",
        "F32",
        stacked_experts=True,
    ),
    "gpt2": Recipe(GPT2, "gpt-2", "F32"),
}


def random_bits(stream: int, count: int) -> npt.NDArray[np.uint64]:
    """SplitMix64's finalizer of a counter."""
    x = np.arange(count, dtype=np.uint64) + np.uint64((stream << 32) + 0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def weights(line: int, centre: float, spread: float, shape: list[int]) -> torch.Tensor:
    uniform = (random_bits(line + 1, math.prod(shape)) >> np.uint64(48)) / 32768 - 1
    return torch.from_numpy((centre + spread * uniform).astype(np.float32)).reshape(shape)


def tokens() -> list[int]:
    return [int(bits) % 477 for bits in random_bits(0, LENGTH)]


def kept_columns(logits: Floats) -> Floats:
    columns = (np.arange(LENGTH)[:, None] + 15 * np.arange(COLUMNS)) % logits.shape[1]
    return np.take_along_axis(logits, columns, axis=1)


def expected_logits(name: str) -> Floats:
    return np.fromfile(TINY / name / "logits.f32", dtype="<f4").reshape(LENGTH, COLUMNS)


def write_folder(name: str, folder: Path) -> Path:
    """Makes the whole Hugging Face folder from the committed files."""
    shutil.copytree(TESTS / "text" / "tokenizers" / RECIPES[name].tokenizer, folder)
    shutil.copy(TINY / name / "config.json", folder)
    shards: dict[str, dict[str, torch.Tensor]] = {}
    for line, text in enumerate((TINY / name / "tensors.txt").read_text().splitlines()[1:]):
        tensor, kind, shard, centre, spread, *shape = text.split()
        values = weights(line, float(centre), float(spread), [int(size) for size in shape])
        shards.setdefault(shard, {})[tensor] = values.to(TYPES[kind])
    for shard, tensors in shards.items():
        save_file(tensors, folder / shard, {"format": "pt"})
    if len(shards) > 1:
        places = {tensor: shard for shard, tensors in shards.items() for tensor in tensors}
        index = {"metadata": {}, "weight_map": places}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def tensor_shapes(name: str, scratch: Path) -> dict[str, list[int]]:
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(TINY / name))
    model.save_pretrained(scratch, save_original_format=not RECIPES[name].stacked_experts)
    saved = load_file(scratch / "model.safetensors")
    return {tensor: list(saved[tensor].shape) for tensor in sorted(saved)}


def centre_and_spread(tensor: str, shape: list[int]) -> tuple[float, float]:
    """Every part moves the residual stream by about as much as it holds."""
    if len(shape) == 1:
        return (0 if tensor.endswith(".bias") else 1), 0.5
    inputs = shape[0] if ".c_" in tensor else shape[-1]  # GPT-2's matrices are transposed
    return 0, round(2 / math.sqrt(inputs), 3)


def logits_from_transformers(folder: Path) -> Floats:
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not any(loading.values()), loading
    with torch.no_grad():
        return kept_columns(model(torch.tensor([tokens()])).logits[0].numpy())


def generate(name: str, scratch: Path) -> None:
    recipe = RECIPES[name]
    (TINY / name).mkdir(parents=True, exist_ok=True)
    (TINY / name / "config.json").write_text(json.dumps(recipe.config, indent=1) + "\n")
    lines = [f"tokenizer {recipe.tokenizer}"]
    for index, (tensor, shape) in enumerate(tensor_shapes(name, scratch / "shapes").items()):
        shard = f"-{index % recipe.shards + 1:05}-of-{recipe.shards:05}" * (recipe.shards > 1)
        fields = [tensor, recipe.type, f"model{shard}.safetensors"]
        lines.append(" ".join(map(str, [*fields, *centre_and_spread(tensor, shape), *shape])))
    (TINY / name / "tensors.txt").write_text("\n".join(lines) + "\n")
    logits = logits_from_transformers(write_folder(name, scratch / "model"))
    logits.astype("<f4").tofile(TINY / name / "logits.f32")


if __name__ == "__main__":
    for model_name in RECIPES:
        with tempfile.TemporaryDirectory() as temporary:
            generate(model_name, Path(temporary))
