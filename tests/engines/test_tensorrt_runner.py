"""What only the TensorRT back end does, seen from the stand-in GPU."""

import gc
from contextlib import closing

import numpy as np
import pytest

from stereonav.engines import cuda
from stereonav.engines.interface import Call
from stereonav.engines.loading import open_engines
from stereonav.engines.verify import allocate
from stereonav.errors import StereoNavError
from tests.engines.fakes import runtime
from tests.engines.fakes.schedule import Violation
from tests.engines.test_backends import assert_close, call_of
from tests.engines.toy import WIDTH, reference

X = np.random.default_rng(0).normal(size=(8, WIDTH))


@pytest.fixture
def engines(built):
    with closing(open_engines(built)) as engines:
        yield engines


def run_encoders(engines, times):
    calls = [call_of(engines, name) for name in ("first", "second")]
    for turn in range(times):
        for call in calls:
            call.tensors["x"].write(X + turn)
        engines.backend.run(*[[call] for call in calls])
        for name, call in zip(("first", "second"), calls, strict=True):
            assert_close(call.tensors["y"], reference(name, X + turn)["y"])
    return calls


def test_a_steady_run_is_one_launch_with_no_allocation_copy_or_wait(engines, gpu):
    calls = run_encoders(engines, 2)
    gpu.calls.clear()
    engines.backend.run(*[[call] for call in calls])
    assert gpu.calls.keys() == {"cuCtxSetCurrent", "cuGraphLaunch"}
    assert gpu.calls["cuGraphLaunch"] == 1


def test_lanes_do_not_wait_for_each_other(engines, gpu):
    engines.backend.run([call_of(engines, "first")], [call_of(engines, "second")])
    first, second = gpu.schedule.pending[-2:]
    assert (first.name, second.name) == ("first", "second")
    assert first not in second.after


def test_engines_in_one_lane_share_their_activation_memory(engines, gpu):
    calls = [call_of(engines, name) for name in engines.graphs]
    before = {address: size for address, (size, *_) in gpu.blocks.items()}
    for _ in range(3):
        engines.backend.run(calls)
    largest = max(engine.activation_bytes for engine in engines.loaded.values())
    assert sum(size for address, (size, *_) in gpu.blocks.items() if before.get(address) != size) == largest
    assert len(gpu.blocks) == len(before)


def test_recordings_do_not_outlive_the_scratch_memory_that_they_use(engines):
    first, second = run_encoders(engines, 3)
    engines.backend.run([call_of(engines, "decoder")])
    first.tensors["x"].write(-X)
    engines.backend.run([first], [second])
    assert_close(first.tensors["y"], reference("first", -X)["y"])


def test_recordings_and_contexts_are_bounded_and_the_busiest_stay(engines, gpu, monkeypatch):
    most = 8
    monkeypatch.setattr("stereonav.engines.trt.runner.MOST_RECORDINGS", most)
    gc.collect()
    contexts = len(runtime.CONTEXTS)
    tensors = allocate(engines.backend, engines.graphs["decoder"])

    def run(past):
        call = Call(engines.loaded["decoder"], tensors | {"past": tensors["past"].rows(0, past)})
        engines.backend.run([call])

    for past in range(2, 2 * most):
        for length in (past, past, 1):
            run(length)
    assert gpu.calls["cuGraphInstantiate"] == 2 * most - 1
    assert gpu.calls["cuGraphInstantiate"] - gpu.calls["cuGraphExecDestroy"] == most
    assert len(runtime.CONTEXTS) - contexts <= most + 1


def test_a_call_takes_the_first_profile_that_holds_it_or_else_the_whole_range(engines):
    backend, graph = engines.backend, engines.graphs["decoder"]
    for new, past, profile in [(5, 16, 0), (5, 17, 1), (12, 3, 1), (13, 8, 2), (1, 64, 2), (5, 3, 0)]:
        call = Call(engines.loaded["decoder"], allocate(backend, graph, {"new": new, "past": past}))
        backend.run([call])
        before = set(runtime.CONTEXTS)
        backend.run([call])
        assert [each.active_optimization_profile for each in set(runtime.CONTEXTS) - before] == [profile]


def test_a_shape_outside_the_profile_is_refused_with_tensorrts_reason(engines):
    call = call_of(engines, "decoder", past=engines.backend.allocate((65, WIDTH), "float16"))
    with pytest.raises(StereoNavError, match=r"past of decoder.*optimization profile"):
        engines.backend.run([call])


def test_an_engine_that_cannot_be_captured_still_runs_and_says_so_once(engines, monkeypatch, said):
    monkeypatch.setattr(runtime.Engine, "uncapturable", ["second"])
    run_encoders(engines, 5)
    assert said.text.count("first, second without a CUDA graph") == 1


def test_a_failed_enqueue_is_an_error_and_leaves_the_lanes_joined(engines, monkeypatch, gpu):
    monkeypatch.setattr(runtime.Engine, "broken", ["decoder"])
    with pytest.raises(StereoNavError, match=r"run decoder \(enqueueV3 failed"):
        engines.backend.run([], [call_of(engines, "second"), call_of(engines, "decoder")])
    engines.backend.synchronize()
    assert not gpu.schedule.pending


def test_no_failed_cuda_call_goes_unreported(built, gpu, said):
    def session():
        cuda._context.cache_clear()
        with closing(open_engines(built, "tensorrt", skip=["decoder"])) as engines:
            run_encoders(engines, 3)

    session()
    # If ending a capture could fail without ending it, nothing would work again; see the uncapturable case.
    for function in gpu.calls.keys() - {"cuStreamEndCapture", "enqueueV3"}:
        said.clear()
        gpu.calls.clear()
        gpu.schedule.pending.clear()
        gpu.failures = {function: (1, "UNKNOWN")}
        try:
            session()
            report = said.text
        except StereoNavError as error:
            report = str(error)
        assert f"{function} failed with CUDA_ERROR_UNKNOWN" in report


def test_running_out_of_gpu_memory_says_what_to_do(engines, gpu):
    gpu.failures["cuMemAlloc"] = gpu.calls["cuMemAlloc"] + 1, "OUT_OF_MEMORY"
    with pytest.raises(StereoNavError, match="close other programs"):
        engines.backend.allocate((1,), "uint8")


def test_closing_frees_everything_even_with_work_in_flight(engines, gpu):
    calls = run_encoders(engines, 3)
    engines.backend.run(calls)
    engines.close()
    assert not gpu.blocks and not gpu.objects and not gpu.schedule.pending
    with pytest.raises(ValueError, match="closed"):
        calls[0].tensors["x"].write(X)


def test_the_stand_in_notices_a_missing_event(engines, monkeypatch, gpu):
    monkeypatch.setattr(cuda.Stream, "follow", lambda *_: None)
    with pytest.raises(Violation, match="races"):
        run_encoders(engines, 1)
    gpu.schedule.pending.clear()


def test_the_stand_in_notices_a_missing_wait(engines):
    call = call_of(engines, "first")
    call.tensors["x"].write(X)
    engines.backend.run([call])
    with closing(cuda.PinnedMemory(call.tensors["y"].nbytes)) as pinned:
        result = pinned.array.view(np.float16)
        call.tensors["y"].memory.stream.download(result, call.tensors["y"].address)
        assert np.isnan(result).all()
        engines.backend.synchronize()
        assert np.isfinite(result).all()
