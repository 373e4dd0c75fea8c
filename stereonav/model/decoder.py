"""The language model as the graphs run it, cut just before each layer's attention.

A graph's new keys and values are outputs, which land in the cache, and the next graph reads the cache as a
plain input. So nothing is ever concatenated. The shapes here are those for which TensorRT's compiler
adds no copies; look at its kernels before changing one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.bundle import MASKED
from stereonav.model.language import LanguageModel, Layer, RmsNorm


def _regrouped(weight: Tensor, axis: int, kv_heads: int, size: int) -> Tensor:
    """Reorders the query heads so that a token's queries are a few rows with one head for each key head."""
    return weight.unflatten(axis, (kv_heads, -1, size)).transpose(axis, axis + 1).flatten(axis, axis + 2)


def _swap_halves(x: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return torch.cat([x[..., half:], x[..., :half]], -1)


def _rotate(x: Tensor, norm: nn.Module, turns: Tensor, scale: float) -> Tensor:
    """The heads' norm and the rotary embedding, in an order that needs no FP32 intermediate in memory."""
    wide, (cos, sin) = x.float(), turns.chunk(2, -1)
    straight, crossed = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
    factor: Tensor | float = scale
    if isinstance(norm, RmsNorm):
        assert norm.weight is not None
        straight, crossed = straight * norm.weight.float(), crossed * _swap_halves(norm.weight.float())
        factor = norm.inverse_rms(wide) * scale
    return ((wide * straight + _swap_halves(x).float() * crossed) * factor).to(x.dtype)


class _BeforeAttention(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        attention = layer.self_attn
        self.heads, self.size = attention.heads, attention.size
        self.norm, self.q_norm, self.k_norm = layer.input_layernorm, attention.q_norm, attention.k_norm
        queries, keys, values = attention.qkv.weight.split([heads * self.size for heads in self.heads])
        # The compiler merges these into one product, whose result then needs no slicing.
        weights = (_regrouped(queries, 0, self.heads[1], self.size), keys, values)
        self.qkv = nn.ParameterList(nn.Parameter(each.clone(), requires_grad=False) for each in weights)

    def forward(self, x: Tensor, turns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normed = self.norm(x).to(self.qkv[0].dtype)[None]
        queries, keys, values = (F.linear(normed, each)[0].unflatten(1, (-1, self.size)) for each in self.qkv)
        # The scale is on the queries alone: TensorRT 10.7 miscompiles one on the keys too.
        queries = _rotate(queries, self.q_norm, turns, self.size**-0.5)
        return queries, _rotate(keys, self.k_norm, turns, 1.0), values


class _FromAttention(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        attention = layer.self_attn
        weight = _regrouped(attention.o_proj.weight, 1, attention.heads[1], attention.size)
        self.o_proj = nn.Parameter(weight, requires_grad=False)
        self.norm, self.mlp = layer.post_attention_layernorm, layer.mlp

    def forward(
        self, x: Tensor, mask: Tensor, queries: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Heads that share keys become one longer run of queries, so the cache is never repeated.
        # With a batch axis as well, the compiler would copy the cache before reading it.
        folded = queries.reshape(-1, *keys.shape[1:]).transpose(0, 1)
        scores = folded @ keys.permute(1, 2, 0) + mask.reshape(folded.shape[1], keys.shape[0])
        mixed = (scores.softmax(2) @ values.transpose(0, 1)).transpose(0, 1)
        attended = mixed.reshape(-1, self.o_proj.shape[1])
        x = x + F.linear(attended[None], self.o_proj).float()[0]
        return attended, x + self._mlp(self.norm(x).to(attended.dtype))

    def _mlp(self, x: Tensor) -> Tensor:
        weight, width = self.mlp.gate_up.weight, self.mlp.down_proj.in_features
        # Products of one input would be merged, and followed by a pass. These stay apart, because their
        # inputs' shapes differ, and the activation becomes the end of the second.
        gate, up = F.linear(x[None], weight[:width]), F.linear(x[:, None], weight[width:])[:, 0]
        return self.mlp.down_proj(F.silu(gate) * up).float()[0] * self.mlp.headroom


class FirstPart(nn.Module):
    """Also makes what all layers share: the rotary angles, and the mask, whose size varies on one axis."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.sharing = model.config.heads // model.config.kv_heads
        self.enter, self.rotary, self.before = model.enter, model.rotary, _BeforeAttention(model.layer(0))

    def forward(self, x: Tensor, positions: Tensor, spans: Tensor) -> tuple[Tensor, ...]:
        """(turns, mask, y, queries, keys, values). Query i sees key j if spans[j, 0] ≤ i < spans[j, 1]."""
        queries = torch.arange(x.shape[0], dtype=spans.dtype, device=spans.device)[:, None, None]
        hidden = (queries < spans[:, 0]) | (queries >= spans[:, 1])
        mask = (hidden.to(self.before.qkv[0].dtype) * MASKED).expand(-1, self.sharing, -1)
        turns, y = self.rotary(positions), self.enter(x).clone()
        return turns, mask.reshape(-1, self.sharing), y, *self.before(y, turns)


class MiddlePart(nn.Module):
    def __init__(self, layer: Layer, following: Layer) -> None:
        super().__init__()
        self.rest, self.before = _FromAttention(layer), _BeforeAttention(following)

    def forward(
        self, x: Tensor, turns: Tensor, mask: Tensor, queries: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, ...]:
        """(attended, y, queries, keys, values). Only an engine's acceptance reads `attended`."""
        attended, y = self.rest(x, mask, queries, keys, values)
        return attended, y, *self.before(y, turns)


class LastPart(nn.Module):
    """Finishes only the tokens in `rows`, with a few rows of the head."""

    head: Tensor

    def __init__(self, model: LanguageModel, head: Tensor) -> None:
        super().__init__()
        self.rest, self.leave, self.norm = _FromAttention(model.layer(-1)), model.leave, model.norm
        self.register_buffer("head", head, persistent=False)

    def forward(
        self, x: Tensor, rows: Tensor, mask: Tensor, queries: Tensor, keys: Tensor, values: Tensor
    ) -> tuple[Tensor, ...]:
        """(attended, hidden, logits)."""
        x, mask, queries = (each.index_select(0, rows) for each in (x, mask.reshape(x.shape[0], -1), queries))
        attended, y = self.rest(x, mask, queries, keys, values)
        hidden = self.norm(self.leave(y))
        return attended, hidden, hidden @ self.head.float().T
