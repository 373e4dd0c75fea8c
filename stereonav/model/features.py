"""Stereo features: a pyramid over each eye, joined with the monocular features."""

from typing import NamedTuple

import torch
from timm.models.edgenext import CrossCovarianceAttn, EdgeNeXt, SplitTransposeBlock
from torch import Tensor, nn

from stereonav.config import ModelConfig
from stereonav.model.layers import (
    ResidualA,
    ResidualB,
    conv,
    eyes,
    standardise,
    unit_length,
    up,
    with_instance_norm,
)
from stereonav.model.mono import Mono
from stereonav.model.taps import tap


class Features(NamedTuple):
    """The number is how many times smaller than the image a map is."""

    left4: Tensor
    right4: Tensor
    left8: Tensor
    left16: Tensor
    left32: Tensor
    mono: Tensor


class _ChannelAttention(CrossCovarianceAttn):
    """timm's layer normalises over thousands of pixels in the input's type, which overflows FP16."""

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.qkv(x).transpose(1, 2).unflatten(1, (3 * self.num_heads, -1)).chunk(3, 1)
        cosines = unit_length(queries, 3) @ unit_length(keys, 3).transpose(2, 3)
        mixed = (cosines * self.temperature).softmax(3) @ values
        return self.proj(mixed.flatten(1, 2).transpose(1, 2))


class _Merge(nn.Module):
    def __init__(self, coarse: int, skip: int) -> None:
        super().__init__()
        self.conv1 = with_instance_norm(up(coarse, skip))
        self.conv2 = ResidualA(2 * skip, dims=2)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.conv2(torch.cat([self.conv1(coarse), skip], 1))


class StereoFeatures(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        own = config.geometry
        self.mono = Mono(own.mono, config.camera.size)
        backbone = EdgeNeXt(
            num_classes=0,
            dims=own.pyramid_widths,
            depths=own.pyramid_depths,
            global_block_counts=own.pyramid_global_blocks,
            heads=(own.pyramid_heads,) * 4,
        )
        self.stem, self.stages = backbone.stem, backbone.stages
        for block in list(self.stages.modules()):
            if isinstance(block, SplitTransposeBlock):
                block.xca = _ChannelAttention(block.xca.proj.in_features, own.pyramid_heads, qkv_bias=True)
        e4, e8, e16, _ = own.pyramid_widths
        f4, f8, f16, f32 = own.feature_widths
        self.deconv32_16, self.deconv16_8, self.deconv8_4 = _Merge(f32, e16), _Merge(f16, e8), _Merge(f8, e4)
        self.conv4 = nn.Sequential(
            with_instance_norm(conv(f4, f4, bias=False)),
            ResidualB(f4, f4, instance=True),
            ResidualB(f4, f4, instance=True),
        )

    def forward(self, frames: Tensor) -> Features:
        pixels = standardise(eyes(frames).flatten(0, 1)).to(self.mono.norm.weight.dtype)
        mono = self.mono(pixels)
        e4 = self.stages[0](self.stem(pixels))
        e8 = self.stages[1](e4)
        e16 = self.stages[2](e8)
        f32 = tap("geometry.features32", self.stages[3](e16))
        f16 = tap("geometry.features16", self.deconv32_16(f32, e16))
        f8 = tap("geometry.features8", self.deconv16_8(f16, e8))
        f4 = tap("geometry.features4", self.conv4(torch.cat([self.deconv8_4(f8, e4), mono], 1)))
        return Features(f4[::2], f4[1::2], f8[::2], f16[::2], f32[::2], mono[::2])
