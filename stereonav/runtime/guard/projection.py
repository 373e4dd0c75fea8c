"""One disparity map in space: from pixels to odometry's frame and back, with the floor levelled."""

import math

import cv2
import numpy as np

from stereonav.runtime.interfaces import Calibration, Pose
from stereonav.runtime.poses import seen_from

_STRIDE = 2
_EDGE_STEP = 1.1  # Of the nearest disparity around a pixel to its own.
_BORDER = 3  # Pixels in which the matcher's windows hang over the image.
_MOST_PITCH = math.radians(4)
_SLOPE_ROWS = 16
_LEAST_FLOOR = 0.01  # Of the image.
_FLOOR_RANGE = 4.5
_AROUND = np.ones((7, 7), np.uint8)


class Projection:
    """Points are rows of x and y in odometry's frame and height above the floor."""

    def __init__(self, camera: Calibration, disparity: np.ndarray, pose: Pose) -> None:
        self._camera = camera
        self._disparity = np.nan_to_num(disparity, nan=-1.0)
        self._nearest = cv2.dilate(self._disparity, _AROUND)
        self._pose = pose
        self._reach = camera.fx * camera.baseline
        self.pitch = self._floor_pitch()

    def points(self, farthest: float) -> np.ndarray:
        camera, pose = self._camera, self._pose
        # At an outline the matcher blends near and far into points that hang in the air.
        usable = (self._disparity > self._reach / farthest) & (self._nearest < _EDGE_STEP * self._disparity)
        rows, columns = (_STRIDE * index for index in np.nonzero(usable[::_STRIDE, ::_STRIDE]))
        depth = self._reach / self._disparity[rows, columns].astype(float)
        down = (rows + 0.5 - camera.cy) / camera.fy * depth
        left = camera.baseline / 2 - (columns + 0.5 - camera.cx) / camera.fx * depth
        ahead = depth * math.cos(self.pitch) - down * math.sin(self.pitch)
        height = camera.mount_height - down * math.cos(self.pitch) - depth * math.sin(self.pitch)
        cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
        return np.column_stack([pose.x + cos * ahead - sin * left, pose.y + sin * ahead + cos * left, height])

    def beyond(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which points are in view, and how many metres past each the eye sees (NaN if unknown)."""
        camera = self._camera
        ahead, left = seen_from(self._pose, (points[:, 0], points[:, 1]))
        below = camera.mount_height - points[:, 2]
        depth = np.maximum(ahead * math.cos(self.pitch) + below * math.sin(self.pitch), 1e-6)
        down = below * math.cos(self.pitch) - ahead * math.sin(self.pitch)
        u = camera.cx + camera.fx * (camera.baseline / 2 - left) / depth
        v = camera.cy + camera.fy * down / depth
        in_both_eyes = (u - self._reach / depth >= _BORDER) & (u < camera.width - _BORDER)
        in_view = in_both_eyes & (v >= _BORDER) & (v < camera.height - _BORDER)
        # The nearest thing around the pixel, so that a point on an outline is not taken for seen through.
        nearest = self._nearest[v[in_view].astype(int), u[in_view].astype(int)]
        gap = np.full(len(points), np.nan)
        gap[in_view] = np.where(nearest < 0, np.nan, self._reach / np.maximum(nearest, 1e-3)) - depth[in_view]
        return in_view, gap

    def _floor_pitch(self) -> float:
        """How far the camera looks down, by the floor; zero if too little floor shows.

        A gait nods the camera, and 4° lifts the floor by 0.2 m at 3 m.
        """
        camera = self._camera
        above, middle, under = (
            self._disparity[start : start + camera.height - _SLOPE_ROWS]
            for start in (0, _SLOPE_ROWS // 2, _SLOPE_ROWS)
        )
        # On the floor, disparity grows at a known rate down the image; on a wall it does not grow.
        growth = camera.baseline / camera.mount_height * camera.fx / camera.fy * _SLOPE_ROWS
        level = (above > 0) & (np.abs(under - above - growth) < growth / 2)
        rows, columns = np.nonzero(level & (middle > self._reach / _FLOOR_RANGE))
        rays = (rows + _SLOPE_ROWS // 2 + 0.5 - camera.cy) / camera.fy
        sines = camera.mount_height * middle[rows, columns] / self._reach / np.hypot(1, rays)
        pitches = np.arcsin(np.minimum(sines, 1)) - np.arctan(rays)
        # The margin keeps both sides of the noise around a pitch at the limit; a box's top lies far outside.
        pitches = pitches[np.abs(pitches) < 1.5 * _MOST_PITCH]
        if len(pitches) < _LEAST_FLOOR * self._disparity.size:
            return 0.0
        return float(np.clip(np.median(pitches), -_MOST_PITCH, _MOST_PITCH))
