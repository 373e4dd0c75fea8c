"""What a native library may do to the process that loads it."""

import ctypes
import os
import resource
import signal

from stereonav import processes
from stereonav.errors import StereoNavError


def crash():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.write(2, b"last words\n")
    os.kill(os.getpid(), signal.SIGSEGV)


def hang():
    ctypes.PyDLL(None).sleep(3600)  # With the GIL held.


def throw():
    raise ImportError("libnvinfer.so.10: cannot open shared object file")


def refuse():
    raise StereoNavError("no GPU")


def greet_and_hang():
    processes.send(os.getpid())
    hang()


def parent_of_a_hung_child():
    processes.send(processes.Child(greet_and_hang, expendable=True).receive())
    hang()
