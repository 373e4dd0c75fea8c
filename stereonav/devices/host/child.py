"""How a device process starts and ends. `process_group` is the other side."""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from stereonav.devices.host.shared_state import Role, SharedState
from stereonav.errors import StereoNavError
from stereonav.runtime.interfaces import Fault
from stereonav.runtime.safety.signals import on_stop_signals
from stereonav.runtime.settings import Settings

_PR_SET_PDEATHSIG = 1


class Context(NamedTuple):
    settings: Settings
    shared: SharedState
    files: dict[str, int]


def when_orphaned(number: signal.Signals) -> None:
    """Has the kernel send this signal when the navigator ends, which works even inside a hung SDK call."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def as_fault(role: Role, error: StereoNavError) -> Fault:
    return error if isinstance(error, Fault) else Fault(f"{role}-failed", str(error))


def run(role: Role, work: Callable[[Context], None]) -> NoReturn:
    when_orphaned(signal.SIGKILL)
    files = json.loads(sys.argv[2])
    shared = SharedState(role, files)
    # It may have ended before the kernel was asked.
    if not shared.dead("navigator"):
        with on_stop_signals(shared.report):
            try:
                work(Context(Settings.model_validate_json(sys.argv[1]), shared, files))
            except StereoNavError as error:
                shared.report(as_fault(role, error))
    # The SDKs' threads can crash or hang an interpreter that is shutting down.
    os._exit(0)
