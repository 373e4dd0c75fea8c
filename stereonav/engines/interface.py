"""All that the runtime knows about running graphs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from stereonav.bundle import FileRecord, Graph

# The graphs that a decision runs side by side, and that are therefore accepted side by side too.
ENCODER_LANES = (("features", "volume"), ("structure",), ("semantic",))


class Buffer(Protocol):
    """A contiguous tensor on the back end's device, at an address that never changes."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def rows(self, start: int, stop: int) -> "Buffer":
        """A view of part of the first axis."""

    def write(self, values: np.ndarray) -> None:
        """Copies in an array of this shape, cast to the buffer's type, after the work queued so far."""

    def read(self) -> np.ndarray:
        """Waits for the work queued so far, and returns a copy."""


class Call(NamedTuple):
    """One run of an engine. `tensors` names every input and output; outputs overlap nothing else."""

    engine: Any
    tensors: Mapping[str, Buffer]


class Backend(Protocol):
    """One thread at a time uses a back end, but not always the thread that made it."""

    name: str
    on_gpu: bool

    @property
    def identity(self) -> dict[str, str]:
        """The device and library versions; an engine's acceptance holds only while these stay the same."""

    def allocate(self, shape: Sequence[int], dtype: str) -> Buffer: ...

    def load(self, root: Path, graph: Graph) -> Any:
        """An engine for `graph` of the bundle at `root`, for use in a `Call`."""

    def run(self, *lanes: Sequence[Call]) -> None:
        """Queues the calls after all earlier work: those of a lane in order, the lanes side by side."""

    def synchronize(self) -> None:
        """Waits for all queued work."""

    def close(self) -> None:
        """Frees every engine and buffer."""


class Candidate(NamedTuple):
    """An engine that is still to be accepted. `notes` says what may make it slow."""

    engine: Any
    plan: FileRecord | None = None
    notes: Sequence[str] = ()


class KernelTime(NamedTuple):
    name: str
    seconds: float


class BuiltInBackend(Backend, Protocol):
    """What `build` and `bench` need besides."""

    def compile(self, root: Path, graph: Graph) -> AbstractContextManager[Candidate]:
        """A new engine. What `load` will need of it is kept only if the block ends well."""

    def profile(self, call: Call) -> list[KernelTime]:
        """Runs the call, perhaps more than once, and returns each launch of one run."""
