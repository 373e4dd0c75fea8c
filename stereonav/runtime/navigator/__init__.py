"""The control loop, its plan, and how that is walked. See docs/navigation.md."""

from stereonav.runtime.navigator.navigator import Navigator

__all__ = ["Navigator"]
