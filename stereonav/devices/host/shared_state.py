"""What the four processes tell each other: that they are alive, what they see, and why they stopped."""

import json
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple, get_args

from stereonav.devices.host.mailbox import Mailbox
from stereonav.runtime.interfaces import Fault, Pose, RobotState

Role = Literal["navigator", "motion", "watchdog", "camera"]
ROLES: tuple[Role, ...] = get_args(Role)
Phase = Literal["ready", "driving", "stopped", "unconfirmed"]

TICK = 0.01
FILES = ("states", *(f"{role}-{kind}" for role in ROLES for kind in ("heartbeat", "fault")))

# Five seconds of ticks, which is the oldest that a frame in use can be.
_STATE_SLOTS = 512
_LONGEST_DETAIL = 500
# In /proc/PID/stat, counting from the field after the name.
_FLAGS_FIELD = 6
_PF_EXITING = 0x4


class Heartbeat(NamedTuple):
    """`phase` is "driving" from just before the first velocity until the robot has been told to stop."""

    pid: int
    time: float
    phase: Phase
    facts: dict[str, Any]


class SharedState:
    """One process's view. Each writes to its own mailboxes only."""

    def __init__(self, role: Role, files: dict[str, int]) -> None:
        self._role = role
        self._states = Mailbox(files["states"], 256, _STATE_SLOTS)
        self._heartbeats = {role: Mailbox(files[f"{role}-heartbeat"], 1024, 8) for role in ROLES}
        self._faults = {role: Mailbox(files[f"{role}-fault"], 8192, 1) for role in ROLES}
        self._handles: dict[Role, int] = {}
        self._reported = threading.Lock()

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.popitem()[1])

    def beat(self, phase: Phase, **facts: Any) -> None:
        self._heartbeats[self._role].put(
            json.dumps(Heartbeat(os.getpid(), time.monotonic(), phase, facts)).encode()
        )

    def heartbeat(self, role: Role) -> Heartbeat | None:
        """None until that process is ready."""
        message = self._heartbeats[role].newest()
        return Heartbeat(*json.loads(message)) if message else None

    def report(self, fault: Fault) -> None:
        """Stops every process. Only the first report counts. Safe in any thread, and in a signal handler."""
        if self._reported.acquire(blocking=False):
            message = time.monotonic(), fault.cause, fault.detail[:_LONGEST_DETAIL]
            self._faults[self._role].put(json.dumps(message).encode())

    def fault(self) -> Fault | None:
        """The earliest that anyone has reported."""
        reports = [json.loads(message) for box in self._faults.values() if (message := box.newest())]
        return Fault(*min(reports)[1:]) if reports else None

    def publish(self, state: RobotState) -> None:
        message = state.time, state.pose, state.tilt, state.walking, state.remote_input
        self._states.put(json.dumps(message).encode())

    def states(self) -> Iterator[RobotState]:
        """Newest first."""
        count = self._states.count
        for number in range(count, max(count - _STATE_SLOTS, 0), -1):
            if message := self._states.get(number):
                measured, pose, *rest = json.loads(message)
                yield RobotState(measured, Pose(*pose), *rest)

    def dead(self, role: Role) -> bool:
        """True from the start of its exit. A pipe or a pidfd would tell only once its gigabytes are freed."""
        try:
            if role not in self._handles:
                heartbeat = self.heartbeat(role)
                if heartbeat is None:
                    return False
                # The open file stays with that process, even if its number is given to another.
                handle = os.open(f"/proc/{heartbeat.pid}/task/{heartbeat.pid}/stat", os.O_RDONLY)
                if self._handles.setdefault(role, handle) != handle:
                    os.close(handle)
            fields = os.pread(self._handles[role], 1024, 0).rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return True
        return bool(int(fields[_FLAGS_FIELD]) & _PF_EXITING)

    def kill(self, role: Role) -> None:
        if (heartbeat := self.heartbeat(role)) and not self.dead(role):
            with suppress(ProcessLookupError):
                os.kill(heartbeat.pid, signal.SIGKILL)

    def require_alive(self, role: Role) -> None:
        if self.dead(role):
            # The navigator takes the camera with it, so it comes first as a cause.
            first = "navigator" if self.dead("navigator") else role
            raise Fault(f"{first}-died", f"the {first} process has ended")

    def require_beating(self, role: Role, timeout: float) -> None:
        # Reading the clock first keeps a pause of this process from being blamed on the other.
        now = time.monotonic()
        heartbeat = self.heartbeat(role)
        if heartbeat is None or now - heartbeat.time > timeout:
            raise Fault(f"{role}-hung", f"the {role} process gave no sign of life for {timeout:g} s")

    def require_all_well(self, timeout: float | None) -> None:
        """Raises the first fault so far. Without a `timeout`, as before driving, processes may be slow."""
        if fault := self.fault():
            raise fault
        try:
            for role in ROLES:
                self.require_alive(role)
            if timeout is not None:
                self.require_beating("motion", timeout)
                self.require_beating("watchdog", timeout)
        except Fault as found:
            self.report(found)
            # A process that ends for a reason gives it first.
            raise self.fault() or found from None
