"""A strict stand-in for TensorRT's runtime. It computes with ONNX Runtime, on the stand-in GPU."""

import io
import json
import math
import sys
import weakref
import zipfile

import numpy as np
import onnxruntime
from cuda.bindings.driver import CUstream

from stereonav.engines import cuda
from tests.engines.fakes.schedule import Violation, Work

_ALIGNMENT = 256
CONTEXTS = weakref.WeakSet()
# An engine with the fault "shape" is wrong when an input is this long.
UNLUCKY_LENGTH = 11


def plan_facts(plan):
    return json.loads(zipfile.ZipFile(io.BytesIO(plan)).read("facts.json"))


class Runtime:
    def __init__(self, logger):
        self.logger, self.trt, self.gpu = logger, sys.modules["tensorrt"], cuda._driver()

    def refuse(self, message):
        self.logger.log(self.trt.ILogger.Severity.ERROR, message)
        return False

    def require_context(self):
        if not self.gpu.has_context():
            raise Violation("TensorRT was called in a thread with no CUDA context")

    def deserialize_cuda_engine(self, plan):
        self.require_context()
        try:
            return Engine(self, zipfile.ZipFile(io.BytesIO(plan)), plan_facts(plan))
        except zipfile.BadZipFile:
            return self.refuse("Serialization assertion magicTagRead == kMAGIC_TAG failed") or None


