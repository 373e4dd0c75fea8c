"""The TensorRT back end: lanes on streams, activation memory shared within a lane, and CUDA graphs."""

import logging
from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorrt as trt

from stereonav.bundle import FileRecord, Graph
from stereonav.engines import cuda, receipts
from stereonav.engines.backends import TENSORRT
from stereonav.engines.interface import Call, Candidate, KernelTime
from stereonav.engines.memory import GpuMemory, View, views
from stereonav.engines.trt.engine import Engine, Step
from stereonav.engines.trt.library import LOGGER, TensorRTError, version
from stereonav.engines.trt.process import compiled
from stereonav.engines.trt.profiles import profile_for
from stereonav.engines.widening import needs_casts
from stereonav.files import has_checksum, release

log = logging.getLogger(__name__)

# About twice the distinct runs of a warm policy.
MOST_RECORDINGS = 96
_RUNS_REMEMBERED = 4 * MOST_RECORDINGS


@dataclass
class _Lane:
    """Calls in one lane never run at once, so they all use the same scratch memory."""

    stream: cuda.Stream
    event: cuda.Event = field(default_factory=cuda.Event)
    scratch: cuda.DeviceMemory = field(default_factory=lambda: cuda.DeviceMemory(0))
    contexts: dict[tuple[Engine, int], Any] = field(default_factory=dict)

    def new_context(self, call: Call) -> Any:
        return call.engine.new_context(profile_for(call.engine.graph, call.tensors), self.stream)

    def shared_context(self, call: Call) -> Any:
        key = call.engine, profile_for(call.engine.graph, call.tensors)
        if key not in self.contexts:
            self.contexts[key] = self.new_context(call)
        return self.contexts[key]

    def bind(self, call: Call, context: Any) -> Step:
        return Step(call.engine, context, views(call), self.scratch.address)


@dataclass
class _Recording:
    """A captured graph is valid only while its contexts stay as they were, so it has its own."""

    graph: cuda.CapturedGraph
    steps: list[list[Step]]


class _Profiler(trt.IProfiler):
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.times: list[KernelTime] = []

    def report_layer_time(self, name: str, milliseconds: float) -> None:
        self.times.append(KernelTime(name, milliseconds / 1e3))


def _has_checksum(file: Path, plan: FileRecord) -> bool:
    return has_checksum(file, plan.sha256, file.with_suffix("").with_suffix(".checked"))


def _signature(lanes: Sequence[Sequence[Call]]) -> Hashable:
    """All that a captured graph fixes: the engines, and each tensor's address, shape and type."""
    return tuple(tuple((call.engine, frozenset(call.tensors.items())) for call in lane) for lane in lanes)


