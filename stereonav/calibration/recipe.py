"""How one layer's input is shifted and scaled before it is rounded. The layer's weights and bias undo it.

Centring removes what all tokens share, and a gain for each channel moves loud ones into the weights
(SmoothQuant). Only steps that TensorRT fuses into a pass that it makes anyway are used.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from stereonav.calibration.layers import Layer, constant
from stereonav.calibration.statistics import TINY, Statistics, floored

LEVELS = 127
# A token that is divided by its own peak ends within ±1, where FP16 is fine enough for these steps.
TOKEN_STEP = 2.0**-7
# What zero may be rounded to, in steps below the middle. After a GELU hardly anything is negative.
_OFFSETS = (0, 64, 96, 112)
# New scenes go beyond what calibration saw, and clipping costs far more than a coarser step.
_HEADROOM = 1.25
_MOST_SMOOTHING = 64
# With weights in steps of about this size, a per-token layer's input is smaller than its output.
_WEIGHT_STEP = 2.0**-8
_SCALE_EXPONENTS = (-12, 4)
# Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits, each input offset by 128.
# Two weights that add up to no more than the first never saturate, which tokens that fill the range need.
# Under a static scale inputs are seldom near its ends, and the second is enough.
_PAIR_LEVELS_PER_TOKEN, _PAIR_LEVELS = 127, 170


@dataclass(frozen=True)
class Recipe:
    """The layer sees (x − centre) · gain in steps of `scale`. `error` is a typical output's, relative.

    With an `offset`, each token is first divided by its own peak, and zero becomes that many steps below the
    middle. Nothing is ever clipped then, and one huge token does not coarsen the others.
    `reach` is what a squared error in each input channel adds to the square of `error`.
    """

    centre: Tensor | None
    gain: Tensor
    scale: float
    offset: int | None
    error: float
    reach: Tensor

    @property
    def shift(self) -> Tensor:
        return torch.zeros_like(self.gain) if self.centre is None else -self.centre * self.gain

    def clipping(self, rows: Tensor) -> float:
        """The squared relative error in the output, summed over `rows`, from values beyond INT8's range."""
        if self.offset is not None:
            return 0.0
        gain, shift, reach = (each.to(rows.device) for each in (self.gain, self.shift, self.reach))
        beyond = softshrink(torch.addcmul(shift, rows, gain), LEVELS * self.scale)
        return float(beyond.square_().sum(0) / gain.square() @ reach)


def weight_steps(values: Tensor, per_token: bool) -> Tensor:
    """For weights by output, then input: the least step of each output that clips none."""
    pairs = values[:, ::2] + values[:, 1::2]
    largest, largest_pair = (each.abs().flatten(1).amax(1) for each in (values, pairs))
    return torch.maximum(
        largest / LEVELS, largest_pair / (_PAIR_LEVELS_PER_TOKEN if per_token else _PAIR_LEVELS)
    )


def centred_weight(layer: Layer, weight: Tensor) -> Tensor:
    """By output, then input, and without what meets only a constant: a LayerNorm's output has a fixed sum."""
    if layer.is_conv:
        return weight
    if layer.norm is None or not (gain := constant(layer.norm, 1)).all():
        return weight.T
    unused = torch.nn.functional.normalize(gain.abs().min() / gain, dim=0)
    return weight.T - torch.outer(unused @ weight, unused)


class _Noise:
    """Predicts a layer's error, taking every rounding as uniform noise and the channels as independent."""

    def __init__(self, layer: Layer, seen: Statistics) -> None:
        self._seen, weight = seen, centred_weight(layer, layer.weight())
        self._weight = weight.reshape(*weight.shape[:2], -1)
        power = self._weight.square().sum((0, 2))
        self._output = max(float(floored(seen.typical).square() @ power), TINY)
        self._reach = power / self._output

    def _smoothed(self, loudness: Tensor, per_token: bool) -> tuple[Tensor, Tensor]:
        """A gain that splits each channel's loudness evenly between input and weights, and their steps."""
        gain = (floored(self._reach.sqrt()) / floored(loudness)).sqrt()
        gain = (gain / gain.median()).clamp(1 / _MOST_SMOOTHING, _MOST_SMOOTHING)
        return gain, weight_steps(self._weight / gain[:, None], per_token)

    def _error(self, gain: Tensor, step: float, steps: Tensor) -> float:
        energy = (self._seen.typical * gain).square().sum() * self._weight.shape[2]
        noise = step**2 * self._reach @ gain**-2 + energy * steps.square().sum() / self._output
        return math.sqrt(noise / 12)

    def fixed(self, centre: Tensor | None, headroom: float) -> Recipe:
        peaks = self._seen.peak(0 if centre is None else centre)
        gain, steps = self._smoothed(peaks, per_token=False)
        step = max(float((peaks * gain).max()) * headroom, TINY**0.25) / LEVELS
        # Only the product of the two steps is given. Made alike, both stay far from the ends of FP16's range.
        exponent = round(math.log2(max(step * float(steps.median()), TINY)) / 2)
        scale = 2.0 ** min(max(exponent, _SCALE_EXPONENTS[0]), _SCALE_EXPONENTS[1])
        return Recipe(centre, gain * scale / step, scale, None, self._error(gain, step, steps), self._reach)

    def per_token(self, centred: bool) -> Recipe:
        seen = self._seen
        gain, steps = self._smoothed(seen.typical if centred else seen.prominence, per_token=True)
        rows = (seen.sample - seen.mean * centred) * gain
        low, high = rows.aminmax(dim=1)

        def step(offset: int) -> float:
            return float(torch.maximum(high / (LEVELS + offset), -low / (LEVELS - offset)).mean())

        offset = 0 if centred else min(_OFFSETS, key=step)
        error = self._error(gain, step(offset), steps)
        gain = gain * max(float(steps.median()), TINY) / _WEIGHT_STEP
        return Recipe(seen.mean if centred else None, gain, TOKEN_STEP, offset, error, self._reach)


def choose_recipe(layer: Layer, seen: Statistics) -> Recipe:
    noise = _Noise(layer, seen)
    if layer.is_conv:
        # It pads with zeros, which centring would move, and mixes pixels, which must share a step.
        return noise.fixed(None, _HEADROOM)
    if layer.norm is not None:
        # Every token has the same length, so a new scene hardly goes beyond the old ones.
        return noise.fixed(seen.mean, 1)
    return min(noise.per_token(False), noise.per_token(True), key=lambda recipe: recipe.error)
