"""Following an odometry source, and the process that does nothing else, for shadow mode."""

import math
import time

from stereonav.devices.drivers import BaseStatus, Odometry, OdometrySource
from stereonav.devices.host.child import Context
from stereonav.devices.host.shared_state import TICK
from stereonav.devices.registry import open_driver
from stereonav.errors import StereoNavError
from stereonav.runtime.interfaces import Fault, Pose, RobotState
from stereonav.runtime.safety.supervisor import require_continuous
from stereonav.runtime.settings import Settings

# In a longer silence the source may have restarted, and come back near the same pose by chance.
_LONGEST_GAP = 1.0
# For a driver that converts from another clock.
_CLOCK_ERROR = 0.05


def require_our_clock(stamp: float, driver: str) -> None:
    """A stamp from the wall clock lies years ahead, so its data would never go stale."""
    if not stamp <= time.monotonic() + _CLOCK_ERROR:
        raise StereoNavError(f"the {driver} driver gave the time {stamp}; it must be on time.monotonic()")


class OdometryTracker:
    """`epoch` goes up whenever the source's frame may have changed."""

    def __init__(self, settings: Settings, epoch: int = 0) -> None:
        self.epoch = epoch
        self._safety = settings.safety
        self._source: OdometrySource = open_driver(settings, "odometry")
        timeout = settings.robot.connect_timeout
        deadline = time.monotonic() + timeout
        while (first := self._read()) is None:
            if time.monotonic() > deadline:
                raise StereoNavError(f"the odometry driver gave nothing within {timeout:g} s")
            time.sleep(TICK)
        self._newest = first

    def state(self, status: BaseStatus) -> RobotState:
        if new := self._read():
            self.epoch += not self._continues(new)
            self._newest = new
        newest = self._newest
        return RobotState(newest.time, newest.pose, newest.tilt, status.ready, status.remote_input)

    def _read(self) -> RobotState | None:
        sample: Odometry | None = self._source.read()
        if sample is None:
            return None
        require_our_clock(sample.time, "odometry")
        return RobotState(sample.time, Pose(*sample.pose), sample.tilt)

    def _continues(self, new: RobotState) -> bool:
        old = self._newest
        try:
            require_continuous(old, new, self._safety)
        except Fault:
            return False
        finite = all(map(math.isfinite, (*old.pose, *new.pose)))
        return finite and new.time - old.time <= max(_LONGEST_GAP, self._safety.odometry_timeout)


def track(context: Context) -> OdometryTracker:
    """A process that follows another has not seen what happened in between."""
    return OdometryTracker(context.settings, context.shared.epoch() + 1)


def run(context: Context) -> None:
    odometry = track(context)
    while not context.leaving():
        context.shared.publish(odometry.state(BaseStatus()), odometry.epoch)
        context.shared.beat("ready")
        time.sleep(TICK)
