"""The whole policy on TensorRT decides as it does on ONNX Runtime."""

import shutil

import numpy as np
import pytest

from stereonav.bundle import Bundle
from stereonav.engines.build import build
from stereonav.engines.verify import LIMITS, relative_error
from stereonav.kernels.preprocess import Preprocessor
from stereonav.policy.policy import Policy
from tests.engines.test_backends import require_gpu

STEPS = 24


def episode(policy):
    rng, decisions = np.random.default_rng(0), []
    policy.warm_up()
    for step in range(STEPS):
        policy.observe(*rng.integers(256, size=(2, 48, 80, 3), dtype=np.uint8), target=(3, 1))
        if step % 2 == 0:
            decisions.append(policy.decide(depth=step % 8 == 0))
        else:
            policy.prefetch(step + 1)
    return decisions


def decisions_on(bundle, backend, precision):
    with Policy(bundle, "Walk to the door.", backend=backend, precision=precision, depth=True) as policy:
        return episode(policy)


def compare_with_onnx_runtime(tiny_bundle, tmp_path, precision, limit, built=lambda: None):
    bundle = Bundle(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    build(bundle, "tensorrt", precision)
    built()
    pairs = zip(*(decisions_on(bundle, name, precision) for name in ("tensorrt", "onnxruntime")), strict=True)
    for ours, theirs in pairs:
        assert (ours.history, ours.actions) == (theirs.history, theirs.actions)
        assert relative_error(ours.probabilities, theirs.probabilities) < limit
        if theirs.disparity is not None:
            assert relative_error(ours.disparity, theirs.disparity) < limit


@pytest.fixture
def stand_ins(tensorrt, monkeypatch):
    # The stand-in GPU cannot run PTX; the preprocessing kernel has tests of its own.
    monkeypatch.setattr("stereonav.policy.policy.Preprocessor", lambda camera, _: Preprocessor(camera, False))


@pytest.mark.slow
def test_on_the_stand_ins(tiny_bundle, tmp_path, gpu, stand_ins):
    # The build's acceptance captures graphs of its own.
    compare_with_onnx_runtime(tiny_bundle, tmp_path, "fp16", limit=1e-6, built=gpu.calls.clear)
    assert gpu.calls["cuGraphLaunch"] > 2 * gpu.calls["cuGraphInstantiate"] > 0
    assert not gpu.blocks and not gpu.objects


@pytest.mark.slow
def test_after_warming_up_an_episode_only_replays_graphs_whatever_its_instruction(
    tiny_bundle, tmp_path, gpu, stand_ins
):
    bundle = Bundle(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    build(bundle, "tensorrt", "fp16")
    for depth in (False, True):
        with Policy(bundle, "Walk to the door.", backend="tensorrt", depth=depth) as policy:
            policy.warm_up()
            gpu.calls.clear()
            for step in range(2 * bundle.config.history):
                policy.observe(*np.zeros((2, 48, 80, 3), np.uint8))
                policy.instruct("#" * (1 + 5 * step))
                if step != 1:  # Its frame is then encoded stage by stage, as history.
                    policy.decide(depth=depth)
            copies = {"cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuStreamSynchronize"}
            assert gpu.calls.keys() == {"cuCtxSetCurrent", "cuGraphLaunch", *copies}


@pytest.mark.gpu
def test_on_a_gpu(tiny_bundle, tmp_path):
    require_gpu("tensorrt")
    compare_with_onnx_runtime(tiny_bundle, tmp_path, "fp32", LIMITS["fp32"])


@pytest.mark.gpu
def test_fp16_engines_are_accepted_on_a_gpu(tiny_bundle, tmp_path):
    require_gpu("tensorrt")
    bundle = Bundle(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    assert build(bundle, "tensorrt", "fp16").errors.keys() == bundle.graphs("fp16").keys()
