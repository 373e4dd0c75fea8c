"""What a tensor's channels have held, in memory that does not grow with the data."""

import torch
from torch import Tensor

_SAMPLED_ROWS = 128
# Of a call's rows, about this many are enough for the moments. The range is taken over all.
_MOMENT_ROWS = 1024
TINY = 1e-20


class Statistics:
    """`sample` holds rows drawn evenly from all that were added."""

    def __init__(self, channels: int) -> None:
        self.count = 0
        self.mean, self._absolute, self._fourths = torch.zeros(3, channels)
        self.low, self.high = torch.full((channels,), torch.inf), torch.full((channels,), -torch.inf)
        self.sample, self._lots = torch.empty(0, channels), torch.empty(0)
        self._random = torch.Generator().manual_seed(0)

    @property
    def typical(self) -> Tensor:
        """The deviation of a normal variable with this mean distance, which a few huge tokens hardly move."""
        return self._absolute / self.count * (torch.pi / 2) ** 0.5

    @property
    def prominence(self) -> Tensor:
        """How near each channel tends to come to its row's peak."""
        return (self._fourths / self.count) ** 0.25

    def peak(self, centre: Tensor | float = 0) -> Tensor:
        return torch.maximum(self.high - centre, centre - self.low)

    def add(self, rows: Tensor) -> None:
        """`rows` may be on a GPU, and only their summary leaves it."""
        self.low = torch.minimum(self.low, rows.amin(0).cpu())
        self.high = torch.maximum(self.high, rows.amax(0).cpu())
        lots, drawn = torch.rand(len(rows), generator=self._random).sort()
        rows = rows[drawn[:_MOMENT_ROWS].to(rows.device)]
        self.count += len(rows)
        self.mean += (rows.mean(0).cpu() - self.mean) * (len(rows) / self.count)
        self._absolute += (rows - self.mean.to(rows.device)).abs_().sum(0).cpu()
        shares = rows / rows.abs().amax(1, keepdim=True).clamp(min=TINY)
        self._fourths += shares.square_().square_().sum(0).cpu()
        lots, kept = torch.cat([self._lots, lots[:_SAMPLED_ROWS]]).sort()
        self.sample = torch.cat([self.sample, rows[:_SAMPLED_ROWS].cpu()])[kept[:_SAMPLED_ROWS]]
        self._lots = lots[:_SAMPLED_ROWS]


def floored(values: Tensor) -> Tensor:
    """A channel that was silent in calibration may speak later, so it is not taken at its word."""
    return values.clamp(min=max(float(values.median()) / 4, float(values.mean()) / 64, TINY))
