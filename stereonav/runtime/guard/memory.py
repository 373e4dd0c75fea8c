"""The obstacles around the robot, in or out of view.

From 1.33 m up, a knee-high box sinks out of the picture 1.6 m before the robot gets to it.
"""

import numpy as np

from stereonav.runtime.guard.projection import Projection
from stereonav.runtime.interfaces import Pose

_CELL = np.array([0.05, 0.05, 0.1])
_LEAST_PER_CELL = 2
_FORGET_BEYOND = 4.0
_HIDDEN = 0.3  # Metres behind what the eye sees.
_VACATED = 0.4  # Metres in front of what the eye sees.
_UNCONFIRMED_SECONDS = 2.0
_TALL = 1.1
_FOOTPRINT = 0.3
_LEAST_VACATED = 6


class Memory:
    """`points` has one row per occupied cell: x, y, height, and the time when it was last seen."""

    def __init__(self) -> None:
        self.points = np.empty((0, 4))

    def update(self, view: Projection, fresh: np.ndarray, pose: Pose, time: float) -> None:
        kept = self.points[self._still_there(view, time)]
        kept = kept[np.hypot(kept[:, 0] - pose.x, kept[:, 1] - pose.y) < _FORGET_BEYOND]
        _, first, counts = np.unique(_cells(fresh), return_index=True, return_counts=True)
        fresh = fresh[first[counts >= _LEAST_PER_CELL]]
        points = np.vstack([np.column_stack([fresh, np.full(len(fresh), time)]), kept])
        self.points = points[np.unique(_cells(points), return_index=True)[1]]

    def _still_there(self, view: Projection, time: float) -> np.ndarray:
        """What the view has no better word on: it is out of the picture, hidden, or briefly unmatched."""
        in_view, gap = view.beyond(self.points)
        lapsed = in_view & np.isnan(gap) & (time - self.points[:, 3] > _UNCONFIRMED_SECONDS)
        keep = ~(lapsed | (gap > -_HIDDEN))
        # When a person steps aside, their legs go too, although the camera cannot look down to check.
        vacated = self.points[(lapsed | (gap > _VACATED)) & (self.points[:, 2] > _TALL)]
        if len(vacated) >= _LEAST_VACATED:
            unseen = np.flatnonzero(~in_view)
            dx, dy = (self.points[unseen, axis, None] - vacated[:, axis] for axis in (0, 1))
            keep[unseen] = np.count_nonzero(dx * dx + dy * dy < _FOOTPRINT**2, axis=1) < _LEAST_VACATED
        return keep


def _cells(points: np.ndarray) -> np.ndarray:
    """One integer per cell, which sorts far faster than rows do."""
    x, y, z = np.floor(points[:, :3] / _CELL).astype(np.int64).T
    return (x << 32) + (y << 8) + z
