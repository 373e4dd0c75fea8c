"""What the navigator tells its subscribers: the recorder, live progress, a viewer.

`time` is seconds since the run began, and poses are relative to where the robot stood then.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from stereonav.actions import Action
from stereonav.policy.decision import Decision
from stereonav.runtime.interfaces import Pose

log = logging.getLogger(__name__)

ARRIVED = "arrived"
MAX_BACKLOG_BYTES = 1 << 27
_DRAIN_SECONDS = 30.0


@dataclass(frozen=True)
class Started:
    """`origin` is the start in the robot's odometry; `target` is metres forward and left of it."""

    time: float
    instruction: str
    target: tuple[float, float] | None
    origin: Pose
    stop_and_look: bool


@dataclass(frozen=True)
class FrameTaken:
    """The model's input for `step`, which must not be changed. `target` is as seen from `pose`."""

    time: float
    step: int
    frame: np.ndarray
    pose: Pose
    target: tuple[float, float] | None


@dataclass(frozen=True)
class Decided:
    """`adopted` is false if the robot had begun other actions. `latency` counts from the boundary."""

    time: float
    decision: Decision
    adopted: bool
    latency: float


@dataclass(frozen=True)
class ActionDone:
    """The action that followed frame `step` has ended at `pose`."""

    time: float
    step: int
    action: Action
    pose: Pose


@dataclass(frozen=True)
class Ended:
    """The robot has been stopped. `cause` is ARRIVED if the model said so, or else a fault's name.

    `waited` is the seconds in which the robot stood for a decision, the first one included.
    """

    time: float
    cause: str
    detail: str
    pose: Pose
    steps: int
    decisions: int
    waited: float

    @property
    def arrived(self) -> bool:
        return self.cause == ARRIVED

    @property
    def waiting(self) -> float:
        """The share of the run spent standing for a decision."""
        return self.waited / self.time if self.time else 0.0


Event = Started | FrameTaken | Decided | ActionDone | Ended
Subscriber = Callable[[Event], object]


class _Line:
    """One subscriber's queue and thread."""

    def __init__(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._name = getattr(subscriber, "__name__", type(subscriber).__name__)
        self._queue: SimpleQueue[Event | None] = SimpleQueue()
        # Two totals, so that each is written by one thread only.
        self._bytes_in = self._bytes_out = 0
        self._cut_off = False
        self._thread = threading.Thread(target=self._deliver, name=self._name, daemon=True)
        self._thread.start()

    def put(self, event: Event) -> None:
        self._bytes_in += _bytes(event)
        # For good: a recording that ends early can be replayed, and one with a gap cannot.
        self._cut_off |= self._bytes_in - self._bytes_out > MAX_BACKLOG_BYTES
        if not self._cut_off or isinstance(event, Ended):
            self._queue.put(event)

    def close(self, deadline: float) -> None:
        self._queue.put(None)
        self._thread.join(max(deadline - time.monotonic(), 0.0))
        if self._cut_off or self._thread.is_alive():
            log.warning("%s could not keep up with the run, and has missed the end of it", self._name)

    def _deliver(self) -> None:
        reported = False
        while (event := self._queue.get()) is not None:
            try:
                self._subscriber(event)
            except Exception as error:
                if not reported:
                    log.error("%s failed: %s", self._name, error)
                reported = True
            self._bytes_out += _bytes(event)


def _bytes(event: Event) -> int:
    return event.frame.nbytes if isinstance(event, FrameTaken) else 0


class Broadcast:
    """Gives each subscriber every event in order, on a thread of its own, so none can hold up control."""

    def __init__(self, subscribers: Iterable[Subscriber]) -> None:
        self._lines = [_Line(subscriber) for subscriber in subscribers]

    def publish(self, event: Event) -> None:
        for line in self._lines:
            line.put(event)

    def close(self, timeout: float = _DRAIN_SECONDS) -> None:
        """Waits for the subscribers to catch up."""
        deadline = time.monotonic() + timeout
        for line in self._lines:
            line.close(deadline)
