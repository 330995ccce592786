"""The draft heads of the tiny Qwen3.5 models, which tiny_models.py adds to their folders.

transformers has no such head, so one is wired here from its decoder layer and its norm.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

DEPTH = 3
PREFIX = "mtp."


class DraftHead(torch.nn.Module):
    """Its parts have the names that Qwen's folders give them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        trunk = model.get_decoder()
        config = copy.deepcopy(trunk.config)
        config.layer_types = ["full_attention"]
        width, norm = config.hidden_size, type(trunk.norm)
        self.fc = torch.nn.Linear(2 * width, width, bias=False)
        self.pre_fc_norm_embedding = norm(width, eps=config.rms_norm_eps)
        self.pre_fc_norm_hidden = norm(width, eps=config.rms_norm_eps)
        self.layers = torch.nn.ModuleList([type(trunk.layers[0])(config, 0)])
        self.norm = norm(width, eps=config.rms_norm_eps)

    def forward(self, trunk: Any, tokens: torch.Tensor, states_before: torch.Tensor) -> Any:
        embedded = self.pre_fc_norm_embedding(trunk.embed_tokens(tokens))
        x = self.fc(torch.cat([embedded, self.pre_fc_norm_hidden(states_before)], dim=-1))[None]
        count = len(tokens)
        angles = trunk.rotary_emb(x, torch.arange(count).expand(3, 1, count))
        mask = torch.full((count, count), -torch.inf).triu(1)[None, None]
        return self.norm(self.layers[0](x, position_embeddings=angles, attention_mask=mask))[0]


def stored_parts(head: DraftHead) -> dict[str, torch.Tensor]:
    """Views of its weights. Each expert is stored apart, even where the model's are stacked."""
    parts = {}
    for name, values in head.state_dict().items():
        stem, _, last = name.rpartition(".")
        if not stem.endswith(".experts"):
            parts[PREFIX + name] = values
            continue
        kinds = ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]
        for expert, matrices in enumerate(values):
            for kind, matrix in zip(kinds, matrices.chunk(len(kinds)), strict=True):
                parts[f"{PREFIX}{stem}.{expert}.{kind}.weight"] = matrix
    return parts


def head_shapes(model: Any) -> dict[str, list[int]]:
    return {name: list(values.shape) for name, values in stored_parts(DraftHead(model)).items()}


def guesses(model: Any, folder: Path, tokens: list[int]) -> torch.Tensor:
    """Logits [depth][n]: the model has read n tokens, and the head is given depth + 1 more."""
    head = DraftHead(model).eval()
    stored = {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}
    trunk, ids = model.get_decoder(), torch.tensor(tokens)
    with torch.no_grad():
        for name, part in stored_parts(head).items():
            part.copy_(stored[name])
        states = trunk(ids[None]).last_hidden_state[0]
        states = torch.cat([torch.zeros_like(states[:1]), states])
        chains = []
        for read in range(len(tokens) - DEPTH + 1):
            before = states[: read + 1]
            for _ in range(DEPTH):
                before = torch.cat([before, head(trunk, ids[: len(before)], before)[-1:]])
            chains.append(model.lm_head(before[-DEPTH:]))
    return torch.stack(chains, dim=1)
