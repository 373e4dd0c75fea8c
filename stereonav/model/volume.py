"""From stereo features to the filtered cost volume and the geometry tokens."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.config import GeometryConfig, ModelConfig
from stereonav.model.hourglass import Gate, Hourglass
from stereonav.model.layers import GroupNorm, ResidualA, as_tokens, conv, conv_bn_leaky, unit_length
from stereonav.model.taps import tap


def row_cosines(left: Tensor, right: Tensor, groups: int) -> Tensor:
    """Between every two pixels of a row: (batch · groups) × rows × left column × right column."""
    left, right = (
        unit_length(eye.reshape(-1, eye.shape[1] // groups, *eye.shape[2:]), 1) for eye in (left, right)
    )
    return left.permute(0, 2, 3, 1) @ right.transpose(1, 2)


class _MarginConv(nn.Conv2d):
    """A 3×3 convolution of stride 2 over an image with a wide margin of zeros, which it does not visit."""

    def __init__(self, inputs: int, outputs: int, side: int, margin: int) -> None:
        # Output o reads 2o − 1 … 2o + 1 of the image with its margin; the rest are the bias alone.
        first, total = margin // 2, side // 2 + margin
        last = min((margin + side) // 2, total - 1)
        super().__init__(inputs, outputs, 3, 2)
        self.inner = (margin + 1 - 2 * first, 2 * last + 2 - margin - side) * 2
        self.outer = (first, total - 1 - last) * 2

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        return (
            F.pad(F.conv2d(F.pad(x, self.inner), self.weight, stride=2), self.outer)
            + self.bias[:, None, None]
        )


def spread(rows: Tensor, index: Tensor) -> Tensor:
    """A volume read from each row of an image. `index` is disparities × columns, and −1 reads a zero."""
    read = F.pad(rows, (1, 0)).index_select(3, index.flatten() + 1)
    return read.unflatten(3, index.shape).transpose(2, 3)


class RawVolume(nn.Module):
    """At each disparity: the cosines between the eyes, the left eye's features, and those it meets."""

    shifted: Tensor
    band: Tensor

    def __init__(self, config: GeometryConfig, side: int) -> None:
        super().__init__()
        self.groups, self.projected = config.cosine_groups, config.projected
        self.disparities, self.side = config.disparities, side
        self.project = conv(config.feature_widths[0], config.projected, 1)
        columns = torch.arange(side, device="cpu")
        match = columns - torch.arange(config.disparities, device="cpu")[:, None]
        self.register_buffer("shifted", match.clamp(min=-1), persistent=False)
        self.register_buffer("band", torch.where(match < 0, -1, columns * side + match), persistent=False)

    def cosines(self, left: Tensor, right: Tensor) -> Tensor:
        rows = row_cosines(left, right, self.groups).reshape(left.shape[0], self.groups, self.side, -1)
        return spread(rows, self.band)

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        own = self.project(left).unsqueeze(2).expand(-1, -1, self.disparities, -1, -1)
        return torch.cat([self.cosines(left, right), own, spread(self.project(right), self.shifted)], 1)


class CostVolume(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        own, width, side = config.geometry, config.language.width, config.camera.size // 4
        self.raw: nn.Module = RawVolume(own, side)
        self.corr_stem = nn.Sequential(
            conv(own.cosine_groups + 2 * own.projected, own.volume, 1, dims=3),
            conv_bn_leaky(own.volume, own.volume, dims=3),
            ResidualA(own.volume, dims=3),
            ResidualA(own.volume, dims=3),
        )
        self.corr_feature_att = Gate(own.volume, own.feature_widths[0])
        self.cost_agg = Hourglass(own)
        stages = (
            _MarginConv(own.volume * own.disparities, width, side, config.volume_margin),
            conv(width, width, stride=2),
            conv(width, width, stride=2),
        )
        self.compressor = nn.Sequential(
            nn.Identity(),  # The checkpoint numbers the layers from 1.
            *(
                layer
                for stage in stages
                for layer in (stage, GroupNorm(config.norm_groups, width), nn.SiLU())
            ),
        )
        self.token_norm = nn.LayerNorm(width)

    def forward(
        self, left4: Tensor, right4: Tensor, left8: Tensor, left16: Tensor, left32: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The geometry tokens, and the filtered volume that depth starts from.

        That is rows × columns × (channels · disparities), as a GPU's compressor reads it, so it is made once.
        """
        stem = tap("geometry.volume.stem", self.corr_stem(self.raw(left4, right4)))
        gated = tap("geometry.volume.gated", self.corr_feature_att(stem, left4))
        filtered = self.cost_agg(gated, left8, left16, left32).permute(0, 3, 4, 1, 2).flatten(3)
        grid = self.compressor(filtered.permute(0, 3, 1, 2))
        return tap("geometry.tokens", self.token_norm(as_tokens(grid))), filtered
