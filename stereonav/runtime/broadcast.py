"""Delivering events to subscribers, none of which can hold up control."""

import logging
import threading
import time
from collections.abc import Iterable
from queue import SimpleQueue

from stereonav.runtime.events import Ended, Event, FrameTaken, Held, Sampled, Started, Subscriber
from stereonav.runtime.interfaces import Capture

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 1 << 27
_DRAIN_SECONDS = 30.0
_SAMPLE_BYTES = 500


class _Line:
    """One subscriber's queue and thread."""

    def __init__(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._name = getattr(subscriber, "__name__", type(subscriber).__name__)
        self._queue: SimpleQueue[Event | threading.Event | None] = SimpleQueue()
        # Two totals, so that each is written by one thread only.
        self._bytes_in = self._bytes_out = 0
        self._cut_off = self._missed = self._closed = False
        self._thread = threading.Thread(target=self._deliver, name=self._name, daemon=True)
        self._thread.start()

    def put(self, event: Event) -> None:
        if isinstance(event, Started):
            self._cut_off = False
        # For the rest of the run: a recording that ends early can be replayed, and one with a gap cannot.
        self._cut_off |= self._bytes_in + _bytes(event) - self._bytes_out > MAX_BACKLOG_BYTES
        self._missed |= self._cut_off
        if not self._cut_off or isinstance(event, Started | Ended):
            self._bytes_in += _bytes(event)
            self._queue.put(event)

    def flush(self, deadline: float) -> None:
        # A subscriber that waits for a goal cannot wait for itself too.
        if self._closed or self._thread is threading.current_thread():
            return
        reached = threading.Event()
        self._queue.put(reached)
        if not reached.wait(max(deadline - time.monotonic(), 0.0)) or self._missed:
            self._missed = False
            log.warning("%s could not keep up with the run, and has missed the end of it", self._name)

    def close(self, deadline: float) -> None:
        self.flush(deadline)
        self._closed = True
        self._queue.put(None)
        if self._thread is not threading.current_thread():
            self._thread.join(max(deadline - time.monotonic(), 0.0))

    def _deliver(self) -> None:
        reported = False
        while (event := self._queue.get()) is not None:
            if isinstance(event, threading.Event):
                event.set()
                continue
            try:
                self._subscriber(event)
            except Exception as error:
                if not reported:
                    log.error("%s failed: %s", self._name, error)
                reported = True
            reported &= not isinstance(event, Ended)
            self._bytes_out += _bytes(event)


def _bytes(event: Event) -> int:
    match event:
        case FrameTaken(frame=frame):
            return frame.nbytes
        case Held(capture=Capture(left=left, right=right)):
            return left.nbytes + right.nbytes
        case Sampled():
            return _SAMPLE_BYTES
    return 0


class Broadcast:
    """Gives each subscriber every event in order, on a thread of its own.

    `inline` is called on the control thread instead, for a simulation that must repeat exactly.
    """

    def __init__(self, subscribers: Iterable[Subscriber], inline: Subscriber | None = None) -> None:
        self._lines = [_Line(subscriber) for subscriber in subscribers]
        self._inline = inline

    def subscribe(self, subscriber: Subscriber) -> None:
        self._lines.append(_Line(subscriber))

    def publish(self, event: Event) -> None:
        for line in self._lines:
            line.put(event)
        if self._inline:
            self._inline(event)

    def flush(self) -> None:
        """Waits for the subscribers to catch up."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for line in self._lines:
            line.flush(deadline)

    def close(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        for line in self._lines:
            line.close(deadline)
