"""Real robots and cameras. A driver implements one of the classes named here; see docs/drivers.md."""

from stereonav.devices.drivers import Base, BaseStatus, Odometry, OdometrySource, StereoCamera, StereoPair
from stereonav.runtime.interfaces import Calibration, Fault, Pose, Velocity

__all__ = [
    "Base",
    "BaseStatus",
    "Calibration",
    "Fault",
    "Odometry",
    "OdometrySource",
    "Pose",
    "StereoCamera",
    "StereoPair",
    "Velocity",
]
