"""Rewrites of the weights that leave the function as it is. They run in FP32, before any rounding."""

from itertools import pairwise
from typing import Any, cast

import torch
from timm.models.edgenext import PositionalEncodingFourier
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stereonav.config import ModelConfig
from stereonav.export.merged_mono import merge_mono
from stereonav.export.merged_vit import RotatedVit
from stereonav.export.merged_volume import merge_volume
from stereonav.model.language import Mlp
from stereonav.model.layers import InstanceNorm
from stereonav.model.mono import Mono
from stereonav.model.vit import SemanticEncoder, StructureEncoder, Vit
from stereonav.model.volume import CostVolume

# Lets an MLP's output reach a million in FP16. A power of two, so that no weight is rounded by it.
_HEADROOM = 16.0
_EPSILON = 1e-5


class _Fixed(nn.Module):
    value: Tensor

    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.register_buffer("value", value)

    def forward(self, shape: tuple[int, int, int]) -> Tensor:
        return self.value


class _InstanceNorm(nn.Module):
    """TensorRT's own layer takes a pass to FP32, one for the norm, and one back. This takes two in all.

    It follows a padded convolution without a bias, so even a flat image's variance is not lost in its mean.
    """

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        mean, square = (each.mean((2, 3), keepdim=True) for each in (wide, wide * wide))
        return ((wide - mean) * torch.rsqrt((square - mean * mean).relu() + _EPSILON)).to(x.dtype)


def _rotate(encoder: Any) -> None:
    encoder.vit = rotated = RotatedVit(encoder.vit)
    if isinstance(encoder, SemanticEncoder):
        rotated.hand_over(*encoder.projector[:2])
    if isinstance(encoder, StructureEncoder):
        rotated.hand_over(None, cast(nn.Conv2d, encoder.compressor[0]))
    if isinstance(encoder, Mono):
        rotated.hand_over(encoder.norm, *cast(list[nn.Conv2d], encoder.projects))


@torch.no_grad()
def fold(module: nn.Module, config: ModelConfig) -> None:
    for encoder in [each for each in module.modules() if isinstance(getattr(each, "vit", None), Vit)]:
        _rotate(encoder)
    for parent in list(module.modules()):
        for (name, first), (next_name, second) in pairwise(list(parent.named_children())):
            # A batch norm's variance need not fit FP16, so it may not reach the graph.
            if isinstance(first, _ConvNd) and isinstance(second, _BatchNorm):
                setattr(parent, name, fuse_conv_bn_eval(first, second, transpose=first.transposed))
                setattr(parent, next_name, nn.Identity())
            if isinstance(first, _ConvNd) and isinstance(second, InstanceNorm):
                first.bias = None
                setattr(parent, next_name, _InstanceNorm())
        if isinstance(encoding := getattr(parent, "pos_embd", None), PositionalEncodingFourier):
            side = config.camera.size // 8
            parent.pos_embd = _Fixed(encoding((2, side, side)))
        if isinstance(parent, Mlp):
            gate, up = parent.gate_up.weight.chunk(2)
            parent.gate_up.weight = nn.Parameter(torch.cat([gate, up / _HEADROOM]), requires_grad=False)
            parent.headroom *= _HEADROOM
    for parent in list(module.modules()):
        if isinstance(parent, Mono):
            merge_mono(parent)
        if isinstance(parent, CostVolume):
            merge_volume(parent)
