"""Monocular features: Depth Anything's encoder and head, without its depth output."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.config import MonoConfig
from stereonav.model.layers import Resample, as_grid, as_tokens, conv, double
from stereonav.model.taps import tap
from stereonav.model.vit import VIT_NORM, Vit


class MonoVit(Vit):
    def __init__(self, config: MonoConfig, side: int) -> None:
        super().__init__(config.vit, "geometry.mono", config.trained_grid)
        self.trained_side, self.side = config.trained_grid, side

    def positions(self) -> Tensor:
        if self.pos_embed.shape[1] == 1 + self.side**2:
            return self.pos_embed
        # The checkpoint was trained with this factor, which samples elsewhere than resizing by size does.
        factor = (self.side + 0.1) / self.trained_side
        grid = as_grid(self.pos_embed[:, 1:].float(), self.trained_side)
        resized = as_tokens(F.interpolate(grid, scale_factor=factor, mode="bicubic"))
        return torch.cat([self.pos_embed[:, :1], resized.to(self.pos_embed.dtype)], 1)


class _Unit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv(width, width), conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.relu(self.conv1(F.relu(x))))


class _Refine(nn.Module):
    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        self.level = level
        self.resConfUnit1 = None if level == 4 else _Unit(width)
        self.resConfUnit2 = _Unit(width)
        self.out_conv = conv(width, width, 1)

    def forward(self, grid: Tensor, coarser: Tensor | None) -> Tensor:
        """The result is yet to be doubled: a 1×1 convolution commutes with that, and is cheaper first."""
        if self.resConfUnit1 is not None and coarser is not None:
            grid = double(coarser) + self.resConfUnit1(grid)
        return self.out_conv(tap(f"geometry.mono.unit{self.level}", self.resConfUnit2(grid)))


def _through(side: int, *sizes: int) -> Tensor:
    """The matrix of several linear resizings in a row."""
    matrix = torch.eye(side, device="cpu")[None]
    for size in sizes:
        matrix = F.interpolate(matrix, size, mode="linear", align_corners=True)
    return matrix[0]


class MonoOutput(nn.Module):
    def __init__(self, width: int, side: int, size: int) -> None:
        super().__init__()
        self.conv = conv(width, width // 2)
        # The network goes up to the image's size and down again; the product of the two skips the detour.
        self.resample = Resample(_through(2 * side, size, size // 4))

    def forward(self, x: Tensor) -> Tensor:
        return self.resample(self.conv(double(x)))


class Mono(nn.Module):
    """Standardised images to features at a quarter of their size."""

    def __init__(self, config: MonoConfig, size: int) -> None:
        super().__init__()
        self.layers, self.side = config.layers, size // config.vit.patch
        self.vit = MonoVit(config, self.side)
        self.norm = VIT_NORM(config.vit.width)
        finest, fine, _, coarsest = config.projections
        self.projects = nn.ModuleList(conv(config.vit.width, width, 1) for width in config.projections)
        self.resize_layers = nn.ModuleList(
            [
                nn.ConvTranspose2d(finest, finest, 4, 4),
                nn.ConvTranspose2d(fine, fine, 2, 2),
                nn.Identity(),
                conv(coarsest, coarsest, stride=2),
            ]
        )
        self.output: nn.Module = MonoOutput(config.features, 4 * self.side, size)
        self.scratch = nn.ModuleDict()
        for level, width in enumerate(config.projections, 1):
            self.scratch[f"layer{level}_rn"] = conv(width, config.features, bias=False)
            self.scratch[f"refinenet{level}"] = _Refine(config.features, level)

    def forward(self, pixels: Tensor) -> Tensor:
        wanted = sorted(set(self.layers))
        patches = dict(zip(wanted, self.vit(pixels, wanted), strict=True))
        path = None
        for index in reversed(range(4)):
            grid = as_grid(self.norm(patches[self.layers[index]]), self.side)
            grid = self.scratch[f"layer{index + 1}_rn"](self.resize_layers[index](self.projects[index](grid)))
            path = self.scratch[f"refinenet{index + 1}"](grid, path)
        return tap("geometry.mono.features", self.output(path))
