"""A room, a body and a stereo camera behind the interfaces that the navigator drives."""

import math
import threading
from dataclasses import replace

import numpy as np

from stereonav.runtime.clocks import VirtualClock
from stereonav.runtime.interfaces import Calibration, Capture, Clock, Pose, RobotState, Velocity
from stereonav.runtime.poses import seen_from
from stereonav.sim.body import Body
from stereonav.sim.disturbances import Disturbances
from stereonav.sim.render import ZED_MINI, Rendering, render
from stereonav.sim.rooms import CRATES, make_room

INSTRUCTION = "Walk around the crates and stop at the marker."

_FRAME_PERIOD = 1 / 30


class SimulatedRobot:
    """The physics catches up with the clock whenever anyone looks, so any clock will do."""

    def __init__(self, body: Body, clock: Clock) -> None:
        self._body = body
        self._clock = clock
        self._lock = threading.RLock()

    @property
    def body(self) -> Body:
        with self._lock:
            self._body.advance(self._clock.now())
            return self._body

    def state(self) -> RobotState:
        with self._lock:
            body = self.body
            return RobotState(min(body.time, self._clock.now()), body.odometry)

    def command(self, velocity: Velocity) -> None:
        with self._lock:
            self.body.command(velocity)

    def stop(self) -> None:
        self.command(Velocity())


class SimulatedCamera:
    """Exposes 30 pairs a second, and renders only those that are asked for."""

    def __init__(self, robot: SimulatedRobot, calibration: Calibration, disturbances: Disturbances) -> None:
        self.calibration = calibration
        self._robot = robot
        self._disturbances = disturbances
        self._mounted = replace(calibration, mount_height=calibration.mount_height + disturbances.height)
        self._started = robot.state().time
        self._capture: Capture | None = None

    def view(self, pose: Pose, time: float) -> Rendering:
        left, right, depth = render(
            self._robot.body.room, pose, self._mounted, self._disturbances.pitch(time)
        )
        return Rendering(self._disturbances.degrade(left), self._disturbances.degrade(right), depth)

    def latest_time(self) -> float:
        now = self._robot.state().time
        return min(self._started + (now - self._started + 1e-9) // _FRAME_PERIOD * _FRAME_PERIOD, now)

    def latest(self) -> Capture:
        time, capture = self.latest_time(), self._capture
        if capture is None or time - capture.time > _FRAME_PERIOD / 2:
            pose, odometry = self._robot.body.at(time)
            view = self.view(pose, time)
            capture = self._capture = Capture(view.left, view.right, time, odometry)
        return capture


class Simulation:
    """One episode's world, on a virtual clock unless it is given another.

    `target` is what the navigator is told: metres forward and left of the start. `room.target` is the truth.
    Past poses are kept for `memory` seconds, or else for ever.
    """

    instruction = INSTRUCTION

    def __init__(
        self,
        seed: int,
        calibration: Calibration = ZED_MINI,
        *,
        clock: Clock | None = None,
        crates: int = CRATES,
        disturbances: Disturbances | None = None,
        memory: float | None = None,
    ) -> None:
        disturbances = disturbances or Disturbances()
        self.seed = seed
        self.room = make_room(seed, crates)
        self.clock = clock or VirtualClock()
        self.robot = SimulatedRobot(Body(self.room, seed, self.clock.now(), memory), self.clock)
        self.camera = SimulatedCamera(self.robot, calibration, disturbances)
        told = disturbances.misplace(self.room.target, np.random.default_rng([seed, 1]))
        self.target = seen_from(self.room.start, told)

    @property
    def pose(self) -> Pose:
        """The true pose, in the room's frame."""
        return self.robot.body.pose

    def pose_at(self, time: float) -> Pose:
        """The true pose at a past time on the clock."""
        return self.robot.body.at(time)[0]

    @property
    def collisions(self) -> int:
        return self.robot.body.collisions

    @property
    def distance(self) -> float:
        """Metres from the robot to the true target."""
        return math.dist(self.pose[:2], self.room.target)

    def depth(self) -> np.ndarray:
        """The left eye's true depth now."""
        return self.camera.view(self.pose, self.clock.now()).depth
