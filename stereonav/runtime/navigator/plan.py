"""The actions of a run, past and planned, and when the planned ones are expected to end."""

from itertools import accumulate, takewhile

from stereonav.actions import STEP_METRES, TURN_RADIANS, Action
from stereonav.policy.decision import Decision
from stereonav.runtime.settings import NavigationSettings

_PACE_SMOOTHING = 0.3
# An action planned n steps ahead with probability p is chosen again, when its turn comes, about (0.97 p)^n of
# the time. This is a fit to the demo policy; it only orders the work, and never changes a decision.
_REPEATABILITY = 0.97


class Plan:
    """`actions[:done]` are over, and `actions[done]` is under way if `moving`."""

    def __init__(self, settings: NavigationSettings) -> None:
        self.actions: list[Action] = []
        self.agreement: list[float] = []
        self.done = 0
        self.moving = False
        self._began_at = 0.0
        turn = TURN_RADIANS / settings.turn_speed
        self._pace = {Action.FORWARD: STEP_METRES / settings.speed, Action.LEFT: turn, Action.RIGHT: turn}

    @property
    def current(self) -> Action | None:
        """The action under way or next to begin."""
        return self.actions[self.done] if self.done < len(self.actions) else None

    @property
    def repeats(self) -> int:
        """How many of the actions straight after the current one equal it."""
        return len(list(takewhile(lambda action: action is self.current, self.actions[self.done + 1 :])))

    @property
    def turns(self) -> int:
        """How many turns the robot has made since it last moved forward."""
        past = reversed(self.actions[: self.done])
        return len(list(takewhile(lambda action: action is not Action.FORWARD, past)))

    @property
    def final(self) -> bool:
        return self.actions[-1:] == [Action.STOP]

    def adopt(self, decision: Decision) -> bool:
        """Takes up a decision, unless the robot has begun something else since its frame."""
        step, actions = decision.step, decision.actions
        begun = self.actions[step : self.done + self.moving]
        if actions[: len(begun)] != begun:
            return False
        self.actions[step:] = actions
        self.agreement[step:] = [
            (_REPEATABILITY * float(decision.probabilities[ahead, action])) ** max(ahead, 1)
            for ahead, action in enumerate(actions)
        ]
        return True

    def begin(self, now: float) -> None:
        self.moving, self._began_at = True, now

    def finish(self, now: float) -> None:
        action = self.actions[self.done]
        # An action that was held up must not make the next ones look slow, and their decisions late.
        seconds = min(now - self._began_at, 2 * self._pace[action])
        self._pace[action] += _PACE_SMOOTHING * (seconds - self._pace[action])
        self.moving = False
        self.done += 1

    def boundaries(self, now: float, left_to_do: float) -> list[float]:
        """When the current action began, and when it and each of those after it should end."""
        seconds = [self._pace.get(action, 0.0) for action in self.actions[self.done :]]
        if self.moving:
            seconds[0] *= max(left_to_do, 0.0)
        return [self._began_at if self.moving else now, *(now + total for total in accumulate(seconds))]
