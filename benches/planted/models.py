"""Two small VLAs with seeded random weights, for the policies beside this file."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

WIDTH = 192
torch.manual_seed(0)


def pixels_of(observation: dict[str, Any]) -> Tensor:
    frame = torch.from_numpy(observation["images"][0][::5, ::5][:96, :96].copy())
    return frame.permute(2, 0, 1)[None].float() / 255


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, hidden: Tensor, cache: list[Tensor]) -> Tensor:
        queries, keys, values = self.qkv(self.norm(hidden)).chunk(3, dim=-1)
        is_first = not cache
        cache[:] = [keys, values] if is_first else [torch.cat([cache[0], keys], 1), torch.cat([cache[1], values], 1)]
        hidden = hidden + nn.functional.scaled_dot_product_attention(queries, *cache, is_causal=is_first)
        return hidden + self.mlp(self.norm(hidden))


class TokenVla(nn.Module):
    """It decodes seven action tokens, as OpenVLA does."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.embed = nn.Conv2d(3, WIDTH, 8, 8), nn.Embedding(256, WIDTH)
        self.blocks, self.head = nn.ModuleList(Block() for _ in range(4)), nn.Linear(WIDTH, 256)

    def forward(self, pixels: Tensor, uses_cache: bool = True) -> Tensor:
        inputs, tokens = self.patches(pixels).flatten(2).transpose(1, 2), []
        caches: list[list[Tensor]] = [[] for _ in self.blocks]
        for _ in range(7):
            hidden = inputs
            for block, cache in zip(self.blocks, caches):
                hidden = block(hidden, cache if uses_cache else [])
            tokens.append(self.head(hidden[:, -1:]).argmax(-1))
            inputs = self.embed(tokens[-1]) if uses_cache else torch.cat([inputs, self.embed(tokens[-1])], 1)
        return torch.cat(tokens, 1) / 255


class FlowVla(nn.Module):
    """A convolutional encoder, and ten steps that turn noise into a chunk of actions."""

    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(3, 64, 3, 1), nn.ReLU(), nn.Conv2d(64, 96, 3, 2), nn.ReLU(), nn.Conv2d(96, WIDTH, 3, 2)]
        self.encoder, self.lift = nn.Sequential(*layers), nn.Linear(7, WIDTH)
        self.expert = nn.Sequential(nn.Linear(WIDTH, 768), nn.SiLU(), nn.Linear(768, 768), nn.SiLU(), nn.Linear(768, 7))

    def forward(self, pixels: Tensor) -> Tensor:
        scene, actions = self.encoder(pixels).mean((2, 3)), torch.randn(50, 7, dtype=pixels.dtype)
        for _ in range(10):
            actions = actions + 0.1 * self.expert(self.lift(actions) + scene)
        return actions
