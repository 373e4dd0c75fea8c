"""The Unitree G1 as a `Robot`. The work is done in the motion process."""

import errno
import ipaddress
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from stereonav.devices.host import velocity_pipe
from stereonav.devices.host.process_group import START_SECONDS, ProcessGroup
from stereonav.devices.host.shared_state import Heartbeat
from stereonav.errors import InputError, StereoNavError
from stereonav.runtime.interfaces import RobotState, Velocity

ROBOT_NETWORK = ipaddress.ip_network("192.168.123.0/24")

# An abstract socket is a lock that all users share, and that no crash can leave behind.
_LOCK = "\0stereonav-g1"
_ADVICE = "run `stereonav doctor`"


def find_interface(name: str | None) -> str:
    """`name` if there is such an interface; without a name, the one on the robot's network."""
    known = psutil.net_if_addrs()
    if name is not None and name in known:
        return name
    choices = f"name one of {', '.join(known)} with --interface"
    if name is not None:
        raise InputError(f"there is no network interface {name!r}; {choices}")
    found = {
        interface
        for interface, addresses in known.items()
        for address in addresses
        if address.family == socket.AF_INET and ipaddress.ip_address(address.address) in ROBOT_NETWORK
    }
    if len(found) != 1:
        raise InputError(f"{len(found)} network interfaces are on the robot's {ROBOT_NETWORK}; {choices}")
    return found.pop()


@contextmanager
def sole_navigator() -> Iterator[int]:
    """Yields the lock's descriptor. It is held until every process that inherits it has ended."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(_LOCK)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise StereoNavError("another navigator is running on this computer; end it first") from None
        yield lock.fileno()


class G1:
    """Without the lock it can only look: no watchdog starts, and the motion process will not drive."""

    def __init__(self, processes: ProcessGroup, lock: int | None = None) -> None:
        self.armed = False
        self._processes = processes
        self._guarded = lock is not None
        orders_out, self._orders = processes.pipe()
        signals_out, self.signals = processes.pipe()
        held = {} if lock is None else {"lock": lock}
        processes.start(
            "motion", "stereonav.devices.host.motion", orders=orders_out, signals=signals_out, **held
        )
        if self._guarded:
            processes.start("watchdog", "stereonav.devices.host.watchdog", **held)

    def wait_until_ready(self) -> Heartbeat:
        timeout = START_SECONDS + 2 * self._processes.settings.robot.connect_timeout
        if self._guarded:
            self._processes.wait_until_ready("watchdog", timeout, _ADVICE)
        return self._processes.wait_until_ready("motion", timeout, _ADVICE)

    def state(self) -> RobotState:
        self._processes.require_all_well(self.armed)
        return next(self._processes.shared.states())

    def command(self, velocity: Velocity) -> None:
        self._processes.require_all_well(self.armed)
        self.armed = True
        velocity_pipe.send(self._orders, velocity)

    def stop(self) -> None:
        # After the process group has closed, the descriptor's number may belong to some other file.
        if not self._processes.closed:
            velocity_pipe.send(self._orders, None)
