"""What the GPU does while the robot walks."""

from stereonav.runtime.thinking.costs import ORIN_NX, Costs

__all__ = ["ORIN_NX", "Costs"]
