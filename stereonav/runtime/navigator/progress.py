"""Live progress: a subscriber that logs a line for each plan that the robot takes up."""

import logging
import math

from stereonav.runtime.events import Decided, Event, FrameTaken

log = logging.getLogger(__name__)


class Progress:
    def __init__(self) -> None:
        self._to_go = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, FrameTaken) and event.target:
            self._to_go = f"{math.hypot(*event.target):4.1f} m to go  "
        elif isinstance(event, Decided) and event.adopted:
            plan = ", ".join(action.text for action in event.decision.actions)
            log.info("%5.1f s  step %3d  %s%s", event.time, event.decision.step, self._to_go, plan)
