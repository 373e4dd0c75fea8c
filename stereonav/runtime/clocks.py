"""The real clock, and one that moves only when somebody sleeps on it."""

import time


class RealClock:
    """Monotonic time, which every process on the machine shares."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))


class VirtualClock:
    """For one thread. A simulation on it runs as fast as it can, and the same way every time."""

    def __init__(self, start: float = 0.0) -> None:
        self._now = start

    def now(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        self._now += max(seconds, 0.0)


class PacedClock(VirtualClock):
    """The same times as a virtual clock's, but no sooner than they would really pass."""

    def __init__(self) -> None:
        super().__init__()
        self._woke = time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(self._woke + seconds - time.monotonic(), 0.0))
        self._woke = time.monotonic()
        super().sleep(seconds)
