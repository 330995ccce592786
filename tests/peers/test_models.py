"""Real models' logits against transformers', and the cost of `fast` against llama.cpp's."""

import pytest
from programs import LlamaCpp, RealModel, hearth_logits, mean_kl, relative_error


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_float_weights_match_transformers(name: str, request: pytest.FixtureRequest) -> None:
    model: RealModel = request.getfixturevalue(name)
    full = hearth_logits(model.folder, model.windows, "full")
    error = relative_error(model.logits, full)
    converted = relative_error(model.logits, hearth_logits(model.f32, model.windows, "full"))
    divergence = mean_kl(full, hearth_logits(model.folder, model.windows, "fast"))
    print(f"{name}: error {error:.2e}, as f32 GGUF {converted:.2e}, KL of fast {divergence:.2e}")
    assert error < 1e-4
    assert converted < 1e-4
    assert divergence < 2e-3


@pytest.mark.parametrize(
    ("name", "kind"),
    [("smollm2", "q8_0"), ("smollm2", "q4_k_m"), ("smollm2", "q4_0"), ("gpt2", "q4_k_m")],
)
def test_fast_loses_no_more_than_llama_cpp(
    name: str, kind: str, llama_cpp: LlamaCpp, request: pytest.FixtureRequest
) -> None:
    model: RealModel = request.getfixturevalue(name)
    file = model.quantized_by(llama_cpp, kind)
    full = hearth_logits(file, model.windows, "full")
    fast = hearth_logits(file, model.windows, "fast")
    peer = llama_cpp.logits(file, model.windows)
    ours, theirs = mean_kl(full, fast), mean_kl(full, peer)
    print(
        f"{name} {kind}: KL from full: fast {ours:.2e}, llama.cpp {theirs:.2e}; from the float "
        f"model: full {mean_kl(model.logits, full):.5f}, fast {mean_kl(model.logits, fast):.5f}, "
        f"llama.cpp {mean_kl(model.logits, peer):.5f}"
    )
    assert ours <= theirs
