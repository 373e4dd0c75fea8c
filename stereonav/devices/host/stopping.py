"""What the motion process and its watchdog have in common: either can bring the robot to a stop."""

import gc
import os
import signal
import time
from contextlib import suppress

from stereonav.devices.g1.sdk import SET_VELOCITY, Locomotion
from stereonav.devices.host.child import Context, when_orphaned
from stereonav.devices.host.shared_state import TICK
from stereonav.runtime.interfaces import Velocity

# Zero is repeated, because a datagram can be lost and an earlier command can still be on its way. Then it
# ends, so as not to fight an operator who has taken over.
SHORTEST_STOP = 0.3
LONGEST_STOP = 3.0

_NICENESS = -10
_LAST_WORDS_SECONDS = 2


def stand_by() -> None:
    """From here on this process must be punctual, and must outlive the navigator to stop the robot."""
    gc.freeze()
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)
    # If it is frozen at that moment, it would otherwise stay behind for good.
    when_orphaned(signal.SIGCONT)


def stop_robot(context: Context, locomotion: Locomotion) -> None:
    """Sends zero until the robot has acknowledged it."""
    locomotion.forget()
    started = time.monotonic()
    confirmed = False
    while time.monotonic() - started < (SHORTEST_STOP if confirmed else LONGEST_STOP):
        locomotion.send(Velocity(), context.settings.safety.velocity_lifetime)
        context.shared.beat("driving")
        time.sleep(2 * TICK)
        confirmed |= any(reply.api == SET_VELOCITY and reply.code == 0 for reply in locomotion.replies())
    context.shared.beat("stopped" if confirmed else "unconfirmed")


def speak_for_navigator(context: Context, silenced: bool = False) -> None:
    """Names the cause on the navigator's terminal if it cannot do so itself."""
    fault = context.shared.fault()
    if fault and (silenced or context.shared.dead("navigator")):
        # A stalled terminal must not keep this process, and with it the lock, alive.
        signal.alarm(_LAST_WORDS_SECONDS)
        with suppress(OSError):
            os.write(context.files["terminal"], f"stereonav: stopped: {fault}\n".encode())
