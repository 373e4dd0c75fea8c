"""What lasts from goal to goal: places and obstacles. Both lie in odometry's frame, and go with it."""

import threading
from collections.abc import Callable

from stereonav.errors import InputError
from stereonav.runtime.command import START
from stereonav.runtime.guard.monitor import Guard, ObstacleMonitor
from stereonav.runtime.interfaces import Devices, Pose, RobotState
from stereonav.runtime.settings import Settings

FrameId = tuple[int, int]


class Odometry:
    """For any thread."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._walking = devices.state().walking
        self._changes = 0
        self._lock = threading.Lock()

    def read(self) -> tuple[RobotState, FrameId]:
        """Poses with equal ids can be compared. Call it often, to see the robot leave its walking state."""
        with self._lock:
            while True:
                epoch, state = self._devices.odometry_epoch, self._devices.state()
                if epoch == self._devices.odometry_epoch:
                    break
            # A robot that is not on its feet can be hoisted or carried without its odometry knowing.
            self._changes += state.walking != self._walking
            self._walking = state.walking
            return state, (epoch, self._changes)


class Places:
    """A lost place keeps its name, so that going there is refused for the right reason."""

    def __init__(self) -> None:
        self._marks: dict[str, tuple[Pose, FrameId]] = {}

    @property
    def names(self) -> set[str]:
        return {START, *self._marks}

    def mark(self, name: str, pose: Pose, frame: FrameId) -> None:
        self._marks[name] = pose, frame

    def mark_start(self, pose: Pose, frame: FrameId) -> None:
        self._marks.setdefault(START, (pose, frame))

    def valid(self, frame: FrameId) -> dict[str, Pose]:
        return {name: pose for name, (pose, marked_in) in self._marks.copy().items() if marked_in == frame}

    def find(self, name: str, frame: FrameId, start: Pose | None) -> Pose:
        """`start` is where the robot will have started by then, if it has had no goal yet."""
        if name not in self._marks:
            if start:
                return start
            raise InputError("the robot has had no goal yet, so there is no start to go back to")
        if (pose := self.valid(frame).get(name)) is None:
            raise InputError(
                f"{name!r} is lost: since it was marked, odometry has jumped, paused or restarted, or the "
                "robot has left its walking state; take the robot there and mark it again"
            )
        return pose


class Obstacles:
    """Keeps one guard looking, between goals too. Any thread may ask for a change; `monitor` makes it."""

    def __init__(
        self, new_guard: Callable[[], Guard], devices: Devices, settings: Settings, threaded: bool
    ) -> None:
        def has_pose(time: float) -> bool:
            return time - devices.state().time <= settings.safety.odometry_timeout

        self._new_guard = new_guard
        self._guard = new_guard()
        self._watch = lambda: ObstacleMonitor(
            self._guard, devices.camera, settings.navigation, threaded, has_pose
        )
        self._monitor = self._watch()
        self._frame: FrameId | None = None
        self._restart = self._forget = False

    def restart(self) -> None:
        """A monitor ends at its first fault."""
        self._restart = True

    def forget(self) -> None:
        self._forget = True

    def monitor(self, frame: FrameId) -> ObstacleMonitor:
        """For the control thread, between legs."""
        forget = self._forget or self._frame not in (None, frame)
        self._frame = frame
        if forget or self._restart:
            self._restart = self._forget = False
            # A thread that is stuck in the old guard must not share it with a new one.
            if not self._monitor.close() or forget:
                self._guard = self._new_guard()
            self._monitor = self._watch()
        return self._monitor

    def close(self) -> None:
        self._monitor.close()
