"""What stands between a request for a velocity and the robot. See docs/safety.md."""

from stereonav.runtime.safety.supervisor import SafeRobot, Supervisor, require_ready

__all__ = ["SafeRobot", "Supervisor", "require_ready"]
