"""The monocular head with its runs of linear layers multiplied out, so that no large map is made twice."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.model.mono import Mono, MonoOutput

# Tensor cores take channels in eights.
_EXTRA_CHANNELS = 8


def _widened_by_ones(project: nn.Conv2d) -> nn.Conv2d:
    """With further outputs, of which the first is one everywhere."""
    assert project.bias is not None
    wide = nn.Conv2d(project.in_channels, project.out_channels + _EXTRA_CHANNELS, 1)
    wide.weight = nn.Parameter(F.pad(project.weight, (0,) * 7 + (_EXTRA_CHANNELS,)))
    wide.bias = nn.Parameter(torch.cat([project.bias, torch.eye(_EXTRA_CHANNELS)[0]]))
    return wide


def _enlarge_and_mix(enlarge: nn.ConvTranspose2d, mix: nn.Conv2d) -> nn.ConvTranspose2d:
    """One layer for the two: a coarse pixel's patch, with the ring around it that the 3×3 kernel reaches.

    The first one's bias stops at the image's edge, so it becomes the weight of a channel of ones.
    """
    assert enlarge.bias is not None
    patches = F.pad(enlarge.weight, (0,) * 7 + (_EXTRA_CHANNELS,))
    patches[enlarge.in_channels] = enlarge.bias[:, None, None]
    stride = enlarge.stride[0]
    both = nn.ConvTranspose2d(len(patches), mix.out_channels, stride + 2, stride, 1, bias=False)
    both.weight = nn.Parameter(F.conv2d(patches, mix.weight, padding=2))
    return both


class _ResampledConvolution(nn.Module):
    """A 1×1 convolution, doubling, a 3×3 convolution and a resampling, without the doubled image.

    For each of the kernel's three rows, all that happens along the height is one matrix. So it is for the
    columns, and what is left between the two is a convolution over those three rows. The channels stay last,
    as a GPU keeps them, which saves it three transposes.
    """

    down: Tensor
    across: Tensor
    offset: Tensor

    def __init__(self, mix: nn.Conv2d, output: MonoOutput) -> None:
        super().__init__()
        assert isinstance(output.conv, nn.Conv2d) and mix.bias is not None
        resampling = output.resample.matrix
        doubled, side = len(resampling), len(resampling) // 2
        doubling = F.interpolate(torch.eye(side)[None], doubled, mode="linear", align_corners=True)[0]
        taps = F.pad(doubling, (1, 1)).unfold(1, doubled, 1) @ resampling
        self.register_buffer("down", taps.permute(2, 1, 0).flatten(0, 1).contiguous())
        self.register_buffer("across", taps.flatten(0, 1).T.contiguous())
        weight = torch.einsum("omyx,mc->xocy", output.conv.weight, mix.weight.flatten(1))
        self.weight = nn.Parameter(weight.flatten(0, 1)[..., None].contiguous())
        # The first bias stops at the image's edge, so the two come to a map.
        offset = output(mix.bias[None, :, None, None].expand(-1, -1, side, side))
        self.register_buffer("offset", offset[0].permute(1, 2, 0).contiguous())

    def forward(self, x: Tensor) -> Tensor:
        images, channels, _, side = x.shape
        rows = (self.down @ x.permute(0, 2, 3, 1).flatten(2)).unflatten(2, (side, channels))
        columns = F.conv2d(rows.permute(0, 3, 1, 2), self.weight, stride=(3, 1)).permute(0, 2, 3, 1)
        pixels = self.across @ columns.reshape(-1, 3 * side, len(self.weight) // 3)
        return (pixels.unflatten(0, (images, -1)) + self.offset).permute(0, 3, 1, 2)


def merge_mono(mono: Mono) -> None:
    for index, enlarge in enumerate(list(mono.resize_layers)):
        project, mix = mono.projects[index], mono.scratch[f"layer{index + 1}_rn"]
        if isinstance(enlarge, nn.ConvTranspose2d):
            assert isinstance(project, nn.Conv2d) and isinstance(mix, nn.Conv2d)
            mono.projects[index] = _widened_by_ones(project)
            mono.resize_layers[index] = _enlarge_and_mix(enlarge, mix)
            mono.scratch[f"layer{index + 1}_rn"] = nn.Identity()
    finest = mono.scratch["refinenet1"]
    assert isinstance(mono.output, MonoOutput) and isinstance(finest.out_conv, nn.Conv2d)
    mono.output = _ResampledConvolution(finest.out_conv, mono.output)
    finest.out_conv = nn.Identity()
