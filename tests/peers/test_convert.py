"""GGUF files that pass between Hearth and llama.cpp, in both directions."""

import importlib
import json
from pathlib import Path

import gguf
import pytest
import tiny_models
from programs import LlamaCpp, RealModel, hearth_convert, hearth_logits, mean_kl, relative_error

QUANTIZED = ["q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_1", "q5_0", "q4_k_m", "q4_1", "q4_0"]

# llama.cpp ignores a llama's window, expert weights that do not sum to 1, and YaRN's betas.
BEYOND_LLAMA_CPP = {
    "mistral": {"sliding_window": None},
    "qwen3moe-stacked": {
        "norm_topk_prob": True,
        "rope_parameters": tiny_models.YARN | {"rope_type": "yarn", "rope_theta": 1e4},
    },
}


def tiny_folder(name: str, scratch: Path) -> tuple[Path, tiny_models.Floats]:
    """A tiny model that llama.cpp can express, and some of its logits from transformers."""
    folder = tiny_models.write_folder(name, scratch / name)
    if name not in BEYOND_LLAMA_CPP:
        return folder, tiny_models.expected_logits(name)
    config = tiny_models.RECIPES[name].config | BEYOND_LLAMA_CPP[name]
    (folder / "config.json").write_text(json.dumps(config))
    return folder, tiny_models.logits_from_transformers(folder)


def tensor_types(path: Path) -> dict[str, str]:
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", tiny_models.RECIPES)
def test_hearth_runs_what_llama_cpp_converts(
    name: str, llama_cpp_source: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    folder, expected = tiny_folder(name, tmp_path)
    out = tmp_path / "model.gguf"
    monkeypatch.syspath_prepend(llama_cpp_source)
    architecture = tiny_models.RECIPES[name].config["architectures"][0]
    converter = importlib.import_module("conversion").get_model_class(architecture)
    # It knows only published tokenizers, and `eval --tokens` needs none.
    monkeypatch.setattr(converter, "set_vocab", lambda self: None)
    converter(folder, gguf.LlamaFileType.ALL_F32, out).write()
    logits = hearth_logits(out, [tiny_models.tokens()], "full")
    error = relative_error(expected, tiny_models.kept_columns(logits))
    print(f"{name}: error {error:.2e}")
    assert error < 1e-4


@pytest.mark.parametrize("name", tiny_models.RECIPES)
def test_llama_cpp_runs_what_hearth_converts(
    name: str, llama_cpp: LlamaCpp, tmp_path: Path
) -> None:
    folder, expected = tiny_folder(name, tmp_path)
    file = hearth_convert(folder, tmp_path / "model.gguf", "f32")
    logits = llama_cpp.logits(file, [tiny_models.tokens()])
    error = relative_error(expected, tiny_models.kept_columns(logits))
    print(f"{name}: error {error:.2e}")
    assert error < 1e-2  # its attention is in float16


@pytest.mark.parametrize("name", ["qwen3moe", "llama"])
def test_tiny_mixes_have_llama_quantize_types(
    name: str, llama_cpp: LlamaCpp, tmp_path: Path
) -> None:
    f32 = hearth_convert(tiny_models.write_folder(name, tmp_path / name), tmp_path / "f32", "f32")
    for kind in QUANTIZED:
        theirs = llama_cpp.quantize(f32, tmp_path / f"{kind}.gguf", kind)
        assert tensor_types(hearth_convert(f32, tmp_path / "ours", kind)) == tensor_types(theirs)


@pytest.mark.parametrize(
    ("name", "kind"), [*(("smollm2", kind) for kind in QUANTIZED), ("gpt2", "q4_k_m")]
)
def test_quantizes_as_well_as_llama_quantize(
    name: str, kind: str, llama_cpp: LlamaCpp, request: pytest.FixtureRequest
) -> None:
    model: RealModel = request.getfixturevalue(name)
    ours = hearth_convert(model.folder, model.scratch / "ours.gguf", kind)
    theirs = model.quantized_by(llama_cpp, kind)
    our_kl, their_kl = (
        mean_kl(model.logits, llama_cpp.logits(file, model.windows)) for file in (ours, theirs)
    )
    print(f"{name} {kind}: KL {our_kl:.5f} against {their_kl:.5f}, {our_kl / their_kl:.3f}x")
    assert tensor_types(ours) == tensor_types(theirs)
    assert our_kl <= 1.05 * their_kl
