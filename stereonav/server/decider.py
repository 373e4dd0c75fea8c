"""Answers questions that bring their own frames, without encoding a frame twice."""

import hashlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from stereonav.policy.decision import Decision
from stereonav.policy.policy import Policy
from stereonav.server.protocol import Question

log = logging.getLogger(__name__)

# At full size a frame and its tokens take 3.3 MB of the policy's temporary files.
KEPT_FRAMES = 256


class Decider:
    """Uses the policy's steps as slots for the most recently used frames.

    A frame is known by its pixels, and every question names all that it depends on. So there are no sessions
    to mix up, and any number of threads may ask.
    """

    def __init__(self, policy: Policy, baseline: float | None = None, kept: int = KEPT_FRAMES) -> None:
        self._policy, self._baseline = policy, baseline
        slots = range(max(kept, policy.config.history + 1))
        # Least recently used first, which at the start is also the order in which the policy takes steps.
        self._digests: OrderedDict[int, bytes] = OrderedDict.fromkeys(slots, b"")
        self._slots: dict[bytes, int] = {}
        self._turn = threading.Lock()
        policy.reset("wait")

    def decide(self, question: Question) -> Decision:
        frames = [np.ascontiguousarray(frame) for frame in (*question.history, question.current)]
        digests = [hashlib.sha256(frame.data).digest() for frame in frames]
        with self._turn:
            self._policy.instruct(question.instruction)
            new = len(set(digests) - self._slots.keys())
            *history, step = self._place(frames, digests)
            decision = self._policy.decide(
                step,
                question.iterations is not None,
                self._baseline,
                history=history,
                iterations=question.iterations,
            )
        plan = ", ".join(action.text for action in decision.actions)
        log.info("%s (%d of %d frames new, %.2f s)", plan, new, len(frames), decision.seconds)
        return decision

    def close(self) -> None:
        """Waits for the decision in progress and lets no other begin, so that the policy can be closed."""
        self._turn.acquire()

    def _place(self, frames: Sequence[np.ndarray], digests: Sequence[bytes]) -> list[int]:
        for digest in self._slots.keys() & digests:
            self._digests.move_to_end(self._slots[digest])
        for frame, digest in zip(frames, digests, strict=True):
            if digest not in self._slots:
                self._replace_oldest(frame, digest)
        return [self._slots[digest] for digest in digests]

    def _replace_oldest(self, frame: np.ndarray, digest: bytes) -> None:
        slot, old = next(iter(self._digests.items()))
        # In this order, a full disk leaves the slot unclaimed and not under a wrong name.
        self._slots.pop(old, None)
        self._digests[slot] = b""
        self._policy.add(frame, slot)
        self._slots[digest], self._digests[slot] = slot, digest
        self._digests.move_to_end(slot)
