"""Engines that are wrong only sometimes are refused, and a wider precision takes their place."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from stereonav.bundle import Bundle, Check
from stereonav.cli import main
from stereonav.engines import cuda, receipts, verify
from stereonav.engines.backends import open_backend
from stereonav.engines.build import build
from stereonav.engines.cases import Case
from stereonav.engines.loading import open_engines
from stereonav.engines.verify import LIMITS, MismatchError, compute, relative_error
from stereonav.kernels.preprocess import Preprocessor
from stereonav.policy.policy import Policy
from tests.engines.fakes.device import Failure
from tests.engines.fakes.runtime import UNLUCKY_LENGTH
from tests.engines.test_backends import FP16_ERROR, require_gpu
from tests.engines.toy import ENCODERS, WIDTH, reference, write_bundle
from tests.manifests import changed

LENGTHS = (5, 64, UNLUCKY_LENGTH, 1)


def precisions(engines):
    return {name: graph.precision for name, graph in engines.graphs.items()}


@pytest.fixture
def histories(monkeypatch):
    """The toy decoder gets cases as the real one has: a history of each length."""

    def cases(graph, check, every_shape):
        for length in LENGTHS if every_shape else LENGTHS[:1]:
            inputs = check.inputs | {"past": np.random.default_rng(length).normal(size=(length, WIDTH))}
            expected = reference("decoder", **inputs)
            yield Case(f"after {length} rows", inputs, lambda ys, e=expected: {n: (ys[n], e[n]) for n in e})

    monkeypatch.setattr(verify, "cases", cases)


@pytest.fixture
def decoder(tmp_path, histories):
    return Bundle(write_bundle(tmp_path, precisions=["fp16"], names=["decoder"]))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("shape", f"does not reproduce .* after {UNLUCKY_LENGTH} rows; "),
        ("replay", "does not reproduce .* after 5 rows, when replayed"),
        ("stale", r"does not reproduce .*error 1,.* when replayed"),
        ("idle", "gives NaN .* when replayed"),
    ],
)
def test_an_engine_that_is_right_only_on_its_first_run_is_refused(
    decoder, tensorrt, monkeypatch, fault, message
):
    monkeypatch.setenv("STAND_IN_FAULT", f"{fault}:decoder")
    with pytest.raises(MismatchError, match=message):
        build(decoder, "tensorrt")
    assert not list(decoder.root.glob("engines/tensorrt/fp16/*.json"))


@pytest.mark.slow
def test_a_real_decoder_layer_that_is_wrong_at_one_length_of_history_is_refused(
    tiny_bundle, tmp_path, tensorrt, monkeypatch
):
    bundle = Bundle(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    graph = bundle.graphs("fp16")["decoder1"]
    run = graph.runs[len(graph.runs) // 4]
    monkeypatch.setattr("tests.engines.fakes.runtime.UNLUCKY_LENGTH", run["total"])
    monkeypatch.setenv("STAND_IN_FAULT", "shape:decoder1")
    with pytest.raises(MismatchError, match=f"on {run['new']} tokens after {run['total'] - run['new']};"):
        build(changed(bundle, graphs=[graph]), "tensorrt")


def test_every_case_is_replayed_on_one_set_of_buffers_and_a_quick_check_runs_once(decoder, tensorrt, gpu):
    graph = decoder.graphs("fp16")["decoder"]
    with closing(open_backend("tensorrt")) as backend, backend.compile(decoder.root, graph) as candidate:
        pool = {}
        verify.verify(backend, candidate.engine, decoder.root, graph, pool=pool)
        assert gpu.calls["cuGraphLaunch"] == gpu.calls["cuGraphInstantiate"] == len(LENGTHS)
        assert len(pool) == len(graph.tensors)
        gpu.calls.clear()
        verify.verify(backend, candidate.engine, decoder.root, graph, quick=True, pool=pool)
        assert gpu.calls["enqueueV3"] + gpu.calls["cuGraphLaunch"] == 1 and not gpu.calls["cuMemAlloc"]


def test_an_encoder_that_is_wrong_only_beside_the_others_falls_back(
    tmp_path, tensorrt, monkeypatch, said, gpu
):
    bundle = Bundle(write_bundle(tmp_path, names=ENCODERS))
    monkeypatch.setenv("STAND_IN_FAULT", "lanes:structure@fp16,cramped:volume,unfused:semantic")
    assert build(bundle, "tensorrt").fallbacks == {"structure": "fp32"}
    gpu.calls.clear()
    with closing(open_engines(bundle)) as engines:
        assert precisions(engines) == dict.fromkeys(ENCODERS, "fp16") | {"structure": "fp32"}
        tactic, fallback, attention = engines.notes()
    assert not gpu.calls["enqueueV3"], "the lanes were checked again"
    assert tactic.startswith("volume in fp16: TensorRT skipped tactics for lack of memory (1 in")
    assert fallback.startswith("structure falls back") and fallback.endswith("beside the other encoders")
    assert attention.startswith("semantic in fp16: TensorRT left attention unfused")
    assert all(note in said.text for note in (tactic, fallback, attention))


def test_with_nothing_wider_such_an_encoder_never_runs(tmp_path, tensorrt, monkeypatch):
    bundle = Bundle(write_bundle(tmp_path, precisions=["fp16"], names=ENCODERS))
    monkeypatch.setenv("STAND_IN_FAULT", "lanes:semantic")
    for use in (build, open_engines):
        with pytest.raises(MismatchError, match=r"semantic in fp16 .* beside the other encoders"):
            use(bundle, "tensorrt")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("refuse", "OutOfMemory"), ("crash", "crashed"), ("kill", "was killed"), ("replay", "when replayed")],
)
def test_a_graph_that_fails_falls_back_alone_and_every_run_says_so(built, monkeypatch, capsys, fault, cause):
    receipts.path(built.root, "tensorrt", built.graphs("fp16")["decoder"]).unlink()
    monkeypatch.setenv("STAND_IN_FAULT", f"{fault}:decoder@fp16")
    assert main(["build", str(built.root)]) == 0
    assert "on tensorrt in fp16, but with decoder in fp32" in capsys.readouterr().err
    with closing(open_engines(built)) as engines:
        assert precisions(engines) == {"first": "fp16", "second": "fp16", "decoder": "fp32"}
        assert engines.graphs["decoder"].tensors == built.graphs("fp16")["decoder"].tensors
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "falls back" in line]
    assert "decoder falls back from fp16 to fp32" in line and cause in line and "stereonav build" in line
    if fault == "kill":
        monkeypatch.delenv("STAND_IN_FAULT")
        assert not build(built).fallbacks
        with closing(open_engines(built)) as engines:
            assert set(precisions(engines).values()) == {"fp16"}


def test_an_engine_that_takes_the_gpu_down_falls_back_in_the_next_build(built, gpu, monkeypatch, said):
    def refuse(*_):
        raise Failure("ILLEGAL_ADDRESS")

    def illegal_access(*_):
        process.setattr(gpu, "_admit", refuse)
        cuda.activate()

    receipts.path(built.root, "tensorrt", built.graphs("fp16")["first"]).unlink()
    with monkeypatch.context() as process:
        process.setattr("stereonav.engines.build.verify", illegal_access)
        with pytest.raises(cuda.CudaError, match="ILLEGAL_ADDRESS"):
            build(built)
    assert "Build again, and it falls back" in said.text
    assert build(built).fallbacks == {"first": "fp32"}
    assert "first falls back from fp16 to fp32: an earlier build ended while its engine" in said.text


@pytest.mark.parametrize("name", ["onnxruntime", "torch"])
def test_a_first_load_falls_back_too_and_the_wider_graph_keeps_fp16_buffers(tmp_path, name, said):
    # The FP16 graphs have other weights than the stored outputs came from.
    right, wrong = (Bundle(write_bundle(tmp_path / str(seed), seed, check_seed=0)) for seed in (0, 1))
    graph = right.graphs("fp16")["decoder"]
    shutil.copy(wrong.root / graph.weights_file, right.root / graph.weights_file)
    right.manifest.files[graph.weights_file] = wrong.manifest.files[graph.weights_file]
    inputs = Check.load(right.root, graph).inputs
    for first_use in (True, False):
        said.clear()
        with closing(open_engines(right, name, "fp16")) as engines:
            assert precisions(engines) == {"first": "fp16", "second": "fp16", "decoder": "fp32"}
            y = compute(engines.backend, engines.loaded["decoder"], graph, inputs)["y"]
        assert y.dtype == np.float16 and relative_error(y, reference("decoder", **inputs)["y"]) < FP16_ERROR
        assert "decoder falls back from fp16 to fp32" in said.text and ("First use" in said.text) == first_use


@pytest.mark.slow
def test_a_policy_decides_alike_with_fp32_graphs_among_fp16_ones(
    tiny_bundle, tmp_path, tensorrt, monkeypatch
):
    monkeypatch.setattr("stereonav.policy.policy.Preprocessor", lambda camera, _: Preprocessor(camera, False))
    bundle = Bundle(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    failing = ("features", "decoder1", "depth_step")
    monkeypatch.setenv("STAND_IN_FAULT", ",".join(f"kill:{name}@fp16" for name in failing))
    assert build(bundle, "tensorrt").fallbacks == dict.fromkeys(failing, "fp32")
    decisions = []
    for backend, precision in (("tensorrt", None), ("onnxruntime", "fp32")):
        with Policy(bundle, "Walk to the door.", backend=backend, precision=precision) as policy:
            for pair in np.random.default_rng(0).integers(256, size=(5, 2, 48, 80, 3), dtype=np.uint8):
                policy.observe(*pair)
            decisions.append(policy.decide(depth=True))
    mixed, exact = decisions
    assert mixed.actions == exact.actions
    assert relative_error(mixed.probabilities, exact.probabilities) < LIMITS["fp16"]
    assert relative_error(mixed.disparity, exact.disparity) < LIMITS["fp16"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["tensorrt", "onnxruntime", "torch"])
def test_a_gpu_accepts_the_encoders_side_by_side(tmp_path, name, said):
    require_gpu(name)
    assert not build(Bundle(write_bundle(tmp_path, names=ENCODERS)), name, "fp16").fallbacks
    assert "accepted side by side" in said.text


@pytest.mark.gpu
def test_pytorch_replays_every_case_on_a_gpu_and_a_replay_that_does_nothing_is_refused(decoder, monkeypatch):
    require_gpu("torch")
    from torch.cuda import CUDAGraph

    replays, replay = [], CUDAGraph.replay
    monkeypatch.setattr(CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    build(decoder, "torch")
    assert len(replays) == len(LENGTHS)
    shutil.rmtree(decoder.root / "engines")
    monkeypatch.setattr(CUDAGraph, "replay", lambda graph: None)
    with pytest.raises(MismatchError, match="when replayed"):
        build(decoder, "torch")
