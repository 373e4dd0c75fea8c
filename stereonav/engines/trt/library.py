"""What building and running share: TensorRT's version, and its way of reporting errors."""

import logging
import re
from collections import deque
from typing import Any, TypeVar

import tensorrt as trt

from stereonav.errors import StereoNavError

log = logging.getLogger(__name__)

T = TypeVar("T")

OLDEST = (10, 3)
_ERRORS_KEPT = 3
# How the builder says that it left a kernel untried. Some versions spell it with one f.
_SHORT_OF_MEMORY = re.compile(
    r"Skipping tactic.*insuff?icient (memory|workspace)|not have sufficient workspace"
)


class TensorRTError(StereoNavError):
    """One of TensorRT's calls failed."""


class _Logger(trt.ILogger):
    """TensorRT's calls return only success or failure, and give the cause to the logger."""

    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self.errors: deque[str] = deque(maxlen=_ERRORS_KEPT)
        self.skipped_tactics = 0

    def log(self, severity: Any, message: str) -> None:
        self.skipped_tactics += bool(_SHORT_OF_MEMORY.search(message))
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            self.errors.append(" ".join(message.split()))
            log.debug("TensorRT: %s", message)
        elif severity == trt.ILogger.Severity.WARNING:
            log.warning("TensorRT: %s", message)


# TensorRT keeps the first logger that it is given for as long as the process lives.
LOGGER = _Logger()


def require(result: T | None, action: str, advice: str = "run `stereonav doctor`") -> T:
    """`result`, unless it is one of TensorRT's marks of failure: None or False."""
    causes = f" ({'; '.join(LOGGER.errors)})" if LOGGER.errors else ""
    LOGGER.errors.clear()
    if result is None or result is False:
        raise TensorRTError(f"TensorRT could not {action}{causes}; {advice}")
    return result


def major_minor() -> tuple[int, ...]:
    return tuple(map(int, trt.__version__.split(".")[:2]))


def version() -> str:
    if major_minor() < OLDEST:
        raise TensorRTError(
            f"TensorRT {trt.__version__} is too old; install {OLDEST[0]}.{OLDEST[1]} or later "
            "(on a Jetson, flash JetPack 6.2 or later)"
        )
    return trt.__version__
