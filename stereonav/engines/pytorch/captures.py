"""Running lanes of work side by side on CUDA streams, and replaying them as CUDA graphs."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import torch

Lane = Callable[[], None]

_MOST_GRAPHS = 128


@contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 keeps 10 bits of the mantissa, too few for FP32's checks. The caller's own setting comes back."""
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, setting in zip(switches, before, strict=True):
            switch.fp32_precision = setting


class Captures:
    """A run is captured the second time. All work starts and ends on `stream`, so no two graphs overlap."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()
        self._side_streams: list[torch.cuda.Stream] = []
        # The lanes are kept, as they hold the tensors whose addresses are in the graph.
        self._graphs: OrderedDict[Hashable, tuple[torch.cuda.CUDAGraph, Sequence[Lane]]] = OrderedDict()
        self._seen: deque[Hashable] = deque(maxlen=4 * _MOST_GRAPHS)

    def run(self, key: Hashable, lanes: Sequence[Lane]) -> None:
        """Queues the lanes, or the graph of earlier ones that had the same `key`."""
        with torch.cuda.stream(self.stream):
            if key in self._graphs:
                self._graphs.move_to_end(key)
                self._graphs[key][0].replay()
                return
            with without_tf32():
                # This does the work, and sets up in this thread what cuBLAS and cuDNN cannot in a capture.
                self._enqueue(lanes)
                if key not in self._seen:
                    self._seen.append(key)
                    return
                self._seen.remove(key)
                self._graphs[key] = self._capture(lanes), lanes
        if len(self._graphs) > _MOST_GRAPHS:
            self.stream.synchronize()
            self._graphs.popitem(last=False)

    def _capture(self, lanes: Sequence[Lane]) -> torch.cuda.CUDAGraph:
        # Results are copied out and graphs never overlap, so one pool holds the activations of all.
        pool = next((earlier.pool() for earlier, _ in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        # Thread-local, so that the control thread can go on preprocessing frames meanwhile.
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        try:
            self._enqueue(lanes)
        finally:
            graph.capture_end()
        return graph

    def _enqueue(self, lanes: Sequence[Lane]) -> None:
        self._side_streams += [torch.cuda.Stream() for _ in range(len(lanes) - 1 - len(self._side_streams))]
        sides = self._side_streams[: len(lanes) - 1]
        for side in sides:
            side.wait_stream(self.stream)
        try:
            for stream, lane in zip([self.stream, *sides], lanes, strict=True):
                with torch.cuda.stream(stream):
                    lane()
        finally:
            for side in sides:
                self.stream.wait_stream(side)

    def close(self) -> None:
        self.stream.synchronize()
        self._graphs.clear()
        self._seen.clear()
