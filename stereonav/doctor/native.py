"""Checks that load native libraries, and the child process that keeps their crashes from the doctor."""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import Connection

from stereonav.devices.host.process_group import describe_exit
from stereonav.errors import StereoNavError

# The first use of the GPU kernel compiles it.
_SECONDS = 120.0


def isolated(check: Callable[[], str], fix: str, seconds: float = _SECONDS) -> str:
    """What `check` returns or raises in a process of its own. `fix` is the advice if it dies or hangs."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(check, fix, sender), daemon=True)
    child.start()
    sender.close()
    try:
        if not receiver.poll(seconds):
            raise StereoNavError(f"it gave no answer in {seconds:g} s; {fix}")
        passed, line = receiver.recv()
    except EOFError:
        child.join(seconds)
        raise StereoNavError(f"it crashed ({describe_exit(child.exitcode or 0, '')}); {fix}") from None
    finally:
        receiver.close()
        child.kill()
        child.join()
    if not passed:
        raise StereoNavError(line)
    return line


def _answer(check: Callable[[], str], fix: str, sender: Connection) -> None:
    os.dup2(2, 1)  # A library's banner must not end up in the report.
    try:
        sender.send((True, check()))
    except StereoNavError as error:
        sender.send((False, str(error)))
    except Exception as error:
        sender.send((False, f"{type(error).__name__}: {error}; {fix}"))


def cuda() -> str:
    from stereonav.engines import cuda

    if problem := cuda.why_unusable():
        raise StereoNavError(problem if ";" in problem else f"{problem}; on a Jetson, install nvidia-jetpack")
    return "{CUDA} on {GPU}".format_map(cuda.identity())


def tensorrt() -> str:
    from stereonav.engines.backends import TENSORRT, open_backend

    with closing(open_backend(TENSORRT)) as backend:
        return backend.identity["TensorRT"]


def gpu_kernel() -> str:
    from stereonav.config import CameraConfig
    from stereonav.kernels.preprocess import Preprocessor

    Preprocessor(CameraConfig(), gpu=True).close()
    return "the preprocessing kernel compiles and loads"


def opencv() -> str:
    import cv2

    cv2.StereoSGBM.create()
    return cv2.__version__
