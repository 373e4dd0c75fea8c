"""Stand-ins for the process that runs the reference baseline."""

import os
import signal
import time

from stereonav.processes import send


def never_ready(job):
    time.sleep(600)


def endless(job):
    send(None)
    time.sleep(600)


def cold_then_warm(job):
    send(None)
    for seconds in [3] + [1] * 20:
        send([0, seconds])


def killed(job):
    send(None)
    os.kill(os.getpid(), signal.SIGKILL)
