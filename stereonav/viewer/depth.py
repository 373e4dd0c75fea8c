"""Depth for the viewer. A recording holds none, so it is computed from the frames."""

from typing import Protocol

import numpy as np

from stereonav.config import CameraConfig
from stereonav.errors import InputError
from stereonav.policy.decision import depth_in_metres
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes import Episode
from stereonav.runtime.guard.matching import Matcher
from stereonav.runtime.interfaces import Calibration
from stereonav.sim.render import ZED_MINI


class DepthSource(Protocol):
    """`title` says where the depth comes from, and what it assumes."""

    title: str

    def __call__(self, step: int, left: np.ndarray, right: np.ndarray) -> np.ndarray | None:
        """Metres for the left eye, not finite where unknown. It is given every step, in order."""


def likely_baseline(episode: Episode, camera: CameraConfig) -> float:
    """Where no log says: a robot had a ZED Mini, and the demo policy or a data set the training camera."""
    if episode.log and episode.log.start and (lens := episode.log.start.calibration):
        return lens.baseline
    on_zed = episode.log and not episode.log.header.notice
    return ZED_MINI.baseline if on_zed else camera.baseline


class MatchedDepth:
    """Frames have the training camera's field of view, whatever their size."""

    def __init__(self, baseline: float) -> None:
        self.title = f"Depth: stereo matcher, {baseline:g} m baseline"
        self._baseline = baseline
        self._matchers: dict[tuple[int, int], Matcher | None] = {}

    def __call__(self, step: int, left: np.ndarray, right: np.ndarray) -> np.ndarray | None:
        size = left.shape[1], left.shape[0]
        if size not in self._matchers:
            self._matchers[size] = self._matcher(*size)
        if (matcher := self._matchers[size]) is None:
            self.title = "No depth: frames too small; give --bundle"
            return None
        return depth_in_metres(matcher(left, right).disparity, matcher.camera.fx, self._baseline)

    def _matcher(self, width: int, height: int) -> Matcher | None:
        focal = CameraConfig(size=width).focal
        lens = Calibration(
            width, height, focal, focal, width / 2, height / 2, self._baseline, ZED_MINI.mount_height
        )
        try:
            return Matcher(lens)
        except InputError:
            return None


class NetworkDepth:
    """Each depth costs a whole decision, so only one frame in `every` gets one."""

    def __init__(self, policy: Policy, baseline: float, every: int) -> None:
        model = "demo policy" if policy.config.demo else "network"
        self.title = f"Depth: {model} ({policy.precision}), {baseline:g} m baseline"
        self._policy, self._baseline, self._every = policy, baseline, every

    def __call__(self, step: int, left: np.ndarray, right: np.ndarray) -> np.ndarray | None:
        self._policy.observe(left, right)
        return None if step % self._every else self._policy.decide(depth=True, baseline=self._baseline).depth
