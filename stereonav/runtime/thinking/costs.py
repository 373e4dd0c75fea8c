"""What work takes on a simulated GPU."""

from dataclasses import dataclass

from stereonav.policy.history import PREFILL
from stereonav.runtime.thinking.scheduler import DECISION

# How the time to encode a frame divides, by the same estimate.
_ENCODING_SHARES = {"semantic": 0.15, "structure": 0.21, "features": 0.41, "volume": 0.23}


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


# The FP16 estimate of docs/performance.md, not a measurement.
ORIN_NX = Costs(decision=0.6, encode=0.46, prefill=0.08)
