"""The watchdog process: it has its own line to the robot, in case the motion process dies or hangs."""

import os
import signal
import time
from contextlib import closing, suppress

from stereonav.devices.host.child import Context
from stereonav.devices.host.shared_state import TICK, require_alive
from stereonav.devices.host.stopping import Stop, Terminal, stand_by
from stereonav.devices.registry import open_driver
from stereonav.runtime.interfaces import Fault


def _watch(context: Context) -> None:
    """Returns when there is nothing left to guard, and raises `Fault` if the motion process fails first."""
    shared = context.shared
    while True:
        # In this order, since a motion process that ends well says so first.
        leaving, gone, phase = context.leaving(), context.dead("motion"), shared.phase("motion")
        if phase == "ended" or (phase is None and leaving) or (phase == "ready" and context.signalled):
            return
        shared.beat("ready")
        if gone:
            require_alive("motion", context.dead)
        if phase == "driving" or leaving:
            shared.require_beating("motion", context.settings.robot.process_timeout)
        time.sleep(TICK)


def _kill_motion(context: Context) -> None:
    if (heartbeat := context.shared.heartbeat("motion")) and not context.dead("motion"):
        with suppress(ProcessLookupError):
            os.kill(heartbeat.pid, signal.SIGKILL)


def _stop_robot(context: Context, stop: Stop) -> None:
    while True:
        try:
            if not stop.repeat():
                return
        except Exception:
            # Nobody comes after us, and a connection that has been idle for hours may have been dropped.
            with suppress(Exception):
                stop.base = open_driver(context.settings, "robot")
        context.shared.beat("driving")
        time.sleep(2 * TICK)


def run(context: Context) -> None:
    shared = context.shared
    base = open_driver(context.settings, "robot")
    stand_by()
    try:
        _watch(context)
    except Fault as fault:
        shared.report(fault)
        # Frozen between its checks and a send, it would wake up and send a velocity that nobody wants.
        _kill_motion(context)
        with closing(Terminal(context)) as terminal:
            if shared.phase("motion") == "driving":
                _stop_robot(context, Stop(context, base, terminal))
            shared.beat("ended")
