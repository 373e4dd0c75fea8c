"""The graphs joined up on the device: buffers that are allocated once, and the calls that use them."""

from collections.abc import Mapping

import numpy as np

from stereonav.bundle import OPENING, Bundle, Tensor
from stereonav.engines.interface import ENCODER_LANES, Buffer, Call
from stereonav.engines.loading import Engines
from stereonav.policy.layout import Layout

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


class Decoder:
    """The decoder's parts and their caches. A part writes its new rows right after those it reads."""

    def __init__(self, engines: Engines, bundle: Bundle, no_history: np.ndarray, frame: range) -> None:
        self._engines = engines
        self._names = sorted((name for name in engines.graphs if name.startswith("decoder")), key=_number)
        last = engines.graphs[self._names[-1]]
        specs = last.tensors
        self._positions, self._ends, self._rows, self.hidden, self._logits, self._x, *self._between = (
            self._allocate(specs[name])
            for name in ("positions", "ends", "rows", "hidden", "logits", "x", "x", "x")
        )
        self._no_history = self._allocate(specs["x"], len(no_history))
        self._no_history.write(no_history)
        # Whatever the instruction, the input starts with a frame, so the encoders always write to one place.
        self.tokens = self._x.rows(frame.start, frame.stop)
        self._caches = []
        with np.load(bundle.root / OPENING) as opening:
            for name in self._names:
                rows = last.axes["past"].usual + last.axes["new"].most
                self._caches.append(self._allocate(engines.graphs[name].inputs["past"], rows))
                self._caches[-1].rows(0, len(opening[name])).write(opening[name])

    def _allocate(self, spec: Tensor, rows: int | None = None) -> Buffer:
        return self._engines.backend.allocate((rows or spec.shape[0], *spec.shape[1:]), spec.dtype)

    def set_text(self, layout: Layout, embedded: np.ndarray) -> None:
        """Everything but the frame's tokens and the positions stays the same for a whole episode."""
        self._layout = layout
        self._x.rows(0, len(embedded)).write(embedded)
        self._ends.rows(0, len(embedded)).write(layout.ends)

    def _run(self, x: Buffer, past: int, offsets: np.ndarray, wanted: np.ndarray) -> None:
        new = len(offsets)
        shared = {"positions": self._positions.rows(0, new), "ends": self._ends.rows(0, new)}
        shared["positions"].write(past + offsets)
        last = {"rows": self._rows, "hidden": self.hidden, "logits": self._logits}
        last = {name: buffer.rows(0, len(wanted)) for name, buffer in last.items()}
        last["rows"].write(wanted)
        calls, x = [], x.rows(0, new)
        for index, (name, cache) in enumerate(zip(self._names, self._caches, strict=True)):
            y = self._between[index % 2].rows(0, new)
            own = {"x": x, "past": cache.rows(0, past), "kv": cache.rows(past, past + new)}
            calls.append(
                Call(
                    self._engines.loaded[name], shared | own | (last if name == self._names[-1] else {"y": y})
                )
            )
            x = y
        self._engines.backend.run(calls)

    def prefill(self, past: int, length: int, no_history: bool) -> None:
        """Only the cache rows matter, but a graph cannot be asked for no output, so it finishes one token."""
        self._run(self._no_history if no_history else self._x, past, np.arange(length), np.zeros(1))

    def score(self, past: int, depth: bool) -> np.ndarray:
        """The logits at the layout's choice points."""
        layout = self._layout
        self._run(self._x, past, layout.offsets, layout.wanted if depth else layout.points)
        return self._logits.rows(0, len(layout.points)).read()


def _number(name: str) -> int:
    return int(name.removeprefix("decoder"))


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
