"""What work takes on a simulated GPU."""

from dataclasses import dataclass

from stereonav.policy.history import PREFILL
from stereonav.runtime.thinking.scheduler import DECISION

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
