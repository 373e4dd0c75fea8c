"""`Backend` on PyTorch: on the GPU if it has one, else on the CPU."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity

from stereonav.bundle import Graph
from stereonav.engines.interface import Call, Candidate, KernelTime
from stereonav.engines.pytorch.captures import Captures, Lane, without_tf32
from stereonav.engines.pytorch.program import Program
from stereonav.engines.widening import needs_casts
from stereonav.errors import StereoNavError


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # CUDA reports a failure at whichever call comes next.
        cause = str(error).strip().partition("\n")[0]
        raise StereoNavError(f"PyTorch failed ({cause}); run `stereonav doctor`") from error


@contextmanager
def _on(stream: torch.cuda.Stream | None) -> Iterator[None]:
    with _reporting(), torch.cuda.stream(stream):
        yield


@dataclass(frozen=True, eq=False)
class TorchBuffer:
    tensor: Tensor
    stream: torch.cuda.Stream | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    def rows(self, start: int, stop: int) -> "TorchBuffer":
        if not 0 <= start <= stop <= self.shape[0]:
            raise IndexError(f"rows {start} to {stop} are outside a buffer of shape {self.shape}")
        return TorchBuffer(self.tensor[start:stop], self.stream)

    def write(self, values: np.ndarray) -> None:
        if values.shape != self.shape:
            raise ValueError(f"an array of shape {values.shape} does not fit a buffer of shape {self.shape}")
        if not self.tensor.is_cuda:
            self.tensor.numpy()[...] = values
            return
        with _on(self.stream):
            # From pinned memory the host does not wait, and torch keeps that memory until the copy is done.
            staged = torch.empty(self.shape, dtype=self.tensor.dtype, pin_memory=True)
            staged.numpy()[...] = values
            self.tensor.copy_(staged, non_blocking=True)

    def read(self) -> np.ndarray:
        with _on(self.stream):
            if self.stream is not None:
                self.stream.synchronize()  # Waiting inside the copy would hold up other threads' CUDA calls.
            return self.tensor.to("cpu", copy=True).numpy()


class _AmongFp16(Program):
    """An FP32 graph on FP16 buffers."""


class TorchBackend:
    """On the CPU every FP16 node rounds and overflows as on a GPU, which lets export check FP16 there."""

    name = "torch"

    def __init__(self, gpu: bool | None = None) -> None:
        self.on_gpu = torch.cuda.is_available() if gpu is None else gpu
        self._device = torch.device("cuda" if self.on_gpu else "cpu")
        with _reporting():
            self._captures = Captures() if self.on_gpu else None
        self._stream = self._captures.stream if self._captures else None
        self._programs: list[Program] = []

    @property
    def identity(self) -> dict[str, str]:
        if not self.on_gpu:
            return {"CPU": platform.machine(), "PyTorch": str(torch.__version__)}
        return {"GPU": torch.cuda.get_device_name(), "PyTorch": str(torch.__version__)}

    def allocate(self, shape: Sequence[int], dtype: str) -> TorchBuffer:
        with _on(self._stream):
            tensor = torch.zeros(tuple(shape), dtype=getattr(torch, dtype), device=self._device)
        return TorchBuffer(tensor, self._stream)

    def compile(self, root: Path, graph: Graph) -> AbstractContextManager[Candidate]:
        return nullcontext(Candidate(self.load(root, graph)))

    def load(self, root: Path, graph: Graph) -> Program:
        kind = _AmongFp16 if needs_casts(graph) else Program
        with _on(self._stream):
            self._programs.append(kind(root / graph.file, self._device))
        return self._programs[-1]

    def run(self, *lanes: Sequence[Call]) -> None:
        lanes = tuple(lane for lane in lanes if lane)
        work = [_as_lane(lane) for lane in lanes]
        with _reporting():
            if self._captures and work:
                self._captures.run(tuple(tuple(map(_key, lane)) for lane in lanes), work)
            else:
                for lane in work:
                    lane()

    def profile(self, call: Call) -> list[KernelTime]:
        """Outside a CUDA graph, which launches the same kernels. The CPU gives operators instead."""
        lane = _as_lane([call])
        activity = ProfilerActivity.CUDA if self.on_gpu else ProfilerActivity.CPU
        with _on(self._stream), without_tf32():
            lane()  # The first run uploads constants and chooses algorithms.
            self.synchronize()
            with torch.profiler.profile(activities=[activity], acc_events=True) as profiler:
                lane()
                self.synchronize()
        device = DeviceType.CUDA if self.on_gpu else DeviceType.CPU
        return [
            KernelTime(event.name, event.time_range.elapsed_us() / 1e6)
            for event in profiler.events() or ()
            if event.device_type == device and (self.on_gpu or event.cpu_parent is None)
        ]

    def synchronize(self) -> None:
        if self._stream is not None:
            with _reporting():
                self._stream.synchronize()

    def close(self) -> None:
        with _reporting():
            if self._captures:
                self._captures.close()
            while self._programs:
                self._programs.pop().close()
            if self.on_gpu:
                torch.cuda.empty_cache()


def _tensors(call: Call) -> dict[str, Tensor]:
    return {name: cast(TorchBuffer, buffer).tensor for name, buffer in call.tensors.items()}


def _key(call: Call) -> tuple:
    return call.engine, *sorted((name, x.data_ptr(), x.shape) for name, x in _tensors(call).items())


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype == torch.float16 else tensor


def _as_lane(calls: Sequence[Call]) -> Lane:
    bound: list[tuple[Program, dict[str, Tensor], dict[str, Tensor]]]
    bound = [(call.engine, _tensors(call), {}) for call in calls]

    def run() -> None:
        for program, tensors, uploads in bound:
            casts = isinstance(program, _AmongFp16)
            inputs = {name: _widened(tensors[name]) for name in program.inputs} if casts else tensors
            for name, value in program.run(inputs, uploads=uploads).items():
                target = tensors[name]
                value = value.to(target.dtype) if casts else value
                if (value.shape, value.dtype) != (target.shape, target.dtype):
                    raise ValueError(
                        f"{program.path.name} gives {name} as {value.dtype} {tuple(value.shape)}, "
                        f"but its buffer is {target.dtype} {tuple(target.shape)}"
                    )
                target.copy_(value)

    return run
