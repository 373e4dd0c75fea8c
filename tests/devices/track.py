"""The simulated G1's true pose, for the camera's stand-in in another process."""

import os
import struct

from stereonav.devices.host.camera import pose_at
from stereonav.devices.host.mailbox import Mailbox
from stereonav.runtime.interfaces import Pose, RobotState

ENTRY = struct.Struct("4d")
SLOTS = 256


class Track:
    def __init__(self, folder):
        file = os.open(folder / "track", os.O_RDWR | os.O_CREAT)
        self._mailbox = Mailbox(file, ENTRY.size, SLOTS)
        os.close(file)

    def add(self, time, pose):
        self._mailbox.put(ENTRY.pack(time, *pose))

    def at(self, time):
        count = self._mailbox.count
        entries = map(ENTRY.unpack, filter(None, map(self._mailbox.get, range(count, count - SLOTS, -1))))
        return pose_at(time, (RobotState(when, Pose(*pose)) for when, *pose in entries))
