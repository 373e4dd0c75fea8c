"""Which engines a run takes, and which it refuses."""

import errno
import os
import re
import shlex
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from stereonav import files
from stereonav.bundle import Bundle
from stereonav.cli import main
from stereonav.doctor import native
from stereonav.engines import backends, loading, receipts
from stereonav.engines.build import build
from stereonav.engines.loading import Unchecked, open_engines
from stereonav.engines.verify import MismatchError
from stereonav.errors import InputError, StereoNavError
from tests.engines.toy import NAMES, write_bundle
from tests.manifests import changed


def choice(bundle, *arguments, **options):
    with closing(open_engines(bundle, *arguments, **options)) as engines:
        return engines.backend.name, engines.precision


def flip_a_byte(file):
    content = np.fromfile(file, np.uint8)
    content[len(content) // 2] ^= 1
    content.tofile(file)


@pytest.fixture
def cpu_only(installed, monkeypatch):
    installed("onnxruntime")
    monkeypatch.setattr("stereonav.engines.ort._use_cuda", lambda: False)


def test_a_cpu_takes_fp32_unless_only_fp16_was_built_or_exported(toy, cpu_only, tmp_path):
    assert choice(toy, precision="fp16") == ("onnxruntime", "fp16")
    assert choice(toy) == ("onnxruntime", "fp32"), "a run's options changed the next run's default"
    build(toy, precision="fp16")
    assert choice(toy) == ("onnxruntime", "fp16")
    assert build(toy).precision == "fp32"
    assert choice(toy) == ("onnxruntime", "fp32")

    half = Bundle(write_bundle(tmp_path / "half", precisions=["fp16"]))
    assert choice(half) == ("onnxruntime", "fp16")
    with pytest.raises(InputError, match="no fp32 graphs"):
        build(half, precision="fp32")


def test_the_first_load_checks_the_very_engines_that_it_returns(toy, cpu_only, said, monkeypatch):
    checked, verify = [], loading.verify
    monkeypatch.setattr(
        loading, "verify", lambda *given, **more: checked.append(given[1]) or verify(*given, **more)
    )
    with closing(open_engines(toy, skip=["second"])) as engines:
        assert list(engines.loaded) == list(engines.graphs) == ["first", "decoder"]
        assert list(map(id, checked)) == list(map(id, engines.loaded.values()))
    assert "checking first, decoder" in said.text and "Using onnxruntime in fp32" in said.text
    choice(toy)
    choice(toy)
    assert len(checked) == len(NAMES)


def test_a_skipped_engine_is_held_to_the_same_rules_when_it_is_loaded_later(built):
    receipts.path(built.root, "tensorrt", built.graphs("fp16")["first"]).unlink()
    with closing(open_engines(built, skip=["first", "second"])) as engines:
        decoder = engines.loaded["decoder"]
        engines.load_more(["second", "decoder"])
        with pytest.raises(StereoNavError, match="first has not been built"):
            engines.load_more(["first"])
        assert list(engines.loaded) == list(engines.graphs) == ["decoder", "second"]
        assert engines.loaded["decoder"] is decoder


def test_a_read_only_bundle_runs_and_is_checked_every_time(toy, cpu_only, said, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)
    assert choice(toy) == choice(toy) == ("onnxruntime", "fp32")
    assert said.text.count("First use") == said.text.count("Read-only file system") == 2
    with pytest.raises(InputError, match=r"Read-only file system.*copy the bundle"):
        build(toy)


@pytest.mark.parametrize("use", [open_engines, build])
def test_engines_that_miss_the_stored_outputs_are_never_accepted(tmp_path, cpu_only, use):
    bundle = Bundle(write_bundle(tmp_path, check_seed=1))
    with pytest.raises(MismatchError, match="first in fp32 on onnxruntime does not reproduce"):
        use(bundle)
    assert not list(tmp_path.glob("engines/**/*.json"))


@pytest.mark.parametrize("use", [open_engines, build])
def test_weights_damaged_after_their_check_are_found(toy, cpu_only, use):
    build(toy)
    flip_a_byte(toy.root / toy.graphs("fp32")["first"].weights_file)
    with pytest.raises(InputError, match=r"damaged: graphs/fp32/first\.onnx\.data"):
        use(toy)


def test_built_tensorrt_engines_come_first_and_are_named(built, said):
    build(built, "onnxruntime")
    assert choice(built) == ("tensorrt", "fp16")
    assert "tensorrt in fp16 (GPU Orin (sm_87, 8 SMs), CUDA 12.6, TensorRT 10.3.0)" in said.text
    with pytest.raises(StereoNavError, match=r"has not been built; run .*--precision fp32"):
        choice(built, precision="fp32")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("gpu", r"built for GPU Orin .*not this machine's Thor"),
        ("tensorrt", r"built for TensorRT 10\.3\.0, not this machine's 11\.4\.0"),
        ("checkpoint", "another checkpoint"),
        ("flipped", "is damaged"),
        ("truncated", "is damaged"),
        ("deleted", "is damaged"),
        ("receipt", "damaged receipt"),
        ("weaker check", "checked by another version"),
        ("profiles", "another checkpoint or export"),
    ],
)
def test_stale_engines_are_refused_with_the_command_that_fixes_them(built, gpu, tensorrt, change, cause):
    build(built, "onnxruntime")
    graph = built.graphs("fp16")["second"]
    plan = next(built.root.glob("engines/tensorrt/fp16/second.*.plan"))
    older = receipts.read(built.root, "tensorrt", graph).model_copy(update={"acceptance": 1})
    {
        "gpu": lambda: setattr(gpu, "name", "Thor"),
        "tensorrt": lambda: setattr(tensorrt, "__version__", "11.4.0"),
        "checkpoint": lambda: write_bundle(built.root, seed=1),
        "flipped": lambda: flip_a_byte(plan),
        "truncated": lambda: plan.write_bytes(b""),
        "deleted": plan.unlink,
        "receipt": lambda: receipts.path(built.root, "tensorrt", graph).write_bytes(b"\0" * 40),
        "weaker check": lambda: receipts.save(built.root, "tensorrt", graph, older),
        "profiles": lambda: changed(
            built, graphs=[each.model_copy(update={"profiles": []}) for each in built.manifest.graphs]
        ),
    }[change]()
    with pytest.raises(StereoNavError, match=cause) as refusal:
        open_engines(Bundle(built.root))
    assert not gpu.blocks and not gpu.objects

    command = shlex.split(re.fullmatch(r".*; run `(.*)`", str(refusal.value))[1])
    assert command == ["stereonav", "build", str(built.root), "--backend", "tensorrt", "--precision", "fp16"]
    if change in ("checkpoint", "receipt"):
        assert main(command[1:]) == 0
        assert choice(Bundle(built.root)) == ("tensorrt", "fp16")
        assert len(list(plan.parent.glob("*.plan"))) == len(NAMES)


