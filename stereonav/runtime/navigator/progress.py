"""Live progress: a subscriber that logs a line for each plan that is taken up, and for each hold."""

import logging
import math

from stereonav.runtime.events import Decided, Event, FrameTaken, Held, Released, Started

log = logging.getLogger(__name__)


class Progress:
    def __init__(self) -> None:
        self._to_go = ""
        self._shadow = False

    def __call__(self, event: Event) -> None:
        match event:
            case Started():
                self._to_go, self._shadow = "", event.shadow
            case FrameTaken(target=(forward, left)):
                self._to_go = f"{math.hypot(forward, left):4.1f} m to go  "
            case Decided(adopted=True, decision=decision):
                plan = "would " * self._shadow + ", ".join(action.text for action in decision.actions)
                log.info("%5.1f s  step %3d  %s%s", event.time, decision.step, self._to_go, plan)
            case Held():
                verb = "would hold" if self._shadow else "held"
                log.warning("%5.1f s  %s: %s: %s", event.time, verb, event.cause, event.detail)
            case Released():
                log.info("%5.1f s  the hold has ended", event.time)
