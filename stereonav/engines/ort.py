"""The ONNX Runtime back end: on the GPU if the installed build and the machine allow, else on the CPU."""

import logging
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnxruntime as ort

from stereonav.bundle import Graph
from stereonav.engines import cuda, ort_profile, wire
from stereonav.engines.interface import Call, Candidate, KernelTime
from stereonav.engines.memory import GpuMemory, HostMemory, View, views
from stereonav.engines.widening import needs_casts
from stereonav.errors import StereoNavError, one_line

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL_ONLY = 4


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS. ONNX Runtime itself heeds neither."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


@cache
def _use_cuda() -> bool:
    if _CUDA not in ort.get_available_providers():
        return False
    if problem := cuda.why_unusable():
        log.warning("onnxruntime-gpu can only use the CPU: %s", problem)
    return problem is None


@cache
def _share_arena(provider: str) -> None:
    """Sessions run one at a time, so one arena serves the activations of all."""
    kind = "Cuda" if provider == _CUDA else "Cpu"
    where = ort.OrtMemoryInfo(kind, ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator_v2(provider, where, {}, ort.OrtArenaCfg({}))


@cache
def _sums_bytes_exactly() -> bool:
    """An x86 processor without VNNI adds pairs of byte products in 16 bits, where they saturate."""
    flags = Path("/proc/cpuinfo")
    return flags.exists() and not {"avx512_vnni", "avx_vnni"}.isdisjoint(flags.read_text().split())


def _options(graph: Graph) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.log_severity_level = _FATAL_ONLY  # Errors arrive as exceptions; logged, they would show twice.
    # A memory pattern is one large block for each session and shape, which would fragment the arena.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # Or the threads of the session that ran last would spin against those of the next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if graph.quantised and not graph.quantised.small_pairs and not _sums_bytes_exactly():
        # Kernels that cannot saturate, and take a third longer. The setting does nothing on ARM.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


@contextmanager
def _reporting(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        cause = one_line(error)
        raise StereoNavError(f"ONNX Runtime could not {action} ({cause}); run `stereonav doctor`") from error


@dataclass
class _Engine:
    root: Path
    graph: Graph
    session: Any
    # On a GPU the first run is profiled, to learn whether any of it fell back to the CPU.
    watched: bool = False


def _announce_cpu_nodes(engine: _Engine) -> None:
    if on_cpu := ort_profile.operators_on(_CPU, ort_profile.last_run(engine.session)):
        log.warning(
            "ONNX Runtime runs part of %s on the CPU (%s), which is slow; upgrade onnxruntime-gpu",
            engine.graph.name,
            ", ".join(f"{count} {operator}" for operator, count in on_cpu.most_common()),
        )


class OrtBackend:
    """Runs lanes one after another: each graph already fills the cores, and they share one arena."""

    name = "onnxruntime"

    def __init__(self) -> None:
        self.on_gpu = _use_cuda()
        self._gpu = GpuMemory() if self.on_gpu else None
        self._engines: list[_Engine] = []
        self._profiles: TemporaryDirectory[str] | None = None
        self._sessions = 0

    @property
    def identity(self) -> dict[str, str]:
        device = cuda.identity() if self.on_gpu else {"CPU": platform.machine()}
        return device | {"ONNX Runtime": ort.__version__}

    def allocate(self, shape: Sequence[int], dtype: str) -> View:
        return (self._gpu or HostMemory).allocate(shape, dtype)

    def compile(self, root: Path, graph: Graph) -> AbstractContextManager[Candidate]:
        return nullcontext(Candidate(self.load(root, graph)))

    def load(self, root: Path, graph: Graph) -> _Engine:
        self._engines.append(_Engine(root, graph, self._session(root, graph, self.on_gpu), self.on_gpu))
        return self._engines[-1]

    def _session(self, root: Path, graph: Graph, profiled: bool) -> Any:
        file, options = root / graph.file, _options(graph)
        self._sessions += 1
        if profiled:
            self._profiles = self._profiles or TemporaryDirectory(prefix="stereonav-")
            options.enable_profiling = True
            options.profile_file_prefix = f"{self._profiles.name}/{self._sessions}"
        model: Path | bytes = file
        if needs_casts(graph):
            model = wire.with_casts(file.read_bytes(), graph)
            folder = str(file.parent.resolve())
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        provider, settings = _CPU, {}
        if self._gpu:
            provider = _CUDA
            settings = {"use_tf32": "0", "user_compute_stream": str(int(self._gpu.stream.handle))}
        with _reporting(f"load {file}"):
            _share_arena(provider)
            session = ort.InferenceSession(
                model,
                options,
                [(provider, settings)],
                enable_fallback=False,
                # It would make a product and its bias a Gemm, which has no integer kernel with a float bias.
                disabled_optimizers=["MatMulAddFusion"] if graph.quantised else [],
            )
        session.disable_fallback()
        if provider not in session.get_providers():
            raise StereoNavError(
                "onnxruntime-gpu could not start CUDA; install the CUDA and cuDNN versions that it needs, "
                "or set CUDA_VISIBLE_DEVICES=-1 to run on the CPU"
            )
        return session

    def run(self, *lanes: Sequence[Call]) -> None:
        for lane in lanes:
            for call in lane:
                self._run(call.engine, views(call))

    def _run(self, engine: _Engine, tensors: dict[str, View]) -> None:
        if engine.session is None:
            raise ValueError("the back end has been closed")
        device = "cuda" if self.on_gpu else "cpu"
        binding = engine.session.io_binding()
        with _reporting(f"run {engine.graph.name}"):
            for name in engine.graph.tensors:
                bind = binding.bind_input if name in engine.graph.inputs else binding.bind_output
                view = tensors[name]
                bind(name, device, 0, view.dtype.type, view.shape, view.address)
            engine.session.run_with_iobinding(binding)
        if engine.watched:
            engine.watched = False
            _announce_cpu_nodes(engine)

    def profile(self, call: Call) -> list[KernelTime]:
        """In a session of its own, since profiling cannot be switched on later."""
        root, graph = call.engine.root, call.engine.graph
        engine = _Engine(root, graph, self._session(root, graph, profiled=True))
        for _ in range(2):
            self._run(engine, views(call))
        return ort_profile.kernel_times(ort_profile.last_run(engine.session))

    def synchronize(self) -> None:
        if self._gpu:
            self._gpu.synchronize()

    def close(self) -> None:
        if self._gpu and not self._gpu.closed:
            self._gpu.synchronize()
        while self._engines:
            self._engines.pop().session = None
        if self._profiles:
            self._profiles.cleanup()
        if self._gpu:
            self._gpu.close()
