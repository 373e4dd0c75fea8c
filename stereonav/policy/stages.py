"""The encoders and the depth graphs on the device: buffers allocated once, and the calls that use them."""

from collections.abc import Mapping

import numpy as np

from stereonav.engines.interface import ENCODER_LANES, Buffer, Call
from stereonav.engines.loading import Engines

DEPTH_GRAPHS = ("depth_start", "depth_step", "depth_finish")


class _Wiring:
    """Graphs share a buffer wherever they have a tensor of the same name."""

    def __init__(self, engines: Engines, given: Mapping[str, Buffer]) -> None:
        self._engines, self.buffers = engines, dict(given)

    def call(self, name: str, renamed: Mapping[str, str] | None = None) -> Call:
        tensors = {}
        for tensor, spec in self._engines.graphs[name].tensors.items():
            shared = (renamed or {}).get(tensor, tensor)
            if shared not in self.buffers:
                self.buffers[shared] = self._engines.backend.allocate(spec.shape, spec.dtype)
            tensors[tensor] = self.buffers[shared]
        return Call(self._engines.loaded[name], tensors)


class Encoders:
    """From a frame to its tokens, which land in `tokens`."""

    def __init__(self, engines: Engines, tokens: Buffer) -> None:
        self._backend = engines.backend
        wiring = _Wiring(engines, {"tokens": tokens})
        self._calls = {
            name: wiring.call(name) for name in ("semantic", "structure", "features", "volume", "fusion")
        }
        self.buffers = wiring.buffers

    def run_stage(self, name: str) -> None:
        self._backend.run(
            [self._calls[name], self._calls["fusion"]] if name == "volume" else [self._calls[name]]
        )

    def run(self) -> None:
        calls = self._calls
        self._backend.run(*[[calls[name] for name in lane] for lane in ENCODER_LANES])
        self._backend.run([calls["fusion"]])


class DepthRefiner:
    """Disparity for the frame that the encoders and the decoder have just seen."""

    def __init__(self, engines: Engines, given: Mapping[str, Buffer]) -> None:
        self._backend = engines.backend
        wiring = _Wiring(engines, given)
        # An engine cannot write over its input, so the steps go back and forth between two sets of buffers.
        swapped = {name: name.removeprefix("next_") for name in engines.graphs["depth_step"].outputs}
        swapped |= {name: other for other, name in swapped.items()}
        self._start = wiring.call("depth_start")
        self._steps = [wiring.call("depth_step", names) for names in (None, swapped)]
        self._finishes = [wiring.call("depth_finish", names) for names in (None, swapped)]
        self._result = wiring.buffers["full_disparity"]

    def run(self, iterations: int) -> np.ndarray:
        steps = [self._steps[step % 2] for step in range(iterations)]
        self._backend.run([self._start, *steps, self._finishes[iterations % 2]])
        return self._result.read()[0]
