"""A robot that stays connected and takes goal after goal. See docs/connect.md."""

from stereonav.runtime.session.goal import CANCELLED, REPLACED, Goal
from stereonav.runtime.session.session import Session

__all__ = ["CANCELLED", "REPLACED", "Goal", "Session"]
