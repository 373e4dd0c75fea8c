"""A vision transformer with a rotated residual stream, and with every gain and bias folded that can be.

A few loud channels would set INT8's step for all. Rotating the whole stream spreads them, and costs nothing
once the norms have no weights of their own (QuaRot, SliceGPT).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stereonav.export.orthogonal import rotation, rotation_about_ones
from stereonav.model.taps import tap
from stereonav.model.vit import Vit

# What the first norm adds to every channel, for the queries' bias to ride on.
_OFFSET = 0.25


def _linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight.contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer


def _plain(norm: nn.LayerNorm, offset: float = 0) -> nn.LayerNorm:
    plain = nn.LayerNorm(list(norm.normalized_shape), norm.eps)
    nn.init.constant_(plain.bias, offset)
    return plain


def _after(norm: nn.LayerNorm | None, layer: nn.Linear | nn.Conv2d, turn: Tensor) -> tuple[Tensor, Tensor]:
    """The layer's weight and bias for a rotated input, to which the norm has not applied its own."""
    assert layer.bias is not None
    weight, bias = layer.weight.flatten(1), layer.bias
    if norm is not None:
        weight, bias = weight * norm.weight, bias + weight @ norm.bias
    return (weight.unflatten(1, (-1, len(turn))) @ turn).flatten(1), bias


def _before(weight: Tensor, bias: Tensor, gain: Tensor, turn: Tensor) -> nn.Linear:
    """The layer that closes a branch, with the branch's gain, for a rotated output."""
    return _linear(turn.T * gain @ weight, bias * gain @ turn)


class _Block(nn.Module):
    """TensorRT's attention reads three products without a bias where they lie; any others it first copies.

    A bias of the keys does not change a softmax, and that of the values passes through it. That of the
    queries goes into their weights, along the one direction that a LayerNorm leaves unused.
    """

    def __init__(self, block: Any, turn: Tensor) -> None:
        """`block` is timm's, whose hints say only that its parts are modules."""
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.head_size = attention.head_dim
        weight, bias = _after(block.norm1, attention.qkv, turn)
        query, key, value = (weight - weight.mean(1, keepdim=True)).chunk(3)
        query_bias, _, value_bias = bias.chunk(3)
        heads = torch.block_diag(*[rotation(self.head_size)] * attention.num_heads)
        self.norm1, self.norm2 = _plain(block.norm1, _OFFSET), _plain(block.norm2)
        self.query = _linear((query + query_bias[:, None] / (_OFFSET * len(turn))) * attention.scale)
        self.key, self.value = _linear(key), _linear(heads.T @ value)
        self.proj = _before(attention.proj.weight @ heads, attention.proj(value_bias), block.ls1.gamma, turn)
        self.fc1 = _linear(*_after(block.norm2, mlp.fc1, turn))
        self.fc2 = _before(mlp.fc2.weight, mlp.fc2.bias, block.ls2.gamma, turn)

    def forward(self, x: Tensor, tokens: int) -> Tensor:
        normed = self.norm1(x)
        # With a batch axis here, the compiler would copy all four tensors when there are two images.
        queries, keys, values = (
            layer(normed).reshape(tokens, -1, self.head_size) for layer in (self.query, self.key, self.value)
        )
        shares = (queries.transpose(0, 1) @ keys.permute(1, 2, 0)).softmax(2)
        x = x + self.proj((shares @ values.transpose(0, 1)).transpose(0, 1).reshape(x.shape))
        hidden = self.fc1(self.norm2(x))
        # A GELU, in the order in which runtimes recognise one. PyTorch exports another.
        return x + self.fc2(hidden * 0.5 * (torch.erf(hidden / 2**0.5) + 1))


class RotatedVit(nn.Module):
    """Takes the place of `vit`, and uses it up. Its outputs stay rotated once `hand_over` has been called."""

    def __init__(self, vit: Vit) -> None:
        super().__init__()
        self.vit = vit
        self._turn = turn = rotation_about_ones(vit.cls_token.shape[2])
        vit.pos_embed = nn.Parameter(vit.positions() @ turn)
        vit.cls_token = nn.Parameter(vit.cls_token @ turn)
        if vit.reg_token is not None:
            vit.reg_token = nn.Parameter(vit.reg_token @ turn)
        patches = vit.patch_embed.proj
        assert patches.bias is not None
        patches.weight = nn.Parameter(torch.tensordot(turn.T, patches.weight, 1))
        patches.bias = nn.Parameter(patches.bias @ turn)
        self.blocks = nn.ModuleList()
        while vit.blocks:
            self.blocks.append(_Block(vit.blocks.pop(0), turn))
        self.leave: nn.Module = _linear(turn)

    def hand_over(self, norm: nn.LayerNorm | None, *readers: nn.Linear | nn.Conv2d) -> None:
        """Has the layers that read the outputs, after `norm`, undo the rotation."""
        for layer in readers:
            weight, bias = _after(norm, layer, self._turn)
            layer.weight, layer.bias = nn.Parameter(weight.reshape(layer.weight.shape)), nn.Parameter(bias)
        if norm is not None:
            norm.load_state_dict(_plain(norm).state_dict(), assign=True)
        self.leave = nn.Identity()

    def forward(self, pixels: Tensor, layers: Sequence[int] = ()) -> list[Tensor]:
        name = f"{self.vit.name}.rotated"
        x = self.vit.embed(pixels)
        images, tokens, width = x.shape
        # Token by token, a second image is just further heads, and attention needs no copies for it.
        x = tap(f"{name}.embedded", x.transpose(0, 1).reshape(1, -1, width))
        outputs = []
        for index, block in enumerate(self.blocks):
            x = tap(f"{name}.block{index}", block(x, tokens))
            if index in (layers or [len(self.blocks) - 1]):
                patches = x.reshape(tokens, images, width)[self.vit.leading :]
                outputs.append(self.leave(patches.transpose(0, 1)))
        return outputs
