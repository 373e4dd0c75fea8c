"""One graph at a time, on hand-made layers with the outliers that real networks have."""

from contextlib import closing
from importlib.util import find_spec

import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from onnx import helper, numpy_helper

from stereonav.bundle import Bundle, Check, Graph, Quantised, Tensor
from stereonav.calibration.layers import Coverage
from stereonav.calibration.quantiser import Quantiser
from stereonav.calibration.statistics import Statistics
from stereonav.engines import ort
from stereonav.engines.pytorch import Program
from stereonav.engines.verify import compute, relative_error
from stereonav.export.lint import lint
from tests.engines.fakes import tensorrt_from

WIDTH = 128
SHAPES = {"MatMul": (1, 200, WIDTH), "Conv": (1, WIDTH, 12, 12)}
LOUDNESS = np.where(np.arange(WIDTH) % 32 == 5, 100, 1)
EVERYTHING = Coverage(narrowest=16, convolution_channels=16, convolution_products=0)


def activations(op, seed):
    """A few channels are a hundred times louder than the rest, and count for no more in the output."""
    random = np.random.default_rng(seed)
    loudness = LOUDNESS if op == "MatMul" else LOUDNESS[:, None, None]
    return ((random.normal(size=SHAPES[op]) + (op == "MatMul") * 3) * loudness).astype(np.float32)


def write_layer(root, op, floats):
    random, dtype = np.random.default_rng(0), {"fp32": "float32", "fp16": "float16"}[floats]
    if op == "MatMul":
        weight = random.normal(size=(WIDTH, WIDTH)) / LOUDNESS[:, None]
        nodes = [helper.make_node(op, ["x", "w"], ["p"]), helper.make_node("Add", ["p", "b"], ["y"])]
    else:
        weight = random.normal(size=(WIDTH, WIDTH, 3, 3)) / LOUDNESS[:, None, None]
        nodes = [helper.make_node(op, ["x", "w", "b"], ["y"], pads=[1] * 4)]
    constants = {"w": weight, "b": 10 * random.normal(size=WIDTH)}
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y, p = ([helper.make_tensor_value_info(name, kind, SHAPES[op])] for name in "xyp")
    stored = [numpy_helper.from_array(values.astype(dtype), name) for name, values in constants.items()]
    body = helper.make_graph(nodes, op, x, y, stored, value_info=p)
    tensor = Tensor(dtype=dtype, shape=SHAPES[op])
    graph = Graph(name=op, precision=floats, inputs={"x": tensor}, outputs={"y": tensor})
    (root / graph.file).parent.mkdir(parents=True)
    onnx.save(
        helper.make_model(body, opset_imports=[helper.make_opsetid("", 19)], ir_version=9), root / graph.file
    )
    quantised = Quantised(folder="int8", floats=floats, limit=1, small_pairs=True)
    return graph, graph.model_copy(update={"precision": "int8", "quantised": quantised})


class Case:
    def __init__(self, root, op):
        self.root, self.op = root, op
        pairs = [write_layer(root, op, floats) for floats in ("fp32", "fp16")]
        (self.fp32, self.int8), (_, self.int8_in_fp16) = pairs
        self.quantiser, self.program = (
            Quantiser(root / self.fp32.file, EVERYTHING),
            Program(root / self.fp32.file),
        )
        for seed in range(3):
            self.quantiser.watch(self.program, {"x": torch.from_numpy(activations(op, seed))})
        self.quantiser.write([0], {root / source.file: root / target.file for source, target in pairs})

    def on_torch(self, graph, x):
        x = torch.from_numpy(x.astype(graph.inputs["x"].dtype))
        return Program(self.root / graph.file).run({"x": x})["y"].float().numpy()


@pytest.fixture(params=SHAPES)
def case(request, tmp_path):
    return Case(tmp_path, request.param)


def test_outlier_channels_cost_little_in_either_precision(case):
    x = activations(case.op, 9)
    # Plain INT8 would step by three times the quiet channels' whole deviation.
    for graph in (case.int8, case.int8_in_fp16):
        assert relative_error(case.on_torch(graph, x), case.on_torch(case.fp32, x)) < 0.07


