"""A ray caster for rectified stereo pairs, with true depth."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

from stereonav.config import CameraConfig
from stereonav.runtime.interfaces import Calibration, Pose
from stereonav.sim.rooms import CEILING, Room

MOUNT_HEIGHT = 1.33
ZED_MINI = Calibration(672, 376, 354.0, 354.0, 336.0, 188.0, 0.063, MOUNT_HEIGHT)

_TEXELS = 512
_TEXELS_PER_METRE = 128.0
_BLUR_LEVELS = 8
_CONTRAST = 0.1
_SHADE = (0.8, 0.66, 1.0)  # Of faces across x, y and z.
_FIRST_CRATE = 3


class Rendering(NamedTuple):
    """`depth` is the left eye's, in metres along its axis."""

    left: np.ndarray
    right: np.ndarray
    depth: np.ndarray


def training_calibration(camera: CameraConfig) -> Calibration:
    """The ideal camera that a model was trained with."""
    centre = camera.size / 2
    return Calibration(
        camera.size, camera.size, camera.focal, camera.focal, centre, centre, camera.baseline, MOUNT_HEIGHT
    )


def render(room: Room, pose: Pose, calibration: Calibration, pitch: float = 0.0) -> Rendering:
    """RGB images from eyes on either side of `pose`. A positive `pitch` looks down."""
    c = calibration
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    right = (sin, -cos, 0.0)
    down = (-cos * math.sin(pitch), -sin * math.sin(pitch), -math.cos(pitch))
    ahead = (cos * math.cos(pitch), sin * math.cos(pitch), -math.sin(pitch))
    axes = np.array([right, down, ahead])
    lens = (float(c.fx), float(c.fy), float(c.cx), float(c.cy))
    images = np.empty((2, c.height, c.width, 3), np.uint8)
    depths = np.empty((2, c.height, c.width), np.float32)
    for image, depth, side in zip(images, depths, (-c.baseline / 2, c.baseline / 2), strict=True):
        eye = (pose.x + side * sin, pose.y - side * cos, float(c.mount_height))
        _cast(eye, axes, lens, room.size, room.crates, room.colours, _texture(), image, depth)
    return Rendering(images[0], images[1], depths[0])


@cache
def _texture() -> np.ndarray:
    """Tiling noise with detail at every scale, and copies blurred by 2, 4, 8, ... texels against aliasing."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(_TEXELS), np.fft.fftfreq(_TEXELS)))
    spectrum = np.fft.rfft2(np.random.default_rng(0).normal(size=(_TEXELS, _TEXELS)))
    spectrum *= frequency / (frequency**2 + 0.01**2)
    blurs = [np.exp(-((2 * frequency * 2**level) ** 2)) for level in range(_BLUR_LEVELS)]
    levels = np.stack([np.fft.irfft2(spectrum * blur) for blur in blurs])
    return (1 + _CONTRAST * levels / levels[0].std()).astype(np.float32)


@njit(cache=True, inline="always")
def _grain(texture: np.ndarray, level: int, a: float, b: float) -> float:
    # The offset keeps coordinates positive, so that truncation rounds down.
    a, b = a * _TEXELS_PER_METRE + _TEXELS, b * _TEXELS_PER_METRE + _TEXELS
    i, j = int(a), int(b)
    p, q = a - i, b - j
    i0, i1, j0, j1 = i % _TEXELS, (i + 1) % _TEXELS, j % _TEXELS, (j + 1) % _TEXELS
    near = texture[level, i0, j0] * (1 - q) + texture[level, i0, j1] * q
    far = texture[level, i1, j0] * (1 - q) + texture[level, i1, j1] * q
    return near * (1 - p) + far * p


@njit(cache=True, inline="always")
def _first_hit(
    eye: tuple[float, float, float],
    ray: tuple[float, float, float],
    size: tuple[float, float],
    crates: np.ndarray,
) -> tuple[float, int, int]:
    """The distance in lengths of `ray`, the axis that the face lies across, and the row of its colour."""
    ix, iy, iz = 1 / (ray[0] + 1e-12), 1 / (ray[1] + 1e-12), 1 / (ray[2] + 1e-12)
    tx = ((size[0] if ix > 0 else 0.0) - eye[0]) * ix
    ty = ((size[1] if iy > 0 else 0.0) - eye[1]) * iy
    tz = ((CEILING if iz > 0 else 0.0) - eye[2]) * iz
    t = min(tx, ty, tz)
    axis = 2 if t == tz else 0 if t == tx else 1
    surface = 2 if axis < 2 else 1 if iz > 0 else 0
    for k in range(len(crates)):
        x0, x1 = (crates[k, 0] - eye[0]) * ix, (crates[k, 2] - eye[0]) * ix
        y0, y1 = (crates[k, 1] - eye[1]) * iy, (crates[k, 3] - eye[1]) * iy
        z0, z1 = -eye[2] * iz, (crates[k, 4] - eye[2]) * iz
        tx, ty, tz = min(x0, x1), min(y0, y1), min(z0, z1)
        enter = max(tx, ty, tz)
        if 0 < enter < min(t, max(x0, x1), max(y0, y1), max(z0, z1)):
            t, surface = enter, _FIRST_CRATE + k
            axis = 2 if enter == tz else 0 if enter == tx else 1
    return t, axis, surface


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _cast(
    eye: tuple[float, float, float],
    axes: np.ndarray,
    lens: tuple[float, float, float, float],
    size: tuple[float, float],
    crates: np.ndarray,
    colours: np.ndarray,
    texture: np.ndarray,
    image: np.ndarray,
    depth: np.ndarray,
) -> None:
    fx, fy, cx, cy = lens
    for row in range(image.shape[0]):
        v = (row + 0.5 - cy) / fy
        for column in range(image.shape[1]):
            u = (column + 0.5 - cx) / fx
            ray = (
                u * axes[0, 0] + v * axes[1, 0] + axes[2, 0],
                u * axes[0, 1] + v * axes[1, 1] + axes[2, 1],
                u * axes[0, 2] + v * axes[1, 2] + axes[2, 2],
            )
            t, axis, surface = _first_hit(eye, ray, size, crates)
            x, y, z = eye[0] + t * ray[0], eye[1] + t * ray[1], eye[2] + t * ray[2]
            footprint, level = t / fx * _TEXELS_PER_METRE, 0
            while footprint > 1 and level < _BLUR_LEVELS - 1:
                footprint, level = footprint / 2, level + 1
            light = _SHADE[axis] * _grain(texture, level, y if axis == 0 else x, y if axis == 2 else z)
            for channel in range(3):
                image[row, column, channel] = min(max(colours[surface, channel] * light, 0.0), 255.0)
            depth[row, column] = t