def test_passing_over_unbuilt_tensorrt_is_said_aloud(toy, tensorrt, installed, said):
    installed("tensorrt", "onnxruntime")
    assert choice(toy)[0] == "onnxruntime"
    assert re.search("WARNING .*Not using TensorRT.*stereonav build", said.text)
    installed("tensorrt")
    with pytest.raises(StereoNavError, match="has not been built; run `stereonav build"):
        choice(toy)


def test_passing_over_built_engines_for_want_of_tensorrt_is_said_aloud(built, cpu_only, said):
    assert choice(built) == ("onnxruntime", "fp32")
    assert re.search("WARNING .*TensorRT engines: tensorrt is not installed", said.text)


@pytest.mark.parametrize("use", [open_engines, build])
def test_with_no_back_end_the_error_says_what_to_install(toy, installed, use):
    installed()
    with pytest.raises(StereoNavError, match=r"setup-jetson.*pip install onnxruntime"):
        use(toy)
    with pytest.raises(StereoNavError, match="onnxruntime is not installed"):
        use(toy, "onnxruntime")
    with pytest.raises(InputError, match="choose from tensorrt, onnxruntime, torch"):
        use(toy, "tensorflow")


@pytest.mark.parametrize(
    ("on_gpu", "order"),
    [
        ({"onnxruntime", "torch"}, ["tensorrt", "onnxruntime", "torch"]),
        ({"torch"}, ["tensorrt", "torch", "onnxruntime"]),
        (set(), ["tensorrt", "onnxruntime", "torch"]),
    ],
)
def test_back_ends_on_the_gpu_rank_above_those_on_the_cpu(gpu, installed, monkeypatch, on_gpu, order):
    installed(*order)
    monkeypatch.setattr(backends, "_on_gpu", on_gpu.__contains__)
    assert list(backends.ranked()) == order


@pytest.fixture
def hashed(monkeypatch):
    names, sha256 = [], files.sha256
    monkeypatch.setattr(files, "sha256", lambda path: names.append(path.name) or sha256(path))
    return names


def test_a_file_is_hashed_again_only_once_it_has_changed_even_under_its_old_date(toy, hashed):
    name = toy.graphs("fp32")["first"].weights_file
    for _ in range(2):
        Bundle(toy.root).verify(name)
    assert hashed == ["first.onnx.data"]
    before = (toy.root / name).stat()
    flip_a_byte(toy.root / name)
    os.utime(toy.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):
        with pytest.raises(InputError, match="has changed since export"):
            toy.verify(name)


def test_a_start_after_a_build_hashes_nothing_and_leaves_no_plan_in_the_page_cache(
    built, hashed, monkeypatch
):
    choice(built)
    assert len(hashed) == len(NAMES), "the plans are copies, which have not been checked"
    receipts.path(built.root, "tensorrt", built.graphs("fp16")["first"]).unlink()
    released = []
    monkeypatch.setattr(os, "posix_fadvise", lambda file, *_: released.append(os.fstat(file).st_ino))
    build(built)
    assert {file.stat().st_ino for file in built.root.rglob("*.data")} <= set(released)
    hashed.clear()
    released.clear()
    choice(built)
    assert not hashed
    assert set(released) == {file.stat().st_ino for file in built.root.rglob("*.plan")}


def test_a_back_end_given_as_an_object_is_checked_whatever_the_receipts_say(toy, cpu_only):
    build(toy)
    with closing(backends.open_backend("onnxruntime")) as backend:
        assert list(open_engines(toy, backend).loaded) == list(NAMES)
        backend.run = lambda *lanes: None
        with pytest.raises(MismatchError, match="first in fp32"):
            open_engines(toy, backend)
        assert list(open_engines(toy, Unchecked(backend)).loaded) == list(NAMES)


def test_a_tensorrt_without_the_dla_compiler_names_the_package(gpu, installed, monkeypatch):
    def import_module(name):
        raise ImportError("libnvdla_compiler.so: cannot open shared object file")

    installed("tensorrt")
    monkeypatch.setattr(backends, "import_module", import_module)
    with pytest.raises(StereoNavError, match=r"does not import .* apt install nvidia-l4t-dla-compiler"):
        native.tensorrt()
