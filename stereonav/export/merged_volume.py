"""The cost volume's layers in forms that need fewer operations or less memory."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stereonav.model.volume import CostVolume, RawVolume, spread

# Which of a kernel's three taps are inside the volume at its first disparity, within it, and at its last.
_BY_DISPARITY = torch.tensor([[0.0, 1, 1], [1, 1, 1], [1, 1, 0]])
# The same for the columns. Before the first there is nothing of the right eye to leave out.
_BY_COLUMN = _BY_DISPARITY[1:]
# A tap's column minus its disparity lies within this of the centre's.
_REACH = 2


class _Stem(nn.Module):
    """The first two convolutions, without the raw volume.

    Three quarters of its channels are images in disguise: the left eye's are the same at every disparity, and
    the right eye's depend on column minus disparity. Their part of the 3-D convolution is a few 2-D ones.
    """

    case: Tensor
    sheared: Tensor

    def __init__(self, raw: RawVolume, mix: nn.Conv3d, blend: nn.Conv3d) -> None:
        super().__init__()
        assert mix.bias is not None
        self.raw, self.channels = raw, blend.out_channels
        # The bias of `mix` stops at the volume's faces, so it joins the left eye as a channel of ones.
        columns = torch.cat([mix.weight.flatten(1), mix.bias[:, None]], 1)
        kernel = torch.einsum("omdyx,mc->ocdyx", blend.weight, columns)
        cosines, left, right, ones = kernel.split([raw.groups, raw.projected, raw.projected, 1], 1)
        self.cosines, self.bias = nn.Parameter(cosines.contiguous()), blend.bias
        left = torch.einsum("ocdyx,kd->okcyx", torch.cat([left, ones], 1), _BY_DISPARITY)
        self.left = nn.Parameter(left.flatten(0, 1).contiguous())
        taps = torch.arange(3)
        shear = F.one_hot(taps - taps[:, None] + _REACH).float()
        right = torch.einsum("ocdyx,kd,jx,dxu->okjcyu", right, _BY_DISPARITY, _BY_COLUMN, shear)
        self.right = nn.Parameter(right.flatten(0, 2).contiguous())
        self._index(raw.disparities, raw.side)

    def _index(self, disparities: int, side: int) -> None:
        disparity, column = torch.arange(disparities)[:, None], torch.arange(side)
        case = (disparity > 0).long() + (disparity == disparities - 1)
        self.register_buffer("case", case.flatten())
        # A row holds its six cases one after another, each with a margin in which the kernel runs out.
        variant, match = case * len(_BY_COLUMN) + (column == side - 1), column - disparity + _REACH
        self.register_buffer("sheared", torch.where(match < 0, -1, variant * (side + _REACH) + match))

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        own = F.conv2d(F.pad(self.raw.project(left), (0, 0, 0, 0, 0, 1), value=1), self.left, padding=1)
        other = F.conv2d(F.pad(self.raw.project(right), (2 * _REACH, _REACH, 1, 1)), self.right)
        own, other = (each.unflatten(1, (self.channels, -1)) for each in (own, other))
        # Added first, the two are written as one volume.
        images = own.index_select(2, self.case) + spread(other.transpose(2, 3).flatten(3), self.sheared)
        return F.conv3d(self.raw.cosines(left, right), self.cosines, self.bias, padding=1) + images


class _Doubling(nn.Module):
    """A transposed convolution of kernel 4 and stride 2, as a plain one with eight times the outputs.

    Each 2×2×2 group of inputs gives the 2×2×2 outputs in its middle. That is a wide product, and needs no
    room for the 64 contributions of every input.
    """

    def __init__(self, up: nn.ConvTranspose3d) -> None:
        super().__init__()
        assert up.bias is not None
        # Along each axis, output `phase` takes tap 2·(1 − input) + phase.
        taps = up.weight.reshape(up.in_channels, up.out_channels, *(2,) * 6).flip(2, 4, 6)
        self.weight = nn.Parameter(taps.permute(1, 3, 5, 7, 0, 2, 4, 6).flatten(0, 3).contiguous())
        self.bias = nn.Parameter(up.bias.repeat_interleave(8))

    def forward(self, x: Tensor) -> Tensor:
        phases = F.conv3d(x, self.weight, self.bias, padding=1)
        sizes = phases.shape[2:]
        woven = phases.reshape(-1, 2, 2, 2, *sizes).permute(0, 4, 1, 5, 2, 6, 3)
        return woven.reshape(len(x), -1, *(2 * size for size in sizes))[:, :, 1:-1, 1:-1, 1:-1]


def _dense(depthwise: nn.Conv3d) -> nn.Conv3d:
    """TensorRT pads a depthwise layer's channels, in a copy of the volume that costs more than the zeros."""
    width = depthwise.in_channels
    dense = nn.Conv3d(width, width, depthwise.kernel_size, depthwise.stride)  # type: ignore[arg-type]
    dense.weight = nn.Parameter(depthwise.weight * torch.eye(width)[..., None, None, None])
    dense.bias = depthwise.bias
    return dense


def merge_volume(volume: CostVolume) -> None:
    """After its batch norms are folded."""
    mix, blend = volume.corr_stem[0], volume.corr_stem[1].get_submodule("conv")
    assert isinstance(volume.raw, RawVolume) and isinstance(mix, nn.Conv3d) and isinstance(blend, nn.Conv3d)
    volume.raw = _Stem(volume.raw, mix, blend)
    for name, layer in list(volume.named_modules()):
        if isinstance(layer, nn.ConvTranspose3d):
            volume.set_submodule(name, _Doubling(layer))
        if isinstance(layer, nn.Conv3d) and layer.groups > 1:
            volume.set_submodule(name, _dense(layer))
    volume.corr_stem[0] = nn.Identity()
    volume.corr_stem[1].set_submodule("conv", nn.Identity())