class TensorRTBackend:
    """A run is enqueued call by call the first time, captured the second, and replayed after that."""

    name = TENSORRT
    on_gpu = True

    def __init__(self) -> None:
        self.identity = cuda.identity() | {"TensorRT": version()}
        self._runtime = trt.Runtime(LOGGER)
        self._memory = GpuMemory()
        self._lanes = [_Lane(self._memory.stream)]
        self._engines: list[Engine] = []
        self._recordings: OrderedDict[Hashable, _Recording] = OrderedDict()
        self._seen: deque[Hashable] = deque(maxlen=_RUNS_REMEMBERED)
        self._uncapturable: set[frozenset[Engine]] = set()

    def allocate(self, shape: Sequence[int], dtype: str) -> View:
        return self._memory.allocate(shape, dtype)

    @contextmanager
    def compile(self, root: Path, graph: Graph) -> Iterator[Candidate]:
        # Copying and hashing the bundle have filled the page cache.
        release(*root.glob("graphs/**/*.data"))
        notes: list[str] = []
        with compiled(root, graph, self.identity, cuda.compute_capability(), notes) as draft:
            plan = FileRecord.of(draft)
            yield Candidate(self._deserialize(draft, graph), plan, notes)
            kept = draft.replace(receipts.plan_path(root, self.name, graph, plan))
        _has_checksum(kept, plan)  # Stamps it under its final name, so that the first start need not.
        release(kept)

    def load(self, root: Path, graph: Graph) -> Engine:
        """Loads the very plan that was accepted, and no other."""
        precision = "fp16" if needs_casts(graph) else graph.precision
        fix = f"run `{receipts.build_command(root, self.name, precision)}`"
        receipt = receipts.read(root, self.name, graph)
        if receipt is None or receipt.plan is None:
            raise TensorRTError(f"the TensorRT engine for {graph.name} has not been built; {fix}")
        file = receipts.plan_path(root, self.name, graph, receipt.plan)
        if not _has_checksum(file, receipt.plan):
            raise TensorRTError(f"the TensorRT engine for {graph.name} is damaged; {fix}")
        return self._deserialize(file, graph)

    def _deserialize(self, file: Path, graph: Graph) -> Engine:
        plan = file.read_bytes()
        release(file)
        cuda.activate()
        advice = "if memory ran out, close other programs; otherwise run `stereonav doctor`"
        self._engines.append(Engine(self._runtime, plan, graph, advice))
        return self._engines[-1]

    def run(self, *lanes: Sequence[Call]) -> None:
        self._memory.require_open()
        cuda.activate()
        signature = _signature(lanes)
        if signature in self._recordings:
            self._recordings.move_to_end(signature)
            self._recordings[signature].graph.launch(self._memory.stream)
            return
        self._prepare_lanes(lanes)
        engines = frozenset(call.engine for calls in lanes for call in calls)
        if engines and signature in self._seen and engines not in self._uncapturable:
            self._seen.remove(signature)
            self._run_and_record(lanes, signature, engines)
        else:
            self._seen.append(signature)
            # Lazily, since two calls of one engine bind the same context, each just before its turn.
            self._enqueue([self._shared_steps(*pair) for pair in zip(self._lanes, lanes, strict=False)])

    def profile(self, call: Call) -> list[KernelTime]:
        """TensorRT times layers, each of which is usually one kernel."""
        cuda.activate()
        self._prepare_lanes([[call]])
        lane, profiler = self._lanes[0], _Profiler()
        context = lane.new_context(call)
        step = lane.bind(call, context)
        try:
            step.enqueue(lane.stream)  # A context's first run includes its set-up.
            self.synchronize()
            context.profiler = profiler
            step.enqueue(lane.stream)
        finally:
            self.synchronize()
        return profiler.times

    @staticmethod
    def _shared_steps(lane: _Lane, calls: Sequence[Call]) -> Iterator[Step]:
        return (lane.bind(call, lane.shared_context(call)) for call in calls)

    def _prepare_lanes(self, lanes: Sequence[Sequence[Call]]) -> None:
        """Scratch memory grows to the largest need of its lane, and settles once every engine has run."""
        while len(self._lanes) < len(lanes):
            self._lanes.append(_Lane(cuda.Stream()))
        for lane, calls in zip(self._lanes, lanes, strict=False):
            needed = max((call.engine.scratch_layout(views(call))[1] for call in calls), default=0)
            if needed > lane.scratch.size:
                self._forget_recordings(keep=0)
                lane.scratch.close()  # First, so that the old and the new never need room together.
                lane.scratch = cuda.DeviceMemory(needed)

    def _enqueue(self, steps: Sequence[Iterable[Step]]) -> None:
        main, *sides = self._lanes[: max(len(steps), 1)]
        for side in sides:
            side.stream.follow(main.stream, side.event)
        try:
            for lane, its_steps in zip(self._lanes, steps, strict=False):
                for step in its_steps:
                    step.enqueue(lane.stream)
        finally:
            for side in sides:
                main.stream.follow(side.stream, side.event)

    def _run_and_record(
        self, lanes: Sequence[Sequence[Call]], signature: Hashable, engines: frozenset[Engine]
    ) -> None:
        steps = [
            [lane.bind(call, lane.new_context(call)) for call in calls]
            for lane, calls in zip(self._lanes, lanes, strict=False)
        ]
        try:
            # This does the work, and the set-up that TensorRT puts off and a capture must not contain.
            self._enqueue(steps)
        finally:
            self._forget_recordings(keep=MOST_RECORDINGS - 1)
        try:
            graph = cuda.CapturedGraph(self._memory.stream, lambda: self._enqueue(steps))
        except (cuda.CudaError, TensorRTError) as error:
            self.synchronize()  # Raises if it was the GPU that failed, and not just the capture.
            self._uncapturable.add(engines)
            names = ", ".join(sorted(engine.graph.name for engine in engines))
            log.warning("Running %s without a CUDA graph, which is slower: %s", names, error)
        else:
            self._recordings[signature] = _Recording(graph, steps)

    def _forget_recordings(self, keep: int) -> None:
        """Waits for the GPU, and frees those that were used least recently."""
        self.synchronize()
        while len(self._recordings) > keep:
            self._recordings.popitem(last=False)[1].graph.close()

    def synchronize(self) -> None:
        self._memory.synchronize()

    def close(self) -> None:
        if self._memory.closed:
            return
        self._forget_recordings(keep=0)
        for lane in self._lanes:
            lane.contexts.clear()
            for resource in (lane.scratch, lane.event, lane.stream):
                resource.close()
        for engine in self._engines:
            engine.close()
        self._memory.close()
