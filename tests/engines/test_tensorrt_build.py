"""Building TensorRT engines, with the stand-in builder in real child processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from stereonav.bundle import Bundle
from stereonav.engines.build import build
from stereonav.engines.loading import open_engines
from stereonav.engines.trt.workarounds import compiler_flags
from stereonav.errors import StereoNavError
from tests.engines.fakes.runtime import plan_facts
from tests.engines.toy import NAMES, write_bundle

COMMAND = """
import sys
from stereonav.cli import main
from tests.engines.fakes import stand_in_gpu, tensorrt_from
with stand_in_gpu(), tensorrt_from("standin"):
    sys.exit(main(sys.argv[1:]))
"""
PATIENCE = 60


def folder(bundle):
    return bundle.root / "engines" / "tensorrt"


def stored(bundle):
    files = (file for file in folder(bundle).rglob("*.*") if file.suffix not in (".log", ".checked"))
    return {file.relative_to(folder(bundle)): file.read_bytes() for file in files}


def facts(bundle, name):
    (plan,) = folder(bundle).glob(f"fp16/{name}.*.plan")
    return plan_facts(plan.read_bytes())


def remove_engine(bundle, name):
    for file in folder(bundle).glob(f"fp16/{name}.*"):
        file.unlink()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.fixture
def start_build():
    started = []

    def start(bundle, fault=""):
        command = [sys.executable, "-c", COMMAND, "build", str(bundle.root)]
        environment = os.environ | {"STAND_IN_FAULT": fault}
        checkout = Path(__file__).parents[2]
        started.append(
            subprocess.Popen(command, cwd=checkout, env=environment, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def hanging_builder(bundle, name):
    log = folder(bundle) / "fp16" / f"{name}.log"
    line = wait_for(lambda: log.exists() and log.read_text().endswith("\n") and log.read_text())
    return psutil.Process(int(line.split()[-1]))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_engine_gets_a_process_and_the_timings_of_those_before(built):
    assert len({os.getpid(), *(facts(built, name)["process"] for name in NAMES)}) == len(NAMES) + 1
    assert facts(built, "decoder")["timed_before"] == ["first", "second"]


def test_the_workspace_is_capped_and_each_profile_comes_before_the_whole_range(built):
    found = facts(built, "decoder")
    assert (found["workspace"], found["switches"]) == (4 << 30, None)
    lengths = [
        {name: [shape[0] for shape in shapes] for name, shapes in each.items()} for each in found["profiles"]
    ]
    assert lengths == [
        {"x": [5, 5, 5], "past": [3, 8, 16]},
        {"x": [4, 6, 12], "past": [1, 8, 64]},
        {"x": [1, 4, 16], "past": [1, 8, 64]},
    ]


def test_the_builder_starts_with_the_workarounds_after_the_users_own(built, monkeypatch):
    remove_engine(built, "first")
    monkeypatch.setenv("STAND_IN_VERSION", "10.13.2")
    monkeypatch.setenv("__LUNOWUD", "-mine -peep:fc_h_fusion=off")
    build(built)
    assert facts(built, "first")["switches"] == "-mine -peep:fc_h_fusion=off -peep:match_dual_gemm=off"


@pytest.mark.parametrize(
    ("version", "capability", "expected"),
    [
        ((10, 7), (8, 7), set()),
        ((10, 14), (8, 7), {"fc_h_fusion", "match_dual_gemm"}),
        ((10, 16), (11, 0), {"fc_h_fusion"}),
        ((11, 4), (8, 7), {"fc_h_fusion", "cuda_tile"}),
        ((11, 0), (11, 0), {"fc_h_fusion", "match_dual_gemm"}),
    ],
)
def test_workarounds_go_by_version_and_gpu(version, capability, expected):
    flags = compiler_flags(version, capability)
    assert {name for name in ("fc_h_fusion", "match_dual_gemm", "cuda_tile") if name in flags} == expected


def test_a_second_build_does_nothing(built):
    before = stored(built)
    result = build(built)
    assert (result.backend, result.precision, result.kept) == ("tensorrt", "fp16", list(NAMES))
    assert stored(built) == before


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("kill", "killed while building first, most likely for lack of memory"),
        ("crash", r"crashed while building first \(Segmentation fault.*first\.log"),
        ("parse", r"could not read .*first\.onnx .*Col2Im: UNSUPPORTED_NODE"),
        ("refuse", r"could not build first \(Error Code 2: OutOfMemory .*add swap"),
        ("nonsense", r"first in fp32 on tensorrt does not reproduce .* y \(relative error 0.1,"),
    ],
)
def test_a_build_that_fails_in_every_precision_says_why_and_leaves_the_old_engines(
    built, monkeypatch, fault, message
):
    before = stored(built)
    monkeypatch.setenv("STAND_IN_FAULT", f"{fault}:first")
    with pytest.raises(StereoNavError, match=rf"\A[^\n]*{message}[^\n]*\Z"):
        build(Bundle(write_bundle(built.root, seed=1)))
    assert stored(built) == before


def test_a_damaged_plan_is_rebuilt_alone_and_a_damaged_timing_cache_is_dropped(built):
    for file in (next(folder(built).glob("fp16/second.*.plan")), folder(built) / "timing.cache"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert build(built).kept == ["first", "decoder"]
    assert facts(built, "second")["timed_before"] == []
    open_engines(built).close()


def test_another_gpu_gets_new_engines_without_the_old_timings(built, gpu):
    gpu.multiprocessors = 16
    assert build(built).kept == []
    assert facts(built, "first")["timed_before"] == []
    open_engines(built).close()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_ends_its_builder_and_can_be_resumed(built, start_build, interruption):
    remove_engine(built, "decoder")
    before = stored(built)
    command = start_build(built, "hang:decoder")
    builder = hanging_builder(built, "decoder")
    command.send_signal(interruption)
    assert "Traceback" not in command.communicate(timeout=PATIENCE)[1]
    wait_for(lambda: has_ended(builder))
    assert stored(built) == before
    with pytest.raises(StereoNavError, match="decoder has not been built"):
        open_engines(built, "tensorrt")

    leftover = folder(built) / "fp16" / ".decoder.1.partial"
    leftover.write_bytes(b"half a plan")
    assert build(built).kept == ["first", "second"]
    assert not leftover.exists()


def test_two_builds_take_turns(built, start_build):
    remove_engine(built, "decoder")
    one = start_build(built, "hang:decoder")
    hanging_builder(built, "decoder")
    other = start_build(built)
    assert any("Waiting for another build" in line for line in other.stderr)
    assert other.poll() is None
    one.kill()
    assert "ready to run on tensorrt in fp16" in other.stderr.read()
    assert other.wait(PATIENCE) == 0
    with closing(open_engines(built)) as engines:
        assert engines.backend.name == "tensorrt"


def test_an_old_tensorrt_is_refused_not_passed_over(toy, tensorrt, monkeypatch):
    monkeypatch.setattr(tensorrt, "__version__", "8.5.2.2")
    with pytest.raises(StereoNavError, match=r"8\.5\.2\.2 is too old.*JetPack 6\.2"):
        build(toy)
