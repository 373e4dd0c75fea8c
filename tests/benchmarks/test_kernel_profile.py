"""The slowest kernels, from each back end's profiler to the table."""

import json
from contextlib import closing

import numpy as np
import pytest

from stereonav.benchmarks import bench
from stereonav.benchmarks.kernel_profile import profile_kernels
from stereonav.benchmarks.policy import BenchmarkPolicy
from stereonav.bundle import Bundle
from stereonav.engines.backends import open_backend
from stereonav.engines.interface import Call, KernelTime
from stereonav.engines.ort import OrtBackend
from stereonav.engines.verify import filled, relative_error
from tests.benchmarks.test_command import run  # noqa: F401
from tests.engines.fakes import gpu, tensorrt  # noqa: F401
from tests.engines.test_backends import FP16_ERROR, require_gpu
from tests.engines.toy import WIDTH, reference, write_bundle

ENCODING = {"semantic", "structure", "features", "volume", "fusion"}


def profile_of_a_toy(root, name):
    graph = Bundle(write_bundle(root)).graphs("fp16")["first"]
    x = np.random.default_rng(0).normal(size=(8, WIDTH))
    with closing(open_backend(name)) as backend, backend.compile(root, graph) as candidate:
        call = Call(candidate.engine, filled(backend, graph, {"x": x}))
        launches = backend.profile(call)
        assert relative_error(call.tensors["y"].read(), reference("first", x)["y"]) < FP16_ERROR
    return launches


@pytest.mark.parametrize("name", ["onnxruntime", "torch"])
def test_a_profile_does_the_work_and_counts_one_run(tmp_path, name):
    launches = profile_of_a_toy(tmp_path, name)
    assert sum("tanh" in launch.name.lower() for launch in launches) == 1
    assert sum(launch.seconds for launch in launches) > 0


def test_tensorrts_layers_come_in_seconds(tmp_path, tensorrt):  # noqa: F811
    assert profile_of_a_toy(tmp_path, "tensorrt") == [("product", 2e-3), ("pass", 25e-5), ("pass", 5e-4)]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Only the decision to profile sees a GPU."""
    usual = bench.Bench.run

    def run_bench(self):
        results = usual(self)
        results.setup.on_gpu = True
        return results

    monkeypatch.setattr(bench.Bench, "run", run_bench)
    monkeypatch.setattr(bench.Bench, "_time_small_parts", lambda *_: None)


def test_the_table_and_the_file_give_kernels_by_graph(run, as_on_a_gpu, tmp_path, monkeypatch):  # noqa: F811
    def profile(backend, call):
        OrtBackend.run(backend, [call])
        slow = 0.5 if call.engine.graph.name == "volume" else 0.002
        return [KernelTime("pass", 0.001), KernelTime("void at::product", slow), KernelTime("pass", 0.0005)]

    monkeypatch.setattr(OrtBackend, "profile", profile)
    monkeypatch.setattr("stereonav.engines.loading.Engines.notes", lambda _: ["volume falls back"])
    status, out, _ = run("--backend", "onnxruntime", "--reference", "none", "--out", "out")
    found = json.loads((tmp_path / "out/bench.json").read_text())
    assert status == 0 and found["build_notes"] == ["volume falls back"] and "Build: volume falls" in out
    profiles = {(each["work"], each["graph"]): each["kernels"] for each in found["profiles"]}
    assert profiles["decision", "volume"] == [
        {"name": "void at::product", "launches": 1, "seconds": 0.5},
        {"name": "pass", "launches": 2, "seconds": 0.0015},
    ]
    assert {graph for work, graph in profiles if work == "decision"} > ENCODING
    prefill = [graph for work, graph in profiles if work == "prefill"]
    assert {graph.rstrip("0123456789") for graph in prefill} == {"decoder"}
    slowest = {work: out.split(f"kernels of a {work}")[1].splitlines()[1].split() for work, _ in profiles}
    assert slowest["decision"][:5] == ["product", "volume", "1", "500", "ms"]
    assert slowest["prefill"][:3] == ["product", "decoder", str(len(prefill))]


def test_a_profiler_that_fails_or_crashes_loses_nothing_else(run, as_on_a_gpu, tmp_path, monkeypatch):  # noqa: F811
    saved = []

    def profile(policy):
        saved.append(json.loads((tmp_path / "out/bench.json").read_text()))
        raise RuntimeError("CUPTI_ERROR_NOT_INITIALIZED")

    monkeypatch.setattr(bench, "profile_kernels", profile)
    status, out, _ = run("--backend", "onnxruntime", "--reference", "none", "--out", "out", "--json")
    found = json.loads(out)
    assert status == 0 and found["decision_s"] == saved[0]["decision_s"] > 0 and not found["profiles"]
    assert "The kernels were not profiled: CUPTI_ERROR_NOT_INITIALIZED" in found["notes"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime", "torch"])
def test_a_gpus_profiler_sees_kernels(tmp_path, name):
    require_gpu(name)
    assert sum(launch.seconds for launch in profile_of_a_toy(tmp_path, name)) > 0


@pytest.mark.gpu
def test_pytorch_profiles_every_graph_after_cuda_graphs_have_run(tiny_bundle):
    require_gpu("torch")
    with BenchmarkPolicy(tiny_bundle, "Go to the door.", backend="torch", precision="fp16") as policy:
        policy.warm_up()
        profiles = profile_kernels(policy)
    assert {each.graph for each in profiles if each.work == "decision"} > ENCODING
    assert all(each.kernels and each.kernels[0].seconds > 0 for each in profiles)