def test_onnx_runtime_uses_integer_kernels_that_do_not_saturate(case, monkeypatch, tmp_path):
    options = ort._options(case.int8)
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    monkeypatch.setattr(ort, "_options", lambda graph: options)
    x = activations(case.op, 9)
    with closing(ort.OrtBackend()) as backend:
        y = compute(backend, backend.load(case.root, case.int8), case.int8, {"x": x})["y"]
    assert relative_error(y, case.on_torch(case.int8, x)) < 1e-3
    nodes = onnx.load(tmp_path / "optimised.onnx", load_external_data=False).graph.node
    assert {"MatMul": "MatMulIntegerToFloat", "Conv": "QLinearConv"}[case.op] in {n.op_type for n in nodes}


def test_both_precisions_hold_the_same_integers_and_input_scale(case):
    def numbers(graph):
        nodes = list(ir.load(case.root / graph.file).graph)
        (layer,) = [n for n in nodes if n.op_type == case.op and n.inputs[1].producer()]
        x, weight = (value.producer() for value in layer.inputs[:2])
        return float(x.inputs[1].const_value.numpy()), weight.inputs[0].const_value.numpy().tolist()

    assert numbers(case.int8) == numbers(case.int8_in_fp16)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("tensorrt_rtx"), reason="needs tensorrt-rtx (x86-64 only)")
def test_nvidias_builder_takes_a_convolution(tmp_path):
    graph = Case(tmp_path, "Conv").int8_in_fp16
    with tensorrt_from("rtx"):
        from stereonav.engines.trt.process import compiled

        with compiled(tmp_path, graph, {}) as plan:
            assert plan.stat().st_size > 9 * WIDTH**2


def test_clipping_on_new_data_counts_against_the_layer(tmp_path):
    case = Case(tmp_path, "Conv")
    x = torch.from_numpy(activations(case.op, 9))
    case.quantiser.audit(case.program, {"x": x})
    assert case.quantiser.errors[0] == pytest.approx(case.quantiser.recipes[0].error, rel=0.05)
    case.quantiser.audit(case.program, {"x": 12 * x})
    assert case.quantiser.errors[0] > 10 * case.quantiser.recipes[0].error


def save_graph(path, nodes, constants, widths):
    x, y = (
        [helper.make_tensor_value_info(name, 1, ["rows", n])] for name, n in zip("xy", widths, strict=True)
    )
    stored = [numpy_helper.from_array(values.astype(np.float32), name) for name, values in constants.items()]
    body = helper.make_graph(nodes, path.stem, x, y, stored)
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def narrowing(root, seen, unseen):
    """The recipe that `seen` gives an MLP's second layer, and its INT8 and exact outputs for `unseen`."""
    weight = np.random.default_rng(1).normal(size=(512, 64))
    source, target = root / "fp32.onnx", root / "int8.onnx"
    save_graph(source, [helper.make_node("MatMul", ["x", "w"], ["y"])], {"w": weight}, weight.shape)
    quantiser = Quantiser(source, EVERYTHING)
    quantiser.watch(Program(source), {"x": seen})
    quantiser.write([0], {source: target})
    return quantiser.recipes[0], Program(target).run({"x": unseen})["y"].numpy(), unseen.numpy() @ weight


def test_a_huge_token_neither_clips_nor_coarsens_the_others(tmp_path):
    seen, unseen = torch.randn(2, 500, 512, generator=torch.Generator().manual_seed(0))
    unseen[0] *= 1000
    unseen[1, 7] = 150
    unseen[2] = 0
    _, ours, exact = narrowing(tmp_path, seen, unseen)
    assert relative_error(ours[0], exact[0]) < 0.02 and relative_error(ours[3:], exact[3:]) < 0.02
    assert relative_error(ours[1], exact[1]) < 0.06 and np.abs(ours[2]).max() < 0.1


def test_what_follows_a_gelu_gets_the_negative_half_of_the_range_too(tmp_path):
    inputs = 3 * torch.randn(2, 500, 512, generator=torch.Generator().manual_seed(0)) - 4
    recipe, ours, exact = narrowing(tmp_path, *torch.nn.functional.gelu(inputs))
    assert recipe.offset >= 96 and recipe.centre is None
    assert relative_error(ours, exact) < 0.02


