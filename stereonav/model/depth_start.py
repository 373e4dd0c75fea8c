"""The first stage of depth: a first disparity, and everything that the refinement steps read."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.config import DepthConfig, ModelConfig
from stereonav.model.layers import (
    GroupNorm,
    ResidualA,
    ResidualB,
    as_grid,
    batch_norm,
    conv,
    conv_bn_leaky,
    eyes,
)
from stereonav.model.taps import tap
from stereonav.model.volume import row_cosines


class Estimate(NamedTuple):
    """What a refinement step changes. The disparity is FP32, in pixels at a quarter of the image's size."""

    disparity: Tensor
    hidden4: Tensor
    hidden8: Tensor
    hidden16: Tensor


class Evidence(NamedTuple):
    """What a refinement step only reads. A context's last channel blends the two recurrent units.

    The tables are pixels × samples × channels: the samples as they are, then averaged in pairs.
    """

    context4: Tensor
    context8: Tensor
    context16: Tensor
    volume_table: Tensor
    cosine_table: Tensor


def _table(samples: Tensor) -> Tensor:
    return torch.cat([samples, samples[:, ::2] * 0.5 + samples[:, 1::2] * 0.5], 1)


class _ContextNet(nn.Module):
    def __init__(self, config: DepthConfig, mono: int) -> None:
        super().__init__()
        (narrow, middle), width = config.context_widths, config.hidden
        self.conv1 = conv(3, narrow, 7)
        self.norm1 = batch_norm(narrow)
        self.layer1, self.layer2, self.layer3, self.layer4, self.layer5 = (
            nn.Sequential(ResidualB(inputs, outputs, stride), ResidualB(outputs, outputs))
            for inputs, outputs, stride in (
                (narrow, narrow, 1),
                (narrow, middle, 2),
                (middle, width, 2),
                (width, width, 2),
                (width, width, 2),
            )
        )
        self.conv2 = conv_bn_leaky(width + mono, width)
        self.outputs04, self.outputs08 = (
            nn.ModuleList(nn.Sequential(ResidualB(width, width), conv(width, width)) for _ in range(2))
            for _ in range(2)
        )
        self.outputs16 = nn.ModuleList(conv(width, width) for _ in range(2))

    def forward(self, pixels: Tensor, mono: Tensor) -> dict[int, list[Tensor]]:
        x = self.layer3(self.layer2(self.layer1(F.relu(self.norm1(self.conv1(pixels))))))
        x4 = self.conv2(torch.cat([x, mono], 1))
        x8 = self.layer4(x4)
        scales = ((4, self.outputs04, x4), (8, self.outputs08, x8), (16, self.outputs16, self.layer5(x8)))
        return {scale: [head(x) for head in heads] for scale, heads, x in scales}


class DepthStart(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        own, width, volume = config.depth, config.language.width, config.geometry.volume
        self.grid, self.margin, self.channels = config.grid, config.volume_margin, volume
        self.decompressor = nn.Sequential(
            conv(width, 2 * width),
            nn.PixelShuffle(2),
            GroupNorm(config.norm_groups, width // 2),
            nn.SiLU(),
            conv(width // 2, width),
            nn.PixelShuffle(2),
            GroupNorm(config.norm_groups, width // 4),
            nn.SiLU(),
            conv(width // 4, 4 * volume * config.geometry.disparities),
            nn.PixelShuffle(2),
        )
        self.classifier = nn.Sequential(
            conv_bn_leaky(volume, volume // 2, dims=3),
            ResidualA(volume // 2, dims=3),
            conv(volume // 2, 1, own.classifier_kernel, dims=3),
        )
        self.cnet = _ContextNet(own, config.geometry.mono.features // 2)
        squeezed = max(own.hidden // 16, 1)
        self.cam = nn.Sequential(
            conv(own.hidden, squeezed, 1, bias=False), nn.ReLU(), conv(squeezed, own.hidden, 1, bias=False)
        )
        self.sam = conv(2, 1, 7, bias=False)

    def _context(self, x: Tensor) -> Tensor:
        def pooled(x: Tensor, *axes: int) -> list[Tensor]:
            return [x.float().mean(axes, keepdim=True).to(x.dtype), x.amax(axes, keepdim=True)]

        mean, peak = pooled(x, 2, 3)
        x = x * (self.cam(mean) + self.cam(peak)).sigmoid()
        return torch.cat([x, self.sam(torch.cat(pooled(x, 1), 1)).sigmoid()], 1)

    def forward(
        self, frames: Tensor, hidden: Tensor, filtered: Tensor, left4: Tensor, right4: Tensor, mono: Tensor
    ) -> tuple[Estimate, Evidence]:
        """`hidden` is the language model's output at the frame's tokens."""
        tokens = hidden.to(filtered.dtype).reshape(filtered.shape[0], self.grid**2, -1)
        batch, rows, columns, _ = filtered.shape
        inner = slice(self.margin, self.margin + columns)
        correction = self.decompressor(as_grid(tokens, self.grid))[:, :, inner, inner]
        volume = (filtered.permute(0, 3, 1, 2) + correction).reshape(batch, self.channels, -1, rows, columns)
        volume = tap("depth.volume", volume)
        scores = tap("depth.scores", self.classifier(volume))[:, 0].float()
        levels = torch.arange(scores.shape[1], dtype=scores.dtype, device=scores.device)
        disparity = tap("depth.initial", (scores.softmax(1) * levels[:, None, None]).sum(1, keepdim=True))

        # This branch was trained on 0…255, not on standardised images.
        heads = self.cnet(eyes(frames)[:, 0].to(mono.dtype), mono)
        states = [tap(f"depth.context{scale}.hidden", x).tanh() for scale, (x, _) in heads.items()]
        contexts = [
            self._context(tap(f"depth.context{scale}.input", x).relu()) for scale, (_, x) in heads.items()
        ]
        volume_table = _table(volume.permute(0, 3, 4, 2, 1).flatten(0, 2))
        cosine_table = _table(row_cosines(left4, right4, 1).reshape(-1, left4.shape[3], 1))
        return Estimate(disparity, *states), Evidence._make([*contexts, volume_table, cosine_table])
