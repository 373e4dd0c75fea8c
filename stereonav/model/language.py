"""The Qwen3 language model. Its residual stream is FP32 in every precision: it reaches tens of thousands."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.config import LanguageConfig


class RmsNorm(nn.Module):
    """The result is FP32. `weight` is None once it has been folded into the next layer."""

    weight: nn.Parameter | None

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        x = x * self.inverse_rms(x)
        return x if self.weight is None else x * self.weight.float()

    def inverse_rms(self, x: Tensor) -> Tensor:
        return torch.rsqrt((x * x).mean(-1, keepdim=True) + self.eps)


class Rotary(nn.Module):
    """A table, because a GPU's quick sine is coarse at angles of thousands of radians."""

    table: Tensor

    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        rates = 1 / config.rope_theta ** (
            torch.arange(0, config.head_size, 2, device="cpu") / config.head_size
        )
        angles = torch.arange(config.max_tokens, device="cpu")[:, None, None] * rates
        self.register_buffer("table", torch.cat([angles.cos(), angles.sin()], 2), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        return self.table.index_select(0, positions).float()


def _rotate(x: Tensor, turns: Tensor) -> Tensor:
    (low, high), (cos, sin) = x.chunk(2, -1), turns.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class Attention(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self.heads, self.size = (config.heads, config.kv_heads, config.kv_heads), config.head_size
        self.qkv = nn.Linear(config.width, sum(self.heads) * self.size, bias=False)
        self.o_proj = nn.Linear(config.heads * self.size, config.width, bias=False)
        self.q_norm, self.k_norm = (
            RmsNorm(self.size, config.eps) if config.qk_norm else nn.Identity() for _ in range(2)
        )

    def forward(
        self, x: Tensor, turns: Tensor, mask: Tensor | None, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        dtype = self.qkv.weight.dtype
        queries, keys, values = self.qkv(x.to(dtype)).unflatten(2, (-1, self.size)).split(self.heads, 2)
        queries = _rotate(self.q_norm(queries), turns).to(dtype)
        keys = _rotate(self.k_norm(keys), turns).to(dtype)
        new = torch.cat([keys, values], 2)
        if past is not None:
            keys, values = (torch.cat(pair, 1) for pair in zip(past.chunk(2, 2), (keys, values), strict=True))
        queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
        if mask is None:
            mixed = F.scaled_dot_product_attention(
                queries, keys, values, is_causal=past is None, enable_gqa=True
            )
        else:
            # Heads that share keys become one longer run of queries, so the cache is never repeated.
            folded = queries.reshape(x.shape[0], self.heads[1], -1, self.size)
            shares = (folded * self.size**-0.5 @ keys.transpose(2, 3) + mask).softmax(3)
            mixed = (shares @ values).reshape(x.shape[0], self.heads[0], -1, self.size)
        return self.o_proj(mixed.transpose(1, 2).flatten(2)).float(), new


class Mlp(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self.gate_up = nn.Linear(config.width, 2 * config.mlp, bias=False)
        self.down_proj = nn.Linear(config.mlp, config.width, bias=False)
        # Export divides the `up` weights by this, to keep the largest outputs within FP16.
        self.headroom = 1.0

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x.to(self.gate_up.weight.dtype)).chunk(2, -1)
        return self.down_proj(F.silu(gate) * up).float() * self.headroom


class Layer(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self.input_layernorm = RmsNorm(config.width, config.eps)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = RmsNorm(config.width, config.eps)
        self.mlp = Mlp(config)

    def forward(
        self, x: Tensor, turns: Tensor, mask: Tensor | None, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The output, and every position's keys and values.

        `mask` is added to the scores, with its rows repeated for each head that shares keys. Without one,
        `x` is a whole causal sequence or, after `past`, a single token.
        """
        attended, new = self.self_attn(self.input_layernorm(x), turns, mask, past)
        x = x + attended
        return x + self.mlp(self.post_attention_layernorm(x)), new


class LanguageModel(nn.Module):
    def __init__(self, config: LanguageConfig) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocabulary, config.width)
        self.rotary = Rotary(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.norm = RmsNorm(config.width, config.eps)
        self.lm_head = nn.Linear(config.width, config.vocabulary, bias=False)
        # Into and out of the basis that the layers work in, which export may rotate.
        self.enter: nn.Module = nn.Identity()
        self.leave: nn.Module = nn.Identity()

    def layer(self, number: int) -> Layer:
        return cast(Layer, self.layers[number])

    def forward(self, embedded: Tensor, past: list[Tensor] | None = None) -> tuple[Tensor, list[Tensor]]:
        """Plain causal decoding of whole sequences, or of one more token. Returns `hidden` and the cache."""
        start = past[0].shape[1] if past else 0
        turns = self.rotary(torch.arange(start, start + embedded.shape[1], device=embedded.device))
        x, cache = self.enter(embedded.float()), []
        for index, layer in enumerate(self.layers):
            x, new = layer(x, turns, None, past[index] if past else None)
            cache.append(torch.cat([past[index], new], 1) if past else new)
        return self.norm(self.leave(x)).to(embedded.dtype), cache
