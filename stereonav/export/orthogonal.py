"""Fixed orthogonal matrices that spread any one channel over all the others."""

import math

import numpy as np
import torch
from torch import Tensor


def signs(size: int) -> Tensor:
    """The same on every machine. With them, channels that move together cannot pile up in one output."""
    return torch.from_numpy(1 - 2 * (np.random.PCG64(size).random_raw(size) % 2).astype(np.float32))


def hartley(size: int) -> Tensor:
    """Its own inverse. Like a Hadamard matrix it has no large entry, but it exists in every size."""
    steps = torch.arange(size, dtype=torch.float64)
    angles = torch.outer(steps, steps) * (2 * math.pi / size)
    return ((angles.cos() + angles.sin()) / math.sqrt(size)).float()


def rotation(size: int) -> Tensor:
    return signs(size)[:, None] * hartley(size)


def rotation_about_ones(size: int) -> Tensor:
    """Keeps a row's mean as well as its length, so it passes through a LayerNorm that has no weights."""
    flips = signs(size)
    # The first row of a Hartley matrix is constant.
    return hartley(size) * (flips * flips[0]) @ hartley(size)
