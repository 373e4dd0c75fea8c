"""An episode's frames and tokens, kept on disk: any may return to the history, and memory must not grow."""

import math
import os
import tempfile
import threading
from collections.abc import Sequence

import numpy as np

# Adding a frame does not wait for the disk unless this many are already waiting.
_BACKLOG = 16


class ArrayStore:
    """Numbered arrays of one shape, in a temporary file that has no name and so cannot be left behind."""

    def __init__(self, shape: Sequence[int], dtype: type[np.generic]) -> None:
        self._shape, self._dtype = tuple(shape), dtype
        self._size = math.prod(shape) * np.dtype(dtype).itemsize
        self._file = tempfile.TemporaryFile(prefix="stereonav-")  # noqa: SIM115
        self._waiting: dict[int, np.ndarray] = {}
        self._writing = threading.Lock()

    def put(self, number: int, values: np.ndarray) -> None:
        """Takes over `values`. May be called while another thread reads or flushes."""
        self._waiting[number] = values
        if len(self._waiting) > _BACKLOG:
            self.flush()

    def get(self, number: int) -> np.ndarray:
        if (values := self._waiting.get(number)) is not None:
            return values
        stored = os.pread(self._file.fileno(), self._size, number * self._size)
        return np.frombuffer(stored, self._dtype).reshape(self._shape)

    def flush(self) -> None:
        with self._writing:
            for number in list(self._waiting):
                self._file.seek(number * self._size)
                self._file.write(self._waiting[number].data)
                self._file.flush()
                del self._waiting[number]

    def clear(self) -> None:
        self._waiting.clear()
        self._file.truncate(0)

    def close(self) -> None:
        self._file.close()
