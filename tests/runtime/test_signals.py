import signal

import pytest

from stereonav.runtime.safety.signals import on_stop_signals


def test_signals_become_faults_and_the_handlers_are_put_back():
    before = signal.getsignal(signal.SIGTERM)
    faults = []
    with on_stop_signals(faults.append):
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.raise_signal(number)
    assert [fault.cause for fault in faults] == ["terminated", "interrupted", "interrupted"]
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_second_ctrl_c_breaks_out():
    with on_stop_signals(lambda fault: None):
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