def test_attention_reads_its_keys_and_values_without_a_bias_or_a_scale_for_each(tiny_bundle, tmp_path):
    graph = Bundle(tiny_bundle).graphs("fp32")["semantic"]
    check, source, target = Check.load(tiny_bundle, graph), tiny_bundle / graph.file, tmp_path / "int8.onnx"
    quantiser, inputs = Quantiser(source, EVERYTHING), {"frame": torch.from_numpy(check.inputs["frame"])}
    quantiser.watch(Program(source), inputs)
    quantiser.write([0], {source: target})
    products = [node for node in ir.load(target).graph if node.op_type == "MatMul"][:3]
    assert [node.inputs[1].producer().inputs[1].const_value.size for node in products] == [WIDTH, 1, 1]
    assert [node.outputs[0].consumers()[0].op_type for node in products[1:]] == ["Reshape"] * 2
    tokens = Program(target).run(inputs)["semantic"].numpy()
    assert 1e-4 < relative_error(Check.sample(tokens), check.expected["semantic"]) < 0.02


def test_a_quiet_branch_does_less_harm_than_a_loud_one(tmp_path):
    random, path, nodes, constants = np.random.default_rng(0), tmp_path / "fp32.onnx", [], {}
    for x, y, gain in (("x", "mid", 0.1), ("mid", "y", 0.75)):
        nodes += [
            helper.make_node("LayerNormalization", [x, f"{y}.1", f"{y}.0"], [f"{y}.normed"]),
            helper.make_node("MatMul", [f"{y}.normed", f"{y}.up"], [f"{y}.hidden"]),
            helper.make_node("MatMul", [f"{y}.hidden", f"{y}.down"], [f"{y}.out"]),
            helper.make_node("Mul", [f"{y}.out", f"{y}.gain"], [f"{y}.branch"]),
            helper.make_node("Add", [x, f"{y}.branch"], [y]),
        ]
        up, down = random.normal(size=(2, WIDTH, WIDTH)) / WIDTH**0.5
        constants |= {f"{y}.{key}": np.full(WIDTH, n) for key, n in (("0", 0), ("1", 1), ("gain", gain))}
        constants |= {f"{y}.up": up, f"{y}.down": down}
    save_graph(path, nodes, constants, (WIDTH, WIDTH))
    quantiser, inputs = (
        Quantiser(path, EVERYTHING),
        {"x": torch.tensor(random.normal(size=(500, WIDTH))).float()},
    )
    quantiser.watch(Program(path), inputs)
    # A branch of size g joins a stream of size 1, which makes it hypot(1, g).
    assert np.divide(quantiser.harms, quantiser.errors) == pytest.approx([0.1, 0.1, 0.6, 0.6], rel=0.05)


def test_a_layer_outside_any_branch_harms_by_its_whole_error(case):
    case.quantiser.audit(case.program, {"x": torch.from_numpy(activations(case.op, 9))})
    assert case.quantiser.harms == case.quantiser.errors


def test_work_is_counted_in_multiplications(case):
    per_run = {"MatMul": 200, "Conv": 12 * 12 * 9}[case.op] * WIDTH**2
    assert case.quantiser.work() == case.quantiser.work([0]) == 3 * per_run


@pytest.mark.parametrize(
    ("index", "values", "problem"),
    [
        (2, np.int8(3), "is not symmetric INT8"),
        (2, np.uint8(0), "is not symmetric INT8"),
        (1, np.float32(0), "not a positive number"),
        (1, np.float16(1), "another type than its input"),
        (1, np.ones(WIDTH, np.float32), "more than one scale for an activation"),
    ],
)
def test_the_lint_knows_what_tensorrt_refuses(tmp_path, index, values, problem):
    model = ir.load(tmp_path / Case(tmp_path, "MatMul").int8.file)
    assert not lint(model)
    (node,) = [node for node in model.graph if node.op_type == "QuantizeLinear"]
    tensor = ir.tensor(np.asarray(values))
    node.replace_input_with(index, ir.val("changed", tensor.dtype, tensor.shape, const_value=tensor))
    assert any(problem in line for line in lint(model))


def test_statistics_keep_a_rare_peak_in_bounded_memory():
    seen, rows = Statistics(8), torch.randn(50, 100, 8, generator=torch.Generator().manual_seed(0)) + 5
    rows[3, 7, 2] = 500
    for batch in rows:
        seen.add(batch)
    assert len(seen.sample) == 128 and seen.high.max() == 500
    assert torch.allclose(seen.mean, rows.mean((0, 1)))
    assert seen.typical.max() < 1.5
