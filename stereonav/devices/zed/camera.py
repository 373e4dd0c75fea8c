"""The ZED as a `Camera`: pairs from the camera process, each with the robot's pose at its exposure."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from stereonav.devices.host.mailbox import Mailbox, anonymous_file
from stereonav.devices.host.process_group import ProcessGroup
from stereonav.errors import InputError
from stereonav.runtime.interfaces import Calibration, Capture, Fault, Pose, RobotState
from stereonav.runtime.poses import ORIGIN, wrap

_SLOTS = 4
_ATTEMPTS = 8


def pair_shape(calibration: Calibration) -> tuple[int, int, int, int]:
    return 2, calibration.height, calibration.width, 4


def pair_mailbox(file: int, calibration: Calibration) -> Mailbox:
    return Mailbox(file, math.prod(pair_shape(calibration)), _SLOTS)


def pose_at(time: float, states: Iterable[RobotState]) -> Pose:
    """Interpolates between `states`, which come newest first; beyond them it takes the nearest."""
    later = None
    for state in states:
        if state.time <= time:
            if later is None:
                return state.pose
            a, b, share = state.pose, later.pose, (time - state.time) / (later.time - state.time)
            return Pose(
                a.x + share * (b.x - a.x),
                a.y + share * (b.y - a.y),
                wrap(a.yaw + share * wrap(b.yaw - a.yaw)),
            )
        later = state
    return later.pose if later else ORIGIN


class ZedCamera:
    """Any thread may use it, once `wait_until_ready` has returned."""

    calibration: Calibration

    def __init__(self, processes: ProcessGroup) -> None:
        svo = processes.settings.camera.svo
        if svo and not svo.is_file():
            raise InputError(f"there is no SVO file {svo}")
        self._processes = processes
        self._file = processes.own(anonymous_file("pairs"))
        self._kept: Capture | None = None
        processes.start("camera", "stereonav.devices.zed.process", pairs=self._file)

    def wait_until_ready(self) -> None:
        advice = "unplug the ZED, and plug it straight into a USB 3 port"
        self._first = self._processes.wait_until_ready(
            "camera", self._processes.settings.camera.open_timeout, advice
        )
        self.calibration = Calibration(**self._first.facts["calibration"])
        self._pairs = pair_mailbox(self._file, self.calibration)

    def latest_time(self) -> float:
        return self._notice()["exposed"]

    def latest(self) -> Capture:
        # A copy fails only if this thread was held up for as long as the camera takes to go round the ring.
        for _ in range(_ATTEMPTS):
            notice, kept = self._notice(), self._kept
            if kept and kept.time == notice["exposed"]:
                return kept
            if pixels := self._pairs.get(notice["number"]):
                left, right = np.frombuffer(pixels, np.uint8).reshape(pair_shape(self.calibration))
                pose = pose_at(notice["exposed"], self._processes.shared.states())
                self._kept = capture = Capture(left, right, notice["exposed"], pose)
                return capture
        raise Fault(
            "camera-failed", "frames are replaced before they can be read; the computer is overloaded"
        )

    def _notice(self) -> dict[str, Any]:
        self._processes.require_all_well()
        return (self._processes.shared.heartbeat("camera") or self._first).facts
