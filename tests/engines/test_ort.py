import os
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

from stereonav.engines import ort
from stereonav.engines.verify import compute
from stereonav.errors import StereoNavError
from tests.engines.toy import WIDTH


@pytest.fixture
def gpu_build(monkeypatch):
    """ONNX Runtime claims to have CUDA, as onnxruntime-gpu does whether or not it can start it."""
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    ort._use_cuda.cache_clear()
    yield
    ort._use_cuda.cache_clear()


@pytest.mark.parametrize(
    ("setting", "threads"), [("", 6), ("2", 2), ("3,1", 3), ("64", 6), ("0", 6), ("many", 6)]
)
def test_threads_follow_affinity_and_omp_num_threads(monkeypatch, setting, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert ort.thread_count() == threads


def test_a_session_that_fell_back_from_cuda_is_an_error(toy, gpu, gpu_build, monkeypatch):
    asked, session = [], onnxruntime.InferenceSession

    def on_the_cpu(path, options, providers, **settings):
        asked.extend(providers)
        return session(path, options, ["CPUExecutionProvider"], **settings)

    monkeypatch.setattr(onnxruntime, "InferenceSession", on_the_cpu)
    monkeypatch.setattr(ort, "_share_arena", lambda provider: None)
    backend = ort.OrtBackend()
    with pytest.raises(StereoNavError, match="could not start CUDA"):
        backend.load(toy.root, toy.graphs("fp32")["first"])
    ((provider, settings),) = asked
    assert (provider, settings["use_tf32"]) == ("CUDAExecutionProvider", "0")
    backend.close()
    assert not gpu.blocks and not gpu.objects


def test_a_gpu_build_with_no_gpu_says_that_it_uses_the_cpu(gpu, gpu_build, said):
    gpu.failures["cuInit"] = 1, "NO_DEVICE"
    assert not ort.OrtBackend().on_gpu
    assert "can only use the CPU: cuInit failed with CUDA_ERROR_NO_DEVICE" in said.text


def test_on_a_gpu_nodes_that_ran_on_the_cpu_are_named_once(toy, gpu, gpu_build, monkeypatch, said):
    class Session(onnxruntime.InferenceSession):
        """Starts CUDA, as far as anyone can tell, but has no CUDA kernel for any node."""

        def __init__(self, path, options, providers, **settings):
            super().__init__(path, options, ["CPUExecutionProvider"], **settings)

        def get_providers(self):
            return ["CUDAExecutionProvider", "CPUExecutionProvider"]

    def on_the_host(bind):
        return lambda binding, name, device, *rest: bind(binding, name, "cpu", *rest)

    for method in ("bind_input", "bind_output"):
        monkeypatch.setattr(
            onnxruntime.IOBinding, method, on_the_host(getattr(onnxruntime.IOBinding, method))
        )
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(ort, "_share_arena", lambda provider: None)
    graph = toy.graphs("fp32")["decoder"]
    with closing(ort.OrtBackend()) as backend:
        engine = backend.load(toy.root, graph)
        for _ in range(2):
            compute(backend, engine, graph, dict.fromkeys(graph.inputs, np.zeros((8, WIDTH))))
    (line,) = said.messages
    assert "runs part of decoder on the CPU" in line and "1 MatMul" in line and "1 Tanh" in line
    assert "ReduceMean" not in line, "a result as small as a shape is no cause for alarm"
