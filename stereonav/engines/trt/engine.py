"""A loaded plan, and an execution context bound to one call's tensors."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorrt as trt

from stereonav.bundle import Graph
from stereonav.engines import cuda
from stereonav.engines.memory import View
from stereonav.engines.trt.library import LOGGER, require

# TensorRT refuses a tensor at any other address.
ALIGNMENT = 256

_TYPES = {"uint8": "UINT8", "int32": "INT32", "float16": "HALF", "float32": "FLOAT"}


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Engine:
    """Its contexts have no activation memory of their own: each is lent a lane's scratch memory."""

    def __init__(self, runtime: Any, plan: bytes, graph: Graph, advice: str) -> None:
        self.graph = graph
        self._engine = require(runtime.deserialize_cuda_engine(plan), f"load {graph.name}", advice)
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        found = {name: self._engine.get_tensor_dtype(name).name for name in names}
        wanted = {name: _TYPES[tensor.dtype] for name, tensor in graph.tensors.items()}
        require(found == wanted, f"give {graph.name} the tensors {wanted}, only {found}", advice)
        self.activation_bytes = _aligned(self._engine.device_memory_size_v2)

    def new_context(self, profile: int, stream: cuda.Stream) -> Any:
        """It keeps its profile for life, and must run on `stream`, where choosing one may queue a copy."""
        context = self._engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        require(context, f"make a context for {self.graph.name}")
        if self.graph.axes:
            try:
                chosen = context.set_optimization_profile_async(profile, int(stream.handle))
            except RuntimeError:  # The bindings raise where the library returns false.
                chosen = False
            require(chosen, f"choose profile {profile} of {self.graph.name}")
        return context

    def scratch_layout(self, tensors: Mapping[str, View]) -> tuple[dict[str, int], int]:
        """Where in scratch memory each misaligned tensor's aligned copy goes, and the size of it all."""
        offsets, size = {}, self.activation_bytes
        for name, tensor in self.graph.tensors.items():
            if tensors[name].address % ALIGNMENT:
                offsets[name] = size
                size += _aligned(math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize)
        return offsets, size

    def close(self) -> None:
        self._engine = None


class Step:
    """`context`, set up to run `engine` on `tensors`."""

    def __init__(self, engine: Engine, context: Any, tensors: Mapping[str, View], scratch: int) -> None:
        self._graph, self._context, self._tensors = engine.graph, context, tensors
        self._copies = {name: scratch + at for name, at in engine.scratch_layout(tensors)[0].items()}
        self._set_shapes()
        for name in self._graph.tensors:
            address = self._copies.get(name, tensors[name].address)
            require(context.set_tensor_address(name, address), f"bind {name} of {self._graph.name}")
        context.set_device_memory(scratch, engine.activation_bytes)
        require(not LOGGER.errors, f"lend memory to {self._graph.name}")

    def _set_shapes(self) -> None:
        """TensorRT sees only addresses, so a buffer of the wrong shape or type would be overrun."""
        graph = self._graph
        for name in graph.inputs:
            shape = self._tensors[name].shape
            require(self._context.set_input_shape(name, shape), f"give {name} of {graph.name} shape {shape}")
        for name, tensor in graph.tensors.items():
            view, shape = self._tensors[name], tuple(self._context.get_tensor_shape(name))
            require(
                (view.shape, view.dtype) == (shape, tensor.dtype),
                f"use {view.dtype} {view.shape} for {name} of {graph.name}, which is {tensor.dtype} {shape}",
            )

    def enqueue(self, stream: cuda.Stream) -> None:
        for name, copy in self._copies.items():
            if name in self._graph.inputs:
                stream.copy(copy, self._tensors[name].address, self._tensors[name].nbytes)
        require(self._context.execute_async_v3(int(stream.handle)), f"run {self._graph.name}")
        for name, copy in self._copies.items():
            if name in self._graph.outputs:
                stream.copy(self._tensors[name].address, copy, self._tensors[name].nbytes)
