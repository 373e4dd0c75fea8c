"""Every graph that export writes, through the PyTorch back end."""

from contextlib import closing

import pytest

from stereonav.bundle import Bundle, Check
from stereonav.engines.pytorch import Program, TorchBackend
from stereonav.engines.pytorch.attention import FUSED
from stereonav.engines.verify import verify
from tests.engines.small_graphs import ON_CPU_AND_GPU, tensors


@pytest.fixture(params=["fp32", "fp16"])
def graphs(request, tiny_bundle):
    return Bundle(tiny_bundle).graphs(request.param)


@pytest.mark.parametrize("gpu", ON_CPU_AND_GPU)
def test_every_graph_reproduces_its_stored_outputs(tiny_bundle, graphs, gpu):
    with closing(TorchBackend(gpu)) as backend:
        for graph in graphs.values():
            errors = verify(backend, backend.load(tiny_bundle, graph), tiny_bundle, graph)
            assert max(errors.values()) < {"fp32": 1e-4, "fp16": 5e-3}[graph.precision], graph.name


def test_no_graph_reads_the_device_so_all_can_be_captured(tiny_bundle, graphs):
    for graph in graphs.values():
        inputs = tensors(Check.load(tiny_bundle, graph).inputs, "meta")
        outputs = Program(tiny_bundle / graph.file, "meta").run(inputs)
        assert {name: x.is_meta for name, x in outputs.items()} == dict.fromkeys(graph.outputs, True)


@pytest.mark.parametrize("name", ["semantic", "structure", "decoder1", "decoder3"])
def test_all_attention_in_the_transformers_is_fused(tiny_bundle, graphs, name):
    operators = {node.op for node in Program(tiny_bundle / graphs[name].file).nodes}
    assert operators & {FUSED, "Softmax"} == {FUSED}
