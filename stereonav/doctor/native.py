"""Checks that load native libraries, and the child process that keeps their crashes from the doctor."""

from collections.abc import Callable
from contextlib import closing

from stereonav import processes
from stereonav.errors import StereoNavError

# The first use of the GPU kernel compiles it.
_SECONDS = 120.0


def isolated(check: Callable[[], str], fix: str) -> str:
    """What `check` returns or raises in a process of its own. `fix` is the advice if it dies or hangs."""
    return processes.call(check, timeout=_SECONDS, advice=fix)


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
