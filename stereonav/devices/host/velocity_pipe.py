"""Velocities on their way to the motion process. A pipe keeps every one, whole and in order."""

import os
import struct
import time
from contextlib import suppress

from stereonav.runtime.interfaces import Velocity

# When it was given, and what it was.
Order = tuple[float, Velocity | None]

_ORDER = struct.Struct("d?ddd")
_BATCH = 2048


def drain(pipe: int, size: int) -> bytes:
    try:
        return os.read(pipe, size)
    except BlockingIOError:
        return b""


def send(pipe: int, velocity: Velocity | None) -> None:
    """None asks for a stop without a ramp."""
    # The pipe fills only when the motion process is gone or frozen, which the watchdog deals with.
    with suppress(BlockingIOError):
        os.write(pipe, _ORDER.pack(time.monotonic(), velocity is None, *(velocity or Velocity())))


def receive(pipe: int) -> list[Order]:
    orders = _ORDER.iter_unpack(drain(pipe, _BATCH * _ORDER.size))
    return [(given, None if halt else Velocity(*velocity)) for given, halt, *velocity in orders]
