"""Forms of the published models that the committed tiny ones do not have."""

import json
import shutil
from pathlib import Path
from typing import Any

import gguf
import pytest
import tiny_models
import torch
from programs import Converter, LlamaCpp, hearth_convert, hearth_logits, relative_error
from tiny_recipes import LAYER_TYPES, RECIPES, YARN, without
from transformers import AutoConfig, AutoModelForCausalLM

TOKENS = [tiny_models.tokens()]


def text_config(name: str, family: str, **changes: Any) -> dict[str, Any]:
    config = RECIPES[name].config
    return {**config.get("text_config", config), "architectures": [family], **changes}


def saved_by_transformers(name: str, settings: dict[str, Any], scratch: Path) -> Path:
    """A random model, with config.json in the form that this version of transformers writes."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(**json.loads(json.dumps(settings)), initializer_range=0.1)
    model = AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
    folder = scratch / "model"
    shutil.copytree(tiny_models.TESTS / "text" / "tokenizers" / RECIPES[name].tokenizer, folder)
    model.save_pretrained(folder)
    return folder


def error_of(path: Path, expected: tiny_models.Floats) -> float:
    logits = hearth_logits(path, TOKENS, "full")
    error = relative_error(expected[:, : logits.shape[1]], logits)  # a converter may trim rows
    print(f"{path.name}: error {error:.2e}")
    return error


VARIANTS = {
    # Only its 62 layers tell a GGUF's reader which attention scale it has.
    "gemma3": text_config(
        "gemma3", "Gemma3ForCausalLM", num_hidden_layers=62, vocab_size=704, rope_scaling=None
    ),
    # Past ten layers, the keys of per_layer_config have leading zeros.
    "gemma4-moe": without(
        text_config(
            "gemma4-moe",
            "Gemma4ForCausalLM",
            num_hidden_layers=12,
            layer_types=[LAYER_TYPES[letter] for letter in "SSSSSF" * 2],
            global_head_dim=32,
            num_global_key_value_heads=1,
        ),
        "per_layer_config",
    ),
    # Its experts are saved one by one, and it has the YaRN that Qwen advises for long texts.
    "qwen35moe": text_config(
        "qwen35moe",
        "Qwen3_5MoeForCausalLM",
        rope_parameters=RECIPES["qwen35"].config["rope_parameters"] | YARN | {"rope_type": "yarn"},
    ),
    "gpt-oss-floats": RECIPES["gpt-oss-floats"].config,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_folders_as_transformers_saves_them(
    name: str, converter: Converter, tmp_path: Path
) -> None:
    folder = saved_by_transformers(name, VARIANTS[name], tmp_path)
    expected = tiny_models.logits_from_transformers(folder)
    assert error_of(folder, expected) < 1e-4
    assert error_of(converter(folder, fuse_gate_up_exps=name == "qwen35moe"), expected) < 1e-4


def test_the_unified_gemma_4_is_the_same_language_model(tmp_path: Path) -> None:
    settings = text_config("gemma4", "Gemma4UnifiedForCausalLM", model_type="gemma4_unified_text")
    settings = without(settings, "hidden_size_per_layer_input", "vocab_size_per_layer_input")
    folder = saved_by_transformers("gemma4", settings, tmp_path)
    assert error_of(folder, tiny_models.logits_from_transformers(folder)) < 1e-4


def test_llama_cpp_follows_a_hybrid_in_any_order(llama_cpp: LlamaCpp, tmp_path: Path) -> None:
    order = [LAYER_TYPES[letter] for letter in "FLLFL"]
    settings = RECIPES["qwen35"].config | {"layer_types": order, "tie_word_embeddings": True}
    folder = saved_by_transformers("qwen35", settings, tmp_path)
    expected = tiny_models.logits_from_transformers(folder)
    file = hearth_convert(folder, tmp_path / "model.gguf", "f32")
    assert error_of(file, expected) < 1e-4
    assert relative_error(expected, llama_cpp.logits(file, TOKENS)) < 1e-2


def head_of(file: Path) -> dict[str, tiny_models.Floats]:
    tensors = gguf.GGUFReader(file).tensors
    block = next(t.name for t in tensors if ".nextn." in t.name).split("nextn.")[0]
    return {t.name: t.data.ravel() for t in tensors if t.name.startswith(block)}


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_both_converters_write_the_same_draft_head(
    name: str, converter: Converter, tmp_path: Path
) -> None:
    folder = tiny_models.write_folder(name, tmp_path / "model")
    expected = tiny_models.logits_from_transformers(folder)
    file = converter(folder, draft_layer=True)
    theirs = head_of(file)
    assert error_of(file, expected) < 1e-4
    for source in (folder, file):
        again = hearth_convert(source, tmp_path / "again.gguf", "f32")
        assert error_of(again, expected) < 1e-4
        ours = head_of(again)
        assert ours.keys() == theirs.keys()
        assert all((ours[tensor] == theirs[tensor]).all() for tensor in ours)