class Engine:
    # Tests set these: graphs that synchronize when enqueued, and graphs whose enqueue fails.
    uncapturable = broken = ()

    def __init__(self, runtime, archive, facts):
        self.runtime, self.facts, self.name = runtime, facts, facts["name"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._weights = archive.read(data := f"{self.name}.onnx.data")
        options.add_external_initializers_from_files_in_memory([data], [self._weights], [len(self._weights)])
        model = archive.read(f"{self.name}.onnx")
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs = {tensor.name: tensor for tensor in self.session.get_inputs()}
        self.outputs = {tensor.name: tensor for tensor in self.session.get_outputs()}
        self.tensors = self.inputs | self.outputs
        self.num_io_tensors = len(self.tensors)
        self.device_memory_size_v2 = 1000 * len(self.name)
        self.profiles, self._derived = facts["profiles"] or [{}], {}

    def output_shapes(self, shapes):
        """For an axis that no input has. TensorRT works it out from the shapes, so any values will do."""
        if (key := tuple(sorted(shapes.items()))) not in self._derived:
            zeros = {name: np.zeros(shape, self.get_tensor_dtype(name).value) for name, shape in key}
            results = self.session.run(None, zeros)
            self._derived[key] = {name: y.shape for name, y in zip(self.outputs, results, strict=True)}
        return self._derived[key]

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_dtype(self, name):
        kind = self.tensors[name].type.removeprefix("tensor(").removesuffix(")")
        return self.runtime.trt.DataType("float32" if kind == "float" else kind)

    def create_execution_context(self, strategy):
        self.runtime.require_context()
        assert strategy.name == "USER_MANAGED", "this context would keep activation memory to itself"
        return Context(self)


class Context:
    def __init__(self, engine):
        self._engine, self._runtime = engine, engine.runtime
        self._shapes, self._addresses, self._scratch, self._prepared_for = {}, {}, None, None
        self._changes = 0
        self.active_optimization_profile, self.profiler = 0, None
        CONTEXTS.add(self)

    def set_optimization_profile_async(self, index, stream):
        """Since 10.0 contexts may share a profile. A switch forgets the shapes, and copies on `stream`."""
        self._runtime.require_context()
        if not 0 <= index < len(self._engine.profiles):
            self._runtime.refuse(f"profile {index} is out of range")
            raise RuntimeError("Error in set optimization profile async.")
        gpu = self._runtime.gpu
        with gpu.lock:
            if gpu.get(CUstream, stream).capture:
                raise Violation("a profile was chosen during a capture")
            gpu.submit(stream, Work("a switch of profile", lambda: None, [], [(id(self), 1)]))
        self.active_optimization_profile, self._shapes, self._prepared_for = index, {}, None
        self._changes += 1
        return True

    def set_input_shape(self, name, shape):
        declared = self._engine.inputs[name].shape
        least, _, most = self._engine.profiles[self.active_optimization_profile].get(name, [declared] * 3)
        if not all(isinstance(size, int) for size in least):
            return self._runtime.refuse(f"{name} is dynamic, but the optimization profile lacks it")
        if len(shape) != len(least) or not all(
            a <= n <= b for a, n, b in zip(least, shape, most, strict=True)
        ):
            return self._runtime.refuse(f"{name} {shape} does not satisfy the optimization profile")
        self._changes += self._shapes.get(name) != shape
        self._shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        """All dimensions are -1 if two inputs disagree about a named one."""
        sizes, declared = {}, self._engine.tensors[name].shape
        for other, shape in self._shapes.items():
            for axis, size in zip(self._engine.inputs[other].shape, shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    self._runtime.refuse(f"Dimensions with name {axis} must be equal")
                    return [-1] * len(declared)
        shape = [axis if isinstance(axis, int) else sizes.get(axis, -1) for axis in declared]
        if -1 in shape and self._shapes.keys() == self._engine.inputs.keys():
            return list(self._engine.output_shapes(self._shapes)[name])
        return shape

    def set_tensor_address(self, name, address):
        if name not in self._engine.tensors or not address or address % _ALIGNMENT:
            return self._runtime.refuse(f"{name} needs an address aligned to {_ALIGNMENT} bytes")
        self._changes += self._addresses.get(name) != address
        self._addresses[name] = address
        return True

    def set_device_memory(self, address, size):
        if address % _ALIGNMENT or size < self._engine.device_memory_size_v2:
            self._runtime.refuse("the device memory is too small or misaligned")
        else:
            self._changes += self._scratch != (address, size)
            self._scratch = address, size

    def execute_async_v3(self, stream):
        engine, gpu = self._engine, self._runtime.gpu
        self._runtime.require_context()
        unset = self._addresses.keys() != engine.tensors.keys() or not self._scratch
        if (
            unset
            or engine.name in engine.broken
            or any(-1 in self.get_tensor_shape(n) for n in engine.tensors)
        ):
            return self._runtime.refuse(f"enqueueV3 failed for {engine.name}")
        with gpu.lock:
            gpu.calls["enqueueV3"] += 1
            capture = gpu.get(CUstream, stream).capture
            if capture and self._prepared_for != self._shapes:
                raise Violation("a context was captured before it had run with these shapes")
            if capture and (engine.name in engine.uncapturable or not capture.valid):
                capture.valid = False
                return self._runtime.refuse("operation not permitted when stream is capturing")
            self._prepared_for = dict(self._shapes)
            gpu.submit(stream, self._work(gpu.get(CUstream, stream)))
            if self.profiler:
                if capture:
                    raise Violation("a profiler makes enqueueV3 wait, which a capture forbids")
                gpu.schedule.finish(gpu.get(CUstream, stream))
                for layer, milliseconds in (("product", 2.0), ("pass", 0.25), ("pass", 0.5)):
                    self.profiler.report_layer_time(layer, milliseconds)
        return True

    def _is_wrong(self, stream):
        fault, capture = self._engine.facts["fault"], stream.capture
        if fault == "lanes":
            queued = capture.works if capture else self._runtime.gpu.schedule.pending
            return not set(queued) <= (stream.captured_tail if capture else stream.tail)
        if fault == "shape":
            return any(shape[0] == UNLUCKY_LENGTH for shape in self._shapes.values())
        return fault == "nonsense" or (fault == "replay" and bool(capture))

    def _work(self, stream):
        engine, gpu, scratch, changes = self._engine, self._runtime.gpu, self._scratch, self._changes
        context = weakref.ref(self)
        shapes = {name: tuple(self.get_tensor_shape(name)) for name in engine.tensors}
        types = {name: np.dtype(engine.get_tensor_dtype(name).value) for name in engine.tensors}
        spans = {n: (at, math.prod(shapes[n]) * types[n].itemsize) for n, at in self._addresses.items()}
        reads, writes = [spans[name] for name in engine.inputs], [spans[name] for name in engine.outputs]

        def tensor(name):
            return gpu.device_bytes(*spans[name]).view(types[name]).reshape(shapes[name])

        scale, replay_fault = 1.1 if self._is_wrong(stream) else 1, stream.capture and engine.facts["fault"]
        stuck = {name: tensor(name).copy() for name in engine.inputs} if replay_fault == "stale" else {}

        def run():
            if replay_fault == "idle":
                return
            if context() is None:
                raise Violation(f"a context of {engine.name} was destroyed while it was running")
            # Scratch and outputs are spoilt first, as they may be before the last input has been read.
            for span in (scratch, *writes):
                gpu.device_bytes(*span).fill(0xFF)
            results = engine.session.run(None, {name: tensor(name) for name in engine.inputs} | stuck)
            for name, values in zip(engine.outputs, results, strict=True):
                assert values.shape == shapes[name]
                tensor(name)[...] = values * scale

        def check():
            if context() is None or context()._changes != changes:
                raise Violation(f"a context of {engine.name} was changed or destroyed after its capture")

        # The context counts as written to, since it must not run on two streams at once.
        return Work(engine.name, run, reads, [*writes, scratch, (id(self), 1)], check)
