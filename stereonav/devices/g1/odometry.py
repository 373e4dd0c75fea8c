"""The G1's own odometry. It only subscribes."""

import math
import time

from stereonav.devices.drivers import Odometry, OdometrySource
from stereonav.devices.g1.dds import Inbox, join
from stereonav.runtime.interfaces import Pose
from stereonav.runtime.settings import Settings


def attitude(w: float, x: float, y: float, z: float) -> tuple[float, float]:
    """Yaw, and the angle between the body's axis and the vertical. NaN unless this is a rotation."""
    if not 0.9 < math.hypot(w, x, y, z) < 1.1:
        return math.nan, math.nan
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return yaw, 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))


class G1Odometry(OdometrySource):
    def __init__(self, settings: Settings) -> None:
        network = join(settings.robot.interface)
        # The G1 publishes its odometry in the Go2's type. Any other type fails silently.
        from unitree_sdk2py.idl.unitree_go.msg.dds_ import SportModeState_

        self._inbox = Inbox(network, settings.robot.odometry_topic, SportModeState_, 1)
        self._inbox.wait(settings.robot.connect_timeout)

    def read(self) -> Odometry | None:
        for sample in self._inbox.take():
            yaw, tilt = attitude(*sample.imu_state.quaternion)
            # The robot leaves its stamps at zero, so the time is of arrival.
            return Odometry(time.monotonic(), Pose(sample.position[0], sample.position[1], yaw), tilt)
        return None
