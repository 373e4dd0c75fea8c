"""The timed rounds: the runtime's own, and those of the `generic` baseline."""

import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np

from stereonav.benchmarks.episode import EVERY
from stereonav.benchmarks.policy import BenchmarkPolicy
from stereonav.benchmarks.preprocess import MODES
from stereonav.benchmarks.timeline import Timeline

log = logging.getLogger(__name__)

DECISION, BACKGROUND, PREPROCESS, GENERIC = "decision", "background", "preprocess", "generic decision"

_TARGET = (4.0, 1.0)
_LOG_EVERY_SECONDS = 10


def while_time_lasts(steps: Sequence[int], deadline: float, label: str) -> Iterator[int]:
    """The first step, then as many as should end by the deadline, going by the slowest so far."""
    slowest, logged = 0.0, time.perf_counter()
    for done, step in enumerate(steps, 1):
        started = time.perf_counter()
        yield step
        now = time.perf_counter()
        slowest = max(slowest, now - started)
        if now - logged >= _LOG_EVERY_SECONDS:
            log.info("%s: round %d took %.1f s", label, done, now - started)
            logged = now
        if now + slowest > deadline:
            return


class Rounds:
    """A round is all that happens from one decision to the end of the next, on a ZED's VGA pair."""

    def __init__(self, policy: BenchmarkPolicy, timeline: Timeline) -> None:
        self._policy, self._timeline = policy, timeline
        width, height, _ = MODES["VGA"]
        self._pair = np.random.default_rng(0).integers(0, 256, (2, height, width, 4), np.uint8)
        self._frame = policy.prepare(self._pair[0], self._pair[1], _TARGET)
        self._next: int | None = None

    def _observe(self) -> None:
        with self._timeline.span(PREPROCESS):
            frame = self._policy.prepare(self._pair[0], self._pair[1], _TARGET)
        self._policy.add(frame)

    def _walk_to(self, step: int) -> None:
        if step != self._next:
            self._policy.skip_to(step, self._frame)
        for _ in range(min(step, EVERY - 1)):
            self._observe()

    def ours(self, step: int) -> None:
        with self._timeline.span(f"step {step}"):
            self._walk_to(step)
            with self._timeline.span(BACKGROUND):
                for kind in self._policy.pending(step):
                    with self._timeline.span(f"{BACKGROUND} {kind}"):
                        self._policy.prefetch(step)
                # With nothing left to compute, the policy still moves frames and tokens to the disk.
                self._policy.prefetch(step)
            with self._timeline.span(DECISION):
                self._observe()
                self._policy.decide()
        self._next = step + EVERY

    def generic(self, step: int) -> None:
        self._next = None
        self._walk_to(step)
        self._policy.cache_history(step)
        with self._timeline.span(GENERIC):
            self._observe()
            self._policy.decide_generically(step)
