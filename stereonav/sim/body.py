"""A walking robot that follows velocities as loosely as a G1 does, and its odometry."""

import math
import random
from collections import deque

from stereonav.runtime.interfaces import Pose, Velocity
from stereonav.runtime.poses import compose
from stereonav.sim.rooms import ROBOT_RADIUS, Room

TICK = 0.01
COMMAND_LIFE = 1.0

_LAG = 0.2
# StereoNav's authors ask a G1 for 0.375 m at 0.25 m/s to get 0.25 m, and for 20° at 0.5 rad/s to get 15°.
# A dead band and a gain reproduce both; the lag and the noise are guesses.
_DEAD_BAND = Velocity(0.04, 0.04, 0.06)
_GAIN = Velocity(0.8, 0.8, 0.85)
_GAIN_SPREAD = 0.1
_ODOMETRY_SCALE_ERROR = 0.01
_HEADING_DRIFT = 0.003  # Radians per square root of a metre walked.
_JITTER = 0.001  # Metres and radians.
_ORIGIN_RANGE = 50.0
_CONTACT_ENDS = 0.05


class Body:
    """`pose` is the truth, in the room's frame. An obstacle stops the body dead: it does not slide.

    `track` has the truth and the odometry at each tick, for the last `memory` seconds if that is given.
    """

    def __init__(self, room: Room, seed: int, time: float = 0.0, memory: float | None = None) -> None:
        self.room = room
        self.pose = room.start
        self.velocity = Velocity()
        self.travelled = 0.0
        self.collisions = 0
        self._started = time
        self._touching = False
        self._wanted = Velocity()
        self._lapses = time
        self._random = rng = random.Random(seed)
        self._strength = 1 + rng.uniform(-_GAIN_SPREAD, _GAIN_SPREAD)
        self._scale = rng.gauss(1, _ODOMETRY_SCALE_ERROR)
        x, y = (rng.uniform(-_ORIGIN_RANGE, _ORIGIN_RANGE) for _ in range(2))
        self.odometry = self._reckoned = Pose(x, y, rng.uniform(-math.pi, math.pi))
        self.track = deque([(self.pose, self.odometry)], None if memory is None else round(memory / TICK))
        self._ticks = 0

    @property
    def time(self) -> float:
        return self._started + self._ticks * TICK

    def at(self, time: float) -> tuple[Pose, Pose]:
        """The true pose and the odometry at a past time."""
        ago = self._ticks - round((time - self._started) / TICK)
        return self.track[-1 - min(max(ago, 0), len(self.track) - 1)]

    def command(self, velocity: Velocity, duration: float = COMMAND_LIFE) -> None:
        """Holds from the body's own `time`, so `advance` first."""
        self._wanted = Velocity(
            *(
                math.copysign(max(abs(asked) - dead, 0) * gain * self._strength, asked)
                for asked, dead, gain in zip(velocity, _DEAD_BAND, _GAIN, strict=True)
            )
        )
        self._lapses = self.time + duration

    def advance(self, time: float) -> None:
        """Runs the physics up to the last whole tick at or before `time`."""
        while self.time + TICK <= time + 1e-9:
            self._tick()

    def _tick(self) -> None:
        wanted = self._wanted if self.time < self._lapses else Velocity()
        blend = 1 - math.exp(-TICK / _LAG)
        forward, left, turn = (v + (w - v) * blend for v, w in zip(self.velocity, wanted, strict=True))
        if self._blocked(compose(self.pose, Pose(forward * TICK, left * TICK, 0.0))):
            forward = left = 0.0
        self.velocity = Velocity(forward, left, turn)
        self._move(forward * TICK, left * TICK, turn * TICK)

    def _blocked(self, pose: Pose) -> bool:
        gap = self.room.clearance(pose.x, pose.y) - ROBOT_RADIUS
        if gap < 0 and not self._touching:
            self.collisions += 1
        self._touching = gap < (_CONTACT_ENDS if self._touching else 0)
        return gap < 0

    def _move(self, forward: float, left: float, turn: float) -> None:
        gauss = self._random.gauss
        distance = math.hypot(forward, left)
        self.pose = compose(self.pose, Pose(forward, left, turn))
        self.travelled += distance
        drift = gauss(0, _HEADING_DRIFT * math.sqrt(distance))
        self._reckoned = compose(
            self._reckoned, Pose(forward * self._scale, left * self._scale, turn + drift)
        )
        self.odometry = compose(self._reckoned, Pose(gauss(0, _JITTER), gauss(0, _JITTER), gauss(0, _JITTER)))
        self.track.append((self.pose, self.odometry))
        self._ticks += 1
