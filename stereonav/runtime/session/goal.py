"""A goal: what was asked for, and the handle by which it is awaited or cancelled."""

import math
import threading
from collections.abc import Sequence

from stereonav.errors import InputError, StereoNavError
from stereonav.kernels.marker import finite_numbers
from stereonav.runtime.broadcast import Broadcast
from stereonav.runtime.command import MAX_CHARACTERS, MAX_METRES, Command, parse_command
from stereonav.runtime.events import Ended
from stereonav.runtime.interfaces import Fault
from stereonav.runtime.navigator.loop import Leg

# Unlike a fault, neither of these needs a re-arm.
CANCELLED, REPLACED = "cancelled", "replaced"


def read_command(text: str, target: Sequence[float] | None) -> Command:
    """With a `target`, the text goes to the model as it is."""
    if target is None:
        return parse_command(text)
    if not text.strip():
        raise InputError("the command is empty; say in words where the robot should go")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the command is longer than {MAX_CHARACTERS} characters; shorten it")
    expected = f"the target must be metres (forward, left), within {MAX_METRES:g} m of the robot"
    forward, left = finite_numbers(target, [(2,)], expected).tolist()
    if math.hypot(forward, left) > MAX_METRES:
        raise InputError(expected)
    return Command(text.strip(), (forward, left))


class Goal:
    """`endings` has an `Ended` for each leg that is over. `frame` is the odometry that the legs lie in."""

    def __init__(self, legs: Sequence[Leg], frame: object, events: Broadcast) -> None:
        self.legs = legs
        self.frame = frame
        self.endings: list[Ended] = []
        self.interruption: Fault | None = None
        self.error: StereoNavError | None = None
        self.finished = threading.Event()
        self._events = events

    @property
    def done(self) -> bool:
        return self.finished.is_set()

    def cancel(self) -> None:
        """Stops the robot at the next tick, if it is on this goal. Does not wait."""
        self.interrupt(Fault(CANCELLED, "the goal was cancelled"))

    def wait(self, timeout: float | None = None) -> Ended:
        """How the last leg ended, once it is recorded. After a `TimeoutError` the robot walks on."""
        if not self.finished.wait(timeout):
            raise TimeoutError(f"the goal has not ended after {timeout:g} s")
        self._events.flush()
        if self.error:
            raise self.error
        return self.endings[-1]

    def interrupt(self, reason: Fault) -> None:
        self.interruption = self.interruption or reason
