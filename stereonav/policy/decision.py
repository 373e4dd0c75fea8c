"""What the policy decides."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stereonav.actions import Action

_LEAST_DISPARITY = 1e-6


@dataclass(frozen=True, eq=False)
class Decision:
    """A plan, which ends at its first stop. A row of `probabilities` is (stop, forward, left, right).

    If depth was asked for, `disparity` is in pixels and `depth` in metres, both for the left eye.
    """

    step: int
    history: list[int]
    actions: list[Action]
    probabilities: np.ndarray
    depth: np.ndarray | None = None
    seconds: float = 0.0
    disparity: np.ndarray | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "history": self.history,
            "actions": [action.text for action in self.actions],
            "probabilities": self.probabilities.round(6).tolist(),
        }

    def __str__(self) -> str:
        plan = zip(self.actions, self.probabilities, strict=True)
        return f"step {self.step}: " + ", ".join(f"{action.text} ({row[action]:.0%})" for action, row in plan)


def depth_in_metres(disparity: np.ndarray, focal: float, baseline: float) -> np.ndarray:
    """Infinite where the match would lie outside the right image."""
    depth = focal * baseline / np.maximum(disparity, _LEAST_DISPARITY)
    return np.where(disparity > np.arange(disparity.shape[-1]), np.inf, depth).astype(np.float32)
