"""NVIDIA's own parser and builder, which need no GPU in TensorRT-RTX, on the exported graphs.

At full size: STEREONAV_FULL_BUNDLE=bundle pytest -m full -s tests/engines/test_real_builder.py
"""

import mmap
import os
import resource
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from stereonav.bundle import Bundle
from stereonav.engines.widening import wider
from stereonav.errors import StereoNavError
from tests.engines.fakes import tensorrt_from

# Not documented: the kernels of fused attention carry this name.
FUSED_ATTENTION = b"_gemm_mha_v2"
WITH_ATTENTION = ("semantic", "structure", "features", "decoder")

pytestmark = pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx (x86-64 only)")


@pytest.fixture
def compiled():
    with tensorrt_from("rtx"):
        from stereonav.engines.trt.process import compiled

        yield compiled


def build_all(compiled, bundle, precision, scratch):
    """Builds beside links to the graphs, so that the bundle stays as it is. Returns those that fused."""
    (scratch / "graphs").symlink_to((bundle.root / "graphs").resolve())
    fused = set()
    for name, graph in bundle.graphs(precision).items():
        started, notes = time.monotonic(), []
        with (
            compiled(scratch, graph, {}, notes=notes) as plan,
            plan.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if content.find(FUSED_ATTENTION) >= 0:
                fused.add(name)
                assert not notes
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(
                f"{name} in {precision}: {time.monotonic() - started:.0f} s, {len(content) / 1e6:.0f} MB, "
                f"attention fused: {name in fused}, largest builder so far: {peak:.1f} GB"
            )
    return fused


def with_attention(bundle):
    return {name for name in bundle.graphs("fp16") if name.startswith(WITH_ATTENTION)} - {"decoder0"}


@pytest.mark.slow
def test_every_fp16_graph_builds_with_attention_fused(compiled, tiny_bundle, tmp_path):
    bundle = Bundle(tiny_bundle)
    fused = build_all(compiled, bundle, "fp16", tmp_path)
    assert fused >= with_attention(bundle) and "fusion" not in fused


@pytest.mark.slow
def test_every_fp32_graph_builds(compiled, tiny_bundle, tmp_path):
    bundle = Bundle(tiny_bundle)
    build_all(compiled, bundle, "fp32", tmp_path)
    assert {log.stem for log in tmp_path.glob("engines/tensorrt/fp32/*.log")} == set(bundle.graphs("fp32"))


@pytest.mark.full
def test_every_full_size_graph_builds_with_attention_fused(compiled, tmp_path):
    if not (root := os.environ.get("STEREONAV_FULL_BUNDLE")):
        pytest.skip("set STEREONAV_FULL_BUNDLE to a full-size bundle with FP16 graphs")
    bundle = Bundle(Path(root))
    assert build_all(compiled, bundle, "fp16", tmp_path) >= with_attention(bundle)


def test_several_profiles_and_casts_at_the_boundary_build(compiled, toy):
    graph = wider(toy, toy.graphs("fp16")["decoder"])
    sizes = []
    for each in (graph.model_copy(update={"profiles": []}), graph):
        with compiled(toy.root, each, {}) as plan:
            sizes.append(plan.stat().st_size)
    assert sizes[0] < sizes[1], "each profile brings kernels of its own"


def test_the_real_parsers_complaint_reaches_the_user_in_one_line(compiled, toy):
    graph = toy.graphs("fp16")["first"]
    file = toy.root / graph.file
    file.write_bytes(file.read_bytes().replace(b"Tanh", b"Tank"))
    with (
        pytest.raises(StereoNavError, match=r"\A[^\n]*could not read[^\n]*Tank[^\n]*\Z"),
        compiled(toy.root, graph, {}),
    ):
        pass
    assert not list(toy.root.rglob("*.partial"))
