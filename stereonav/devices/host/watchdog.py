"""The watchdog process: it has its own line to the robot, in case the motion process dies or hangs."""

import time

from stereonav.devices.g1.sdk import Network, connect
from stereonav.devices.host import child
from stereonav.devices.host.shared_state import TICK, SharedState
from stereonav.devices.host.stopping import speak_for_navigator, stand_by, stop_robot
from stereonav.runtime.interfaces import Fault


def _phase(shared: SharedState) -> str | None:
    heartbeat = shared.heartbeat("motion")
    return heartbeat.phase if heartbeat else None


def _watch(shared: SharedState, timeout: float) -> None:
    """Returns when there is nothing left to guard, and raises `Fault` if the motion process fails first."""
    while True:
        shared.beat("ready")
        # In this order, since a motion process that ends well says so first.
        ended, phase = shared.dead("motion"), _phase(shared)
        if phase in ("stopped", "unconfirmed"):
            return
        if phase is None and (shared.fault() or shared.dead("navigator")):
            return
        if ended:
            shared.require_alive("motion")
        if phase == "driving" or shared.dead("navigator"):
            shared.require_beating("motion", timeout)
        time.sleep(TICK)


def guard(context: child.Context) -> None:
    shared, settings = context.shared, context.settings.robot
    locomotion, _ = connect(Network(str(settings.interface)), settings.connect_timeout)
    stand_by()
    try:
        _watch(shared, settings.process_timeout)
    except Fault as fault:
        shared.report(fault)
        # Frozen between its checks and a send, it would wake up and send a velocity that nobody wants.
        shared.kill("motion")
        if _phase(shared) == "driving":
            stop_robot(context, locomotion)
        speak_for_navigator(context)


if __name__ == "__main__":
    child.run("watchdog", guard)
