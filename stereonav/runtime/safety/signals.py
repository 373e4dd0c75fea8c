"""The signals that mean "stop the robot"."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stereonav.runtime.interfaces import Fault

STOP_SIGNALS = {
    signal.SIGINT: ("interrupted", "Ctrl-C"),
    signal.SIGQUIT: ("interrupted", "Ctrl-\\"),
    signal.SIGTSTP: ("interrupted", "Ctrl-Z"),
    signal.SIGTERM: ("terminated", "SIGTERM"),
    signal.SIGHUP: ("hangup", "the terminal or SSH connection was closed"),
}


def signal_fault(number: int) -> Fault:
    return Fault(*STOP_SIGNALS[signal.Signals(number)])


@contextmanager
def on_stop_signals(stop: Callable[[Fault], None]) -> Iterator[None]:
    """Calls `stop` in place of ending or suspending the process. For the main thread only.

    It overrides `nohup` on purpose. A second Ctrl-C raises KeyboardInterrupt, to get out of a hung shutdown.
    """
    terminals = [stream for stream in (1, 2) if os.isatty(stream)]
    seen: set[int] = set()

    def handle(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in seen:
            raise KeyboardInterrupt
        seen.add(number)
        if number == signal.SIGHUP:
            _discard_output(terminals)
        stop(signal_fault(number))

    previous = {number: signal.signal(number, handle) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        # A hang-up comes from the shell and again from the kernel, which must not cut the shutdown short.
        if signal.SIGHUP in seen:
            previous[signal.SIGHUP] = signal.SIG_IGN
        for number, handler in previous.items():
            signal.signal(number, handler)


def _discard_output(terminals: list[int]) -> None:
    """Writing to a dead terminal raises, which would end the process before the recording is closed."""
    null = os.open(os.devnull, os.O_WRONLY)
    for stream in terminals:
        if not os.isatty(stream):
            os.dup2(null, stream)
    os.close(null)
