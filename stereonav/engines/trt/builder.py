"""Turns one ONNX graph into a TensorRT plan. It runs in a process of its own, which process.py starts."""

import hashlib
import json
import logging
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorrt as trt

from stereonav import processes
from stereonav.bundle import Graph
from stereonav.engines import wire
from stereonav.engines.trt import workarounds
from stereonav.engines.trt.library import LOGGER, TensorRTError, major_minor, require
from stereonav.engines.trt.process import BuildJob, Report
from stereonav.engines.trt.profiles import profiles
from stereonav.engines.widening import needs_casts
from stereonav.errors import StereoNavError, one_line
from stereonav.files import release

_SEAL_BYTES = hashlib.sha256().digest_size
_BUILD_ADVICE = "if memory ran out, close other programs or add swap, and run the same command again"
# By default the builder may try kernels that need all of the memory, which a Jetson shares with the system.
_WORKSPACE_BYTES = 4 << 30
# Not documented: the kernels of fused attention carry this name.
_FUSED_ATTENTION = b"_gemm_mha"
# The other graphs' softmaxes are not of a kind that TensorRT fuses.
_TRANSFORMERS = ("semantic", "structure", "features", "decoder")


class _Progress(trt.IProgressMonitor):
    """Reports the steps of the outermost phase, under the name of the innermost."""

    def __init__(self, send: Callable[[Report], None]) -> None:
        trt.IProgressMonitor.__init__(self)
        self._send = send
        self._outermost = ""
        self._report = Report()

    def phase_start(self, name: str, parent: str | None, steps: int) -> None:
        if not parent:
            self._outermost, self._report = name, Report(steps=steps)
        self._report.phase = name
        self._send(self._report)

    def step_complete(self, name: str, step: int) -> bool:
        if name == self._outermost:
            self._report.done = step + 1
        self._report.phase = name
        self._send(self._report)
        return True

    def phase_finish(self, name: str) -> None:
        pass


def _parse(parser: Any, path: Path, graph: Graph) -> None:
    if needs_casts(graph):
        # The path is where the parser looks for the weights.
        parsed = parser.parse(wire.with_casts(path.read_bytes(), graph), str(path))
    else:
        parsed = parser.parse_from_file(str(path))
    if not parsed:
        causes = [one_line(parser.get_error(index)) for index in range(parser.num_errors)]
        raise TensorRTError(
            f"TensorRT {trt.__version__} could not read {path} ({next(iter(causes), 'no cause given')}); "
            "export it again with this version of stereonav, or use another --backend"
        )


def _add_profiles(builder: Any, config: Any, graph: Graph) -> None:
    for index, ranges in enumerate(profiles(graph)):
        profile = builder.create_optimization_profile()
        for name, tensor in graph.inputs.items():
            if tensor.axis:
                axis = ranges[tensor.axis]
                lengths = axis.least, axis.usual, axis.most
                profile.set_shape(name, *[(length, *tensor.shape[1:]) for length in lengths])
        require(config.add_optimization_profile(profile) == index, f"take the shapes of {graph.name}")


def _seal(job: BuildJob, timings: bytes) -> bytes:
    """TensorRT trusts a timing cache blindly, so one that is damaged or foreign must never reach it."""
    return hashlib.sha256(json.dumps(job.identity, sort_keys=True).encode() + timings).digest()


def _attach_timing_cache(config: Any, job: BuildJob) -> Any:
    stored = job.timing_cache.read_bytes() if job.timing_cache.exists() else b""
    seal, timings = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
    cache = config.create_timing_cache(timings if seal == _seal(job, timings) else b"")
    advice = f"delete {job.timing_cache} and run the same command again"
    require(cache, "read the timing cache", advice)
    require(config.set_timing_cache(cache, ignore_mismatch=False), "use the timing cache", advice)
    return cache


def _write(path: Path, content: Any) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _lacks_fused_attention(job: BuildJob) -> bool:
    graph = job.graph
    floats = graph.quantised.floats if graph.quantised else graph.precision
    if floats != "fp16" or not graph.name.startswith(_TRANSFORMERS):
        return False
    with job.plan.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as plan:
        if plan.find(_FUSED_ATTENTION) >= 0:
            return False
    return "Softmax" in wire.operators((job.root / graph.file).read_bytes())


def _notes(job: BuildJob) -> Iterator[str]:
    if count := LOGGER.skipped_tactics:
        yield (
            f"TensorRT skipped tactics for lack of memory ({count} in its log), so the engine may be slow; "
            "close other programs, delete the bundle's engines folder and build again"
        )
    if _lacks_fused_attention(job):
        yield "TensorRT left attention unfused, which is slower"


def compile_graph(job: BuildJob, send: Callable[[Report], None]) -> None:
    given = os.environ.get(workarounds.VARIABLE, "")
    if switches := workarounds.compiler_flags(major_minor(), job.capability, given):
        os.environ[workarounds.VARIABLE] = switches
    builder = trt.Builder(LOGGER)
    # Strongly typed: the graph says what is computed in FP16 and what is not, and TensorRT must obey.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(flags), "make a network")
    parser = trt.OnnxParser(network, LOGGER)  # It owns the weights, so it has to outlive the build.
    _parse(parser, job.root / job.graph.file, job.graph)
    release(job.root / job.graph.weights_file)

    config = require(builder.create_builder_config(), "make a configuration")
    config.clear_flag(trt.BuilderFlag.TF32)
    # Streams inside an engine would cost activation memory; the runner's lanes fill the GPU instead.
    config.max_aux_streams = 0
    config.progress_monitor = _Progress(send)
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    _add_profiles(builder, config, job.graph)
    cache = _attach_timing_cache(config, job)

    plan = builder.build_serialized_network(network, config)
    _write(job.plan, require(plan, f"build {job.graph.name}", _BUILD_ADVICE))
    timings = bytes(require(cache.serialize(), "save the timing cache"))
    _write(job.new_timing_cache, _seal(job, timings) + timings)
    send(Report(notes=list(_notes(job))))


def _send(report: Report) -> None:
    processes.send(report.model_dump())


def main(job: str) -> None:
    logging.basicConfig(level=logging.DEBUG, format="%(message)s")
    try:
        compile_graph(BuildJob.model_validate_json(job), _send)
    except (StereoNavError, OSError) as error:
        _send(Report(error=str(error)))
