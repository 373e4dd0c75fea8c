"""Running the scheduler beside the control loop: on a thread, or on a simulated GPU."""

import threading
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from stereonav.errors import NonFiniteError
from stereonav.policy.decision import Decision
from stereonav.policy.history import PREFILL
from stereonav.runtime.interfaces import Clock, Fault
from stereonav.runtime.plan import Outlook
from stereonav.runtime.schedule import DECISION, Job, Scheduler

# How the time to encode a frame divides, going by a CPU's.
_ENCODING_SHARES = {"semantic": 0.14, "structure": 0.22, "features": 0.37, "volume": 0.27}


@dataclass(frozen=True)
class Costs:
    """Seconds on a simulated GPU: for a decision, to encode a history frame, and to prefill one."""

    decision: float = 0.0
    encode: float = 0.0
    prefill: float = 0.0

    def of(self, kind: str) -> float:
        if kind == DECISION:
            return self.decision
        return self.prefill if kind == PREFILL else self.encode * _ENCODING_SHARES[kind]


# An estimate from the operation counts and NVIDIA's published rates, not a measurement.
ORIN_NX = Costs(decision=0.8, encode=0.55, prefill=0.1)


class Thinker:
    """The control loop calls `collect`, then `update`, on every tick. Neither waits for real time."""

    def __init__(self, scheduler: Scheduler, clock: Clock, timeout: float) -> None:
        self.scheduler = scheduler
        self._clock = clock
        self._timeout = timeout
        self._outlook: Outlook | None = None
        self._busy_since: float | None = None
        self._results: SimpleQueue[Decision | Fault] = SimpleQueue()

    def update(self, outlook: Outlook) -> None:
        self._outlook = outlook

    def collect(self) -> Decision | None:
        """A decision that has become ready. Raises `Fault` if inference has failed or hangs."""
        if self._results.empty():
            since = self._busy_since
            if since is not None and self._clock.now() - since > self._timeout:
                raise Fault(
                    "inference-hung",
                    f"the network gave no answer in {self._timeout:g} s; "
                    "if it is only slow, raise navigation.inference_timeout",
                )
            return None
        result = self._results.get()
        if isinstance(result, Fault):
            raise result
        return result

    def close(self) -> bool:
        """Lets the piece under way end. False if it hangs, and the policy must not be touched again."""
        return True

    def _work(self, now: float) -> Job | None:
        try:
            piece = self.scheduler.work(self._outlook, now) if self._outlook else None
            if piece and piece.decision and not np.isfinite(piece.decision.probabilities).all():
                raise NonFiniteError(f"the network gave NaN or infinity at step {piece.decision.step}")
            return piece
        except NonFiniteError as error:
            self._results.put(Fault("non-finite-output", str(error)))
        except Exception as error:
            self._results.put(Fault.of("inference-crashed", error))
        return None

    def _finish(self, piece: Job, seconds: float) -> None:
        self.scheduler.timed(piece.kind, seconds)
        if piece.decision:
            self._results.put(piece.decision)


class ThreadedThinker(Thinker):
    def __init__(self, scheduler: Scheduler, clock: Clock, timeout: float) -> None:
        super().__init__(scheduler, clock, timeout)
        self._news = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._loop, name="inference", daemon=True)
        self._thread.start()

    def update(self, outlook: Outlook) -> None:
        super().update(outlook)
        self._news.set()

    def collect(self) -> Decision | None:
        if not self._thread.is_alive():
            raise Fault("inference-crashed", "the inference thread has ended")
        return super().collect()

    def close(self) -> bool:
        self._closing = True
        self._news.set()
        since = self._busy_since
        spent = 0.0 if since is None else self._clock.now() - since
        self._thread.join(max(self._timeout - spent, 0.0))
        return not self._thread.is_alive()

    def _loop(self) -> None:
        while self._news.wait() and not self._closing:
            self._news.clear()
            self._busy_since = started = self._clock.now()
            piece = self._work(started)
            self._busy_since = None
            if piece:
                self._finish(piece, self._clock.now() - started)
            if piece or self._closing:
                self._news.set()


class SimulatedThinker(Thinker):
    """Computes each piece when it starts, and holds the result back until its cost has passed."""

    def __init__(self, scheduler: Scheduler, clock: Clock, timeout: float, costs: Costs) -> None:
        super().__init__(scheduler, clock, timeout)
        self._costs = costs
        self._running: tuple[Job, float, float] | None = None

    def update(self, outlook: Outlook) -> None:
        super().update(outlook)
        if self._running is None:
            self._start(self._clock.now())

    def collect(self) -> Decision | None:
        # Pieces that ended since the last tick were followed at once, on the outlook of that tick.
        while self._running and self._running[2] <= self._clock.now():
            piece, started, ended = self._running
            self._finish(piece, ended - started)
            self._start(ended)
        return super().collect()

    def _start(self, now: float) -> None:
        piece = self._work(now)
        self._running = (piece, now, now + self._costs.of(piece.kind)) if piece else None
        self._busy_since = now if piece else None
