"""A layer's new constants. They are worked out once, from FP32, for the graphs of every precision."""

from typing import NamedTuple

import torch
from torch import Tensor

from stereonav.calibration.layers import Layer
from stereonav.calibration.recipe import Recipe, centred_weight, weight_steps


class Weights(NamedTuple):
    """`values` are INT8, by output and then input. `scales` and `bias` have an element for each output."""

    values: Tensor
    scales: Tensor
    bias: Tensor


def _in_fp16(steps: Tensor) -> Tensor:
    """Rounded up, so that FP16 holds them exactly and none clips a weight."""
    rounded = steps.half()
    return torch.where(rounded <= steps, rounded.nextafter(rounded.new_tensor(torch.inf)), rounded).float()


def quantised(layer: Layer, recipe: Recipe, mean: Tensor) -> list[Weights]:
    """For each of the layer's nodes. `mean` is the input's."""
    weight, bias = layer.weight(), layer.bias()
    trailing = (..., None, None) if layer.is_conv else (...,)
    values = centred_weight(layer, weight) / recipe.gain[trailing]
    scales = _in_fp16(weight_steps(values, per_token=recipe.offset is not None))
    values = values.div_(scales[:, None][trailing]).round_()
    if not layer.is_conv:
        # The mean input keeps its exact output, which undoes the centring and much of the weights' rounding.
        bias = bias + mean @ weight - values @ (mean * recipe.gain + recipe.shift) * scales
    parts = (each.split(layer.widths) for each in (values.to(torch.int8), scales, bias))
    return [Weights(*part) for part in zip(*parts, strict=True)]
