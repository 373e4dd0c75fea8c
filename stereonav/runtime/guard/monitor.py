"""Running the obstacle guard beside the control loop, and holding the robot on its word."""

import math
import threading
from collections.abc import Callable
from typing import Protocol

from stereonav.runtime.guard import Hold
from stereonav.runtime.interfaces import Camera, Capture, Fault, Pose
from stereonav.runtime.settings import NavigationSettings

_POLL_SECONDS = 0.005
# Rendering is what a simulation spends its time on, and a walking robot goes 5 cm in this time.
_SIMULATED_PERIOD = 0.2
_CLOSE_SECONDS = 2.0


class Guard(Protocol):
    def observe(self, capture: Capture) -> object: ...

    def check(self, pose: Pose, speed: float) -> Hold | None: ...


class ObstacleMonitor:
    """Shows the guard every frame on a thread of its own; unless `threaded`, a few a second in `update`.

    `capture` is the last that it has seen. It is shown none whose time `has_pose` denies: in the wrong place,
    a clear view would wipe out real obstacles.
    """

    def __init__(
        self,
        guard: Guard,
        camera: Camera,
        settings: NavigationSettings,
        threaded: bool,
        has_pose: Callable[[float], bool] = lambda time: True,
    ) -> None:
        self.capture: Capture | None = None
        self._guard = guard
        self._camera = camera
        self._has_pose = has_pose
        self._settings = settings
        self._seen = -math.inf
        self._fault: Fault | None = None
        self._held_since: float | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="guard", daemon=True) if threaded else None
        if self._thread:
            self._thread.start()

    def update(self) -> None:
        """Raises `Fault` if the guard has crashed."""
        if not self._thread and self._camera.latest_time() - self._seen >= _SIMULATED_PERIOD:
            self._look()
        if self._fault:
            raise self._fault

    def holds(self, pose: Pose, now: float) -> Fault | None:
        """Why the robot must not walk forward now, if so. Raises `Fault` once that has lasted too long."""
        reason = self.reason(pose, now)
        if reason is None:
            self._held_since = None
            return None
        if self._held_since is None:
            self._held_since = now
        if now - self._held_since >= self._settings.obstacle_timeout:
            raise reason
        return reason

    def next_step(self) -> None:
        """The robot may have coasted to the end of a step that was held, and turned away since."""
        self._held_since = None

    def close(self) -> bool:
        """False if the guard hangs."""
        self._closing.set()
        if self._thread:
            self._thread.join(_CLOSE_SECONDS)
        return not (self._thread and self._thread.is_alive())

    def reason(self, pose: Pose, now: float) -> Fault | None:
        """As `holds`, with no time limit."""
        if now - self._seen > self._settings.frame_timeout:
            return Fault("stale-guard", "the obstacle guard does not keep up with the camera; free some CPU")
        hold = self._guard.check(pose, self._settings.speed)
        return Fault(hold.cause, hold.detail) if hold else None

    def _loop(self) -> None:
        while not self._fault and not self._closing.wait(_POLL_SECONDS):
            self._look()

    def _look(self) -> None:
        try:
            if (time := self._camera.latest_time()) > self._seen and self._has_pose(time):
                capture = self._camera.latest()
                self._guard.observe(capture)
                self.capture, self._seen = capture, capture.time
        except Fault as fault:
            self._fault = fault
        except Exception as error:
            self._fault = Fault.of("guard-crashed", error)
