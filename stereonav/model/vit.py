"""The vision transformer that all three encoders use, and the semantic and structure encoders."""

from collections.abc import Sequence
from functools import partial

import torch
from timm.layers import PatchEmbed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.config import ModelConfig, VitConfig
from stereonav.model.layers import GroupNorm, as_grid, as_tokens, conv, embedding, eyes, standardise
from stereonav.model.taps import tap

VIT_NORM = partial(nn.LayerNorm, eps=1e-6)


class Vit(nn.Module):
    """Positions cover the class token and the patches or, where there are registers, the patches alone."""

    def __init__(self, config: VitConfig, name: str, grid: int, registers: int = 0) -> None:
        super().__init__()
        self.name = name
        self.leading = 1 + registers
        self.patch_embed = PatchEmbed(None, config.patch, 3, config.width)
        self.cls_token = embedding(1, 1, config.width)
        self.reg_token = embedding(1, registers, config.width) if registers else None
        self.pos_embed = embedding(1, grid**2 + (not registers), config.width)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, config.mlp_ratio, True, init_values=1, norm_layer=VIT_NORM)  # type: ignore[arg-type]
            for _ in range(config.depth)
        )

    def positions(self) -> Tensor:
        return self.pos_embed

    def embed(self, pixels: Tensor) -> Tensor:
        x = self.patch_embed(pixels.to(self.cls_token.dtype))
        if self.reg_token is None:
            return torch.cat([self.cls_token.expand(x.shape[0], -1, -1), x], 1) + self.positions()
        leading = torch.cat([self.cls_token, self.reg_token], 1)
        return torch.cat([leading.expand(x.shape[0], -1, -1), x + self.positions()], 1)

    def forward(self, pixels: Tensor, layers: Sequence[int] = ()) -> list[Tensor]:
        """From standardised images, the patch tokens after each of `layers`, or else after the last."""
        x = self.embed(pixels)
        outputs = []
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index in (layers or [len(self.blocks) - 1]):
                outputs.append(x[:, self.leading :])
        return outputs


class SemanticEncoder(nn.Module):
    """The vision-language model's own encoder, on the right eye."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.grid = config.grid
        self.vit = Vit(config.semantic, "semantic", 2 * config.grid)
        joined, width = 4 * config.semantic.width, config.language.width
        self.projector = nn.Sequential(
            nn.LayerNorm(joined), nn.Linear(joined, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, frames: Tensor) -> Tensor:
        (patches,) = self.vit(standardise(eyes(frames)[:, 1]))
        pairs = patches.reshape(patches.shape[0], self.grid, 2, self.grid, -1)
        groups = pairs.transpose(2, 3).reshape(patches.shape[0], self.grid**2, -1)
        return tap("semantic.tokens", self.projector(groups))


class UnevenMaxPool(nn.Module):
    """Adaptive max pooling as gathers, since ONNX has no pool whose windows differ in size."""

    windows: Tensor

    def __init__(self, side: int, target: int) -> None:
        super().__init__()
        cells = torch.arange(target, device="cpu")
        first, last = cells * side // target, ((cells + 1) * side - 1) // target
        steps = torch.arange(int((last - first).max()) + 1, device="cpu")
        self.register_buffer("windows", torch.minimum(first + steps[:, None], last), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        for axis in (2, 3):
            x = x.index_select(axis, self.windows.flatten()).unflatten(axis, self.windows.shape).amax(axis)
        return x


class StructureEncoder(nn.Module):
    """DINOv2 on the left eye, which gets a black border instead of being resized."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        own, width = config.structure, config.language.width
        self.border = own.border
        self.side = (config.camera.size + 2 * own.border) // own.vit.patch
        self.vit = Vit(own.vit, "structure", self.side, own.registers)
        self.compressor = nn.Sequential(
            conv(own.vit.width, own.hidden, 1),
            GroupNorm(config.norm_groups, own.hidden),
            nn.SiLU(),
            conv(own.hidden, width, stride=2),
            GroupNorm(config.norm_groups, width),
            nn.SiLU(),
            UnevenMaxPool((self.side + 1) // 2, config.grid),
        )
        self.token_norm = nn.LayerNorm(width)

    def forward(self, frames: Tensor) -> Tensor:
        pixels = tap("structure.input", standardise(F.pad(eyes(frames)[:, 0], (self.border,) * 4)))
        (patches,) = self.vit(pixels)
        grid = self.compressor(as_grid(patches, self.side))
        return tap("structure.tokens", self.token_norm(as_tokens(grid)))
