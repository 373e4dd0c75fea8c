"""Carrying out actions on odometry.

Each action ends at the pose that a perfect robot would have reached from the start, so what one action
misses the next makes up. Nothing here depends on how much of a command the robot really travels.
"""

import math
from collections import deque
from dataclasses import dataclass

from stereonav.actions import STEP_METRES, TURN_RADIANS, Action
from stereonav.runtime import poses
from stereonav.runtime.interfaces import Fault, Pose, RobotState, Velocity
from stereonav.runtime.settings import NavigationSettings

# A walking robot goes on for about this long at its present speed once it is told to stand.
_COAST_SECONDS = 0.25
_RATE_SMOOTHING_SECONDS = 0.1
_DRIVE_GAIN = 8.0
_TRIM_GAIN = 5.0
# While an action makes no progress, the least command rises to full speed over this time.
_ESCALATION_SECONDS = 1.0
_NOTICEABLE = 0.04  # Of an action.
_SLOWEST = 0.05  # Actions a second.
_SIDESTEP_SPEED = 0.1
_OFF_COURSE_METRES = 0.75
_OFF_COURSE_RADIANS = math.radians(45)


@dataclass(frozen=True)
class _Axis:
    size: float  # Of one action.
    close: float  # An action with none like it to follow is done this near its end.
    slack: float  # A smaller error across the action is a walking robot's sway, and is left alone.
    least: float  # Smaller commands may do nothing.


_LINEAR = _Axis(STEP_METRES, close=0.015, slack=0.03, least=0.1)
_ANGULAR = _Axis(TURN_RADIANS, close=math.radians(1.5), slack=math.radians(1.5), least=0.2)


class _Headway:
    """Actions done against the seconds spent driving, so that standing on purpose is no lack of progress."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._seconds = self._best = self._best_at = 0.0
        self._trail = deque([(0.0, 0.0)])

    def note(self, seconds: float, actions: float) -> None:
        self._seconds += seconds
        if actions > self._best + _NOTICEABLE:
            self._best, self._best_at = actions, self._seconds
        self._trail.append((self._seconds, actions))
        while self._trail[1][0] <= self._seconds - self._window:
            self._trail.popleft()

    @property
    def urgency(self) -> float:
        return min((self._seconds - self._best_at) / _ESCALATION_SECONDS, 1.0)

    @property
    def stuck(self) -> bool:
        """Over a whole window, since the sway of a robot that steps on the spot sets new bests."""
        (since, before), (now, actions) = self._trail[0], self._trail[-1]
        return now - since >= self._window and actions - before < _SLOWEST * self._window


class Follower:
    """Per tick: `measure`, then `done` and `begin` as actions end, then `velocity`."""

    def __init__(self, state: RobotState, settings: NavigationSettings) -> None:
        self.goal = state.pose
        self._settings = settings
        self._state = state
        self._rate = Velocity()
        self._action = Action.STOP
        self._begun = 0
        self._tick = 0.0
        self._headway = _Headway(settings.progress_timeout)

    def measure(self, state: RobotState) -> None:
        seconds = state.time - self._state.time
        self._tick = max(seconds, 0.0)
        if seconds <= 0:
            return
        moved = poses.relative(self._state.pose, state.pose)
        blend = 1 - math.exp(-seconds / _RATE_SMOOTHING_SECONDS)
        self._rate = Velocity(
            *(rate + blend * (part / seconds - rate) for rate, part in zip(self._rate, moved, strict=True))
        )
        self._state = state

    def begin(self, action: Action) -> None:
        self.goal = poses.after(self.goal, action)
        self._action = action
        self._begun += 1

    @property
    def left_to_do(self) -> float:
        """Of the action under way: 1 at its start, 0 at its end."""
        offset = self._offset
        if self._action is Action.FORWARD:
            return -offset.x / STEP_METRES
        return (-offset.yaw if self._action is Action.LEFT else offset.yaw) / TURN_RADIANS

    def done(self, repeats: int) -> bool:
        """`repeats` counts the equal actions that follow this one."""
        return self.left_to_do <= (0 if repeats else self._axis.close / self._axis.size)

    def velocity(self, repeats: int) -> Velocity:
        """Full speed through the `repeats` equal actions that follow, slowing for the end of the last."""
        self._require_course()
        self._require_progress()
        urgency = self._headway.urgency
        ahead = (self.left_to_do + repeats) * self._axis.size
        settings, rate, offset = self._settings, self._rate, self._offset
        if self._action is not Action.FORWARD:
            sign = 1 if self._action is Action.LEFT else -1
            turn = _drive(_ANGULAR, ahead, sign * rate.turn, settings.turn_speed, urgency)
            return Velocity(turn=sign * turn)
        return Velocity(
            _drive(_LINEAR, ahead, rate.forward, settings.speed, urgency),
            _trim(_LINEAR, -offset.y, rate.left, _SIDESTEP_SPEED),
            _trim(_ANGULAR, -offset.yaw, rate.turn, settings.turn_speed),
        )

    @property
    def _axis(self) -> _Axis:
        return _LINEAR if self._action is Action.FORWARD else _ANGULAR

    @property
    def _offset(self) -> Pose:
        return poses.relative(self.goal, self._state.pose)

    def _require_progress(self) -> None:
        self._headway.note(self._tick, self._begun - self.left_to_do)
        # A robot that has gone a whole action backwards has moved, and the wrong way.
        if self._headway.stuck and self.left_to_do > 2:
            raise self._off_course()
        if self._headway.stuck:
            raise Fault(
                "no-progress",
                f"the robot was told to {self._action.text} and has hardly moved in "
                f"{self._settings.progress_timeout:g} s; see what is in its way",
            )

    def _require_course(self) -> None:
        offset = self._offset
        if not (math.hypot(*offset[:2]) <= _OFF_COURSE_METRES and abs(offset.yaw) <= _OFF_COURSE_RADIANS):
            raise self._off_course()

    def _off_course(self) -> Fault:
        metres, degrees = math.hypot(*self._offset[:2]), math.degrees(abs(self._offset.yaw))
        return Fault(
            "off-course", f"the robot is {metres:.2f} m and {degrees:.0f}° from where its actions lead"
        )


def _drive(axis: _Axis, ahead: float, rate: float, most: float, urgency: float) -> float:
    """Along an action. Never in reverse: nothing watches behind the robot."""
    after_coasting = ahead - rate * _COAST_SECONDS
    if after_coasting <= 0:
        return 0.0
    return min(max(_DRIVE_GAIN * after_coasting, axis.least + urgency * (most - axis.least)), most)


def _trim(axis: _Axis, error: float, rate: float, most: float) -> float:
    """Across an action."""
    after_coasting = error - rate * _COAST_SECONDS
    if abs(after_coasting) <= axis.slack or after_coasting * error < 0:
        return 0.0
    return math.copysign(min(max(_TRIM_GAIN * abs(after_coasting), axis.least), most), error)
