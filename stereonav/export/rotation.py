"""The language model with its residual stream and its values rotated, so that no channel is loud (QuaRot).

Every precision has the same rotation, so graphs of different precisions share the stream and the cache.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from stereonav.export.orthogonal import hartley, rotation, signs
from stereonav.model.language import LanguageModel, Layer, RmsNorm


class _Turn(nn.Module):
    """A rotation of FP32 rows, or its inverse, as a small product along each side of a grid of channels."""

    flips: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, width: int, inverse: bool = False) -> None:
        super().__init__()
        rows = max(side for side in range(1, math.isqrt(width) + 1) if width % side == 0)
        # Not buffers, which would be rounded to FP16 with the weights.
        self.flips, self.down, self.across = signs(width), hartley(rows), hartley(width // rows)
        self.inverse = inverse

    def forward(self, x: Tensor) -> Tensor:
        flips, down, across = (each.to(x.device) for each in (self.flips, self.down, self.across))
        grid = (x if self.inverse else x * flips).unflatten(-1, (len(down), -1))
        turned = (down @ (grid @ across)).flatten(-2)
        return turned * flips if self.inverse else turned


def _fold_norm(norm: RmsNorm, reader: nn.Linear, turn: _Turn) -> None:
    assert norm.weight is not None
    reader.weight.data, norm.weight = turn(reader.weight * norm.weight), None


def _rotate_layer(layer: Layer, turn: _Turn) -> None:
    attention, mlp = layer.self_attn, layer.mlp
    _fold_norm(layer.input_layernorm, attention.qkv, turn)
    _fold_norm(layer.post_attention_layernorm, mlp.gate_up, turn)
    head = rotation(attention.size)
    values = attention.qkv.weight.unflatten(0, (-1, attention.size))[-attention.heads[2] :]
    values.copy_(head.T @ values)
    attention.o_proj.weight.data = (
        attention.o_proj.weight.unflatten(1, (-1, attention.size)) @ head
    ).flatten(1)
    for writer in (attention.o_proj, mlp.down_proj):
        writer.weight.data = turn(writer.weight.T).T.contiguous()


@torch.no_grad()
def rotate_language(model: LanguageModel) -> None:
    """Of the layers, those whose weights are loaded."""
    turn = _Turn(model.config.width)
    model.enter, model.leave = turn, _Turn(model.config.width, inverse=True)
    for layer in map(model.layer, range(model.config.layers)):
        if not layer.mlp.gate_up.weight.is_meta:
            _rotate_layer(layer, turn)


def unrotate(stream: np.ndarray) -> np.ndarray:
    """From the graphs' basis to the checkpoint's."""
    return _Turn(stream.shape[-1], inverse=True)(torch.from_numpy(stream)).numpy()
