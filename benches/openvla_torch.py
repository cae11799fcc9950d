"""OpenVLA-7B's shapes in eager PyTorch, with random bf16 weights: the peer in scripts/check_card.py.

It needs torch alone. It skips the same work as the engine, and uses fused attention, stacked projections and a
preallocated cache, so it does less than upstream's code in timm and transformers.

With VLAPROF_PEER_REHEARSAL=1 it runs one layer of each part on the CPU, which tests the code and times nothing.
"""

from __future__ import annotations

import os
from typing import Any

import torch
import vlaprof
from torch import Tensor, nn
from torch.nn import functional

IS_REHEARSAL = os.environ.get("VLAPROF_PEER_REHEARSAL") == "1"
DEVICE = "cpu" if IS_REHEARSAL else os.environ.get("VLAPROF_PEER_DEVICE", "cuda")
DTYPE = torch.float32 if IS_REHEARSAL else torch.bfloat16
WIDTH, HEADS, HEAD_SIZE, MLP, VOCABULARY, CONTEXT = 4096, 32, 128, 11_008, 32_064, 2048
TEMPLATE_TOKENS, ACTION_TOKENS, PATCHES = 15, 7, 256


def stack(count: int, make: Any) -> nn.ModuleList:
    return nn.ModuleList(make() for _ in range(1 if IS_REHEARSAL else count))


def split_heads(projected: Tensor, heads: int) -> tuple[Tensor, ...]:
    """Queries, keys and values, each [1, heads, tokens, size]."""
    return projected.view(1, len(projected), 3, heads, -1).permute(2, 0, 3, 1, 4).unbind()


def join_heads(mixed: Tensor) -> Tensor:
    return mixed[0].transpose(0, 1).flatten(1)


class TowerBlock(nn.Module):
    def __init__(self, width: int, mlp: int) -> None:
        super().__init__()
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.attention_out = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, mlp), nn.GELU(), nn.Linear(mlp, width))

    def forward(self, hidden: Tensor) -> Tensor:
        query, key, value = split_heads(self.attention_in(hidden), 16)
        hidden = hidden + self.attention_out(join_heads(functional.scaled_dot_product_attention(query, key, value)))
        return hidden + self.mlp(hidden)


class Tower(nn.Module):
    def __init__(self, width: int, mlp: int, blocks: int, leading_tokens: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, width, 14, stride=14)
        self.positions = torch.randn(PATCHES, width)
        self.leading = torch.randn(leading_tokens, width)
        self.blocks = stack(blocks, lambda: TowerBlock(width, mlp))

    def forward(self, pixels: Tensor) -> Tensor:
        hidden = torch.cat([self.leading, self.patch_embedding(pixels)[0].flatten(1).T + self.positions])
        for block in self.blocks:
            hidden = block(hidden)
        return hidden[-PATCHES:]


class DecoderLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_in = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH, bias=False))
        self.attention_out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.gate_and_up = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * MLP, bias=False))
        self.down = nn.Linear(MLP, WIDTH, bias=False)
        self.keys, self.values = torch.zeros(2, 1, HEADS, CONTEXT, HEAD_SIZE)

    def forward(self, hidden: Tensor, at: int, cos: Tensor, signed_sin: Tensor) -> Tensor:
        query, key, value = split_heads(self.attention_in(hidden), HEADS)
        query, key = (part * cos + part.roll(HEAD_SIZE // 2, -1) * signed_sin for part in (query, key))
        end = at + len(hidden)
        self.keys[:, :, at:end], self.values[:, :, at:end] = key, value
        keys, values = self.keys[:, :, :end], self.values[:, :, :end]
        mixed = functional.scaled_dot_product_attention(query, keys, values, is_causal=at == 0)
        hidden = hidden + self.attention_out(join_heads(mixed))
        gate, up = self.gate_and_up(hidden).chunk(2, -1)
        return hidden + self.down(functional.silu(gate) * up)


class OpenVla(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleList([Tower(1024, 4096, 23, 5), Tower(1152, 4304, 26, 0)])
        self.projector = nn.Sequential(
            nn.Linear(2176, 8704), nn.GELU(), nn.Linear(8704, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = stack(32, DecoderLayer)
        self.output = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False))
        frequencies = 10_000 ** -(torch.arange(0, HEAD_SIZE, 2).float() / HEAD_SIZE)
        angles = torch.arange(CONTEXT).float().outer(frequencies)
        self.cos = angles.cos().repeat(1, 2).to(DTYPE)
        self.signed_sin = torch.cat([-angles.sin(), angles.sin()], 1).to(DTYPE)

    def next_token(self, hidden: Tensor, at: int) -> Tensor:
        cos, signed_sin = self.cos[at : at + len(hidden)], self.signed_sin[at : at + len(hidden)]
        for layer in self.layers:
            hidden = layer(hidden, at, cos, signed_sin)
        return self.output(hidden[-1:]).argmax(-1)


model: OpenVla


def load() -> None:
    global model
    torch.set_default_dtype(DTYPE)
    with torch.device(DEVICE):
        model = OpenVla().eval()
    torch.set_default_dtype(torch.float32)


@torch.inference_mode()
def infer(observation: dict[str, Any]) -> Tensor:
    with vlaprof.stage("tokenize"):
        words = observation["instruction"].replace(",", " ,").split()
        ids = torch.tensor([len(word) for word in words] + [1] * TEMPLATE_TOKENS)
    with vlaprof.stage("image_preprocess"):
        frame = torch.tensor(observation["images"][0]).permute(2, 0, 1)[None]
        pixels = functional.interpolate(frame, (224, 224), mode="bicubic", antialias=True) / 127.5 - 1
    with vlaprof.stage("host_to_device"):
        ids, pixels = ids.to(DEVICE), pixels.to(DEVICE, DTYPE)
    with vlaprof.stage("prefill"):
        with vlaprof.stage("vision"):
            patches = model.projector(torch.cat([tower(pixels) for tower in model.towers], 1))
        sequence = torch.cat([patches, model.embedding(ids)])
        tokens = [model.next_token(sequence, 0)]
    with vlaprof.stage("decode"):
        for at in range(len(sequence), len(sequence) + ACTION_TOKENS - 1):
            tokens.append(model.next_token(model.embedding(tokens[-1]), at))
    with vlaprof.stage("postprocess"):
        return torch.cat(tokens).cpu()
