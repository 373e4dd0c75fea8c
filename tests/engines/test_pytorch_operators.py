"""Each operator of the PyTorch back end against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from stereonav.engines.pytorch import Program
from stereonav.engines.pytorch.attention import FUSED
from stereonav.engines.pytorch.operators import OPERATORS
from stereonav.export.lint import KNOWN
from tests.engines.small_graphs import RNG, assert_matches_onnx_runtime, floats, ints, save, tensors

END = np.iinfo(np.int64).max


def case(op, *inputs, fed=1, outputs=1, **attributes):
    """The first `fed` inputs are the graph's, and the rest constants."""
    return pytest.param(op, inputs, fed, outputs, attributes, id=op)


X, IMAGE, VOLUME = floats(2, 3, 4), floats(2, 4, 7, 6), floats(1, 4, 5, 6, 7)
ROUNDED, POSITIVE = X.round(), np.abs(X) + 0.1
UNARY = "Abs Erf Exp Floor Identity Neg Reciprocal Relu Sigmoid Tanh"
BINARY = "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub"
REDUCTIONS = ["ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"]
CASES = [
    *(case(op, X) for op in UNARY.split()),
    case("Sqrt", POSITIVE),
    *(case(op, ROUNDED, np.float32([1, -1, 2, 0.5]), fed=2) for op in BINARY.split()),
    *(case(op, X > 0, X[0] < 1, fed=2) for op in ("And", "Or")),
    *(case(op, X, ints(-1, 0), keepdims=0) for op in REDUCTIONS),
    *(case(op, X) for op in REDUCTIONS),
    case("ReduceSum", ROUNDED.astype(np.int32), ints(1)),
    case("Not", X > 0),
    case("Where", X > 0, np.float32(3), X),
    case("Max", X, floats(4), floats(3, 1)),
    case("Mul", X, np.float32(3)),
    case("Div", ints(7, -7, 7, -7), ints(2, 2, -2, -2)),
    case("Pow", X, np.int64(2)),
    case("Pow", POSITIVE, np.float32(-0.5)),
    case("Clip", X, np.float32(-0.5), np.float32(0.2)),
    case("Clip", X, None, np.float32(0.2)),
    case("LeakyRelu", X, alpha=0.2),
    case("Cast", X * 3, to=TensorProto.INT32),
    case("Cast", X * 5e4, to=TensorProto.FLOAT16),
    case("Cast", np.uint8([0, 200]), to=TensorProto.FLOAT),
    case("Softmax", X, axis=1),
    case("Constant", value=numpy_helper.from_array(X)),
    case("Constant", value_int=0),
    case("Constant", value_ints=[1, 2]),
    case("Constant", value_float=0.0),
    case("Constant", value_floats=[1.5]),
    case("ConstantOfShape", ints(2, 3), fed=0),
    case("ConstantOfShape", ints(2, 0), fed=0, value=numpy_helper.from_array(ints(4))),
    case("Range", *np.int32([9, 1, -3]), fed=0),
    case("Range", *np.float32([0.5, 2, 0.4]), fed=0),
    case("Shape", IMAGE, start=1, end=-1),
    case("Reshape", X, ints(0, -1, 2)),
    case("Reshape", floats(0, 3), ints(5, 0), allowzero=1),
    case("Transpose", X),
    case("Transpose", X, perm=[1, 2, 0]),
    case("Squeeze", floats(1, 3, 1)),
    case("Squeeze", floats(1, 3, 1), ints(-1)),
    case("Unsqueeze", X, ints(-1, 3, 0)),
    case("Expand", floats(3, 1), ints(2, 1, 4)),
    case("Tile", X, ints(1, 2, 3)),
    case("Concat", X, floats(2, 1, 4), axis=-2),
    case("Split", IMAGE, ints(1, 6), axis=2, outputs=2),
    case("Split", IMAGE, axis=2, num_outputs=3, outputs=3),
    case("Slice", IMAGE, ints(1, -3), ints(END, -1), ints(-1, 2), ints(2, 1)),
    case("Slice", IMAGE, ints(-1, 5), ints(-END, 1), ints(3, 2), ints(-1, -3)),
    case("Slice", X, ints(1, 2), ints(9, 2)),
    case("Gather", X, np.int64(-1), axis=1),
    case("Gather", X, np.int32([[0, -4], [3, 1]]), axis=-1, fed=2),
    case("GatherElements", X, RNG.integers(-4, 4, (2, 3, 6)), axis=2, fed=2),
    case("Pad", X, ints(0, 1, 2, 3, 0, -1)),
    case("Pad", X, ints(1, 2, 3, 0), np.float32(7), ints(-1, 0)),
    *(case("DepthToSpace", floats(2, 8, 3, 5), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("MatMul", X, floats(4, 9)),
    case("Gemm", floats(4, 3), floats(5, 4), floats(5), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", floats(3, 4), floats(4, 5)),
    case("Conv", IMAGE, floats(6, 2, 3, 3), floats(6), group=2, pads=[1, 2, 1, 2], strides=[2, 1]),
    case("Conv", IMAGE, floats(3, 4, 2, 2), pads=[0, 1, 2, 0], dilations=[2, 1], kernel_shape=[2, 2]),
    case("Conv", VOLUME, floats(3, 4, 5, 1, 1), floats(3), pads=[2, 0, 0, 2, 0, 0]),
    case("Conv", VOLUME, floats(4, 1, 2, 2, 2), group=4, strides=[2, 2, 2]),
    case("ConvTranspose", IMAGE, floats(4, 3, 3, 3), floats(3), strides=[2, 2], output_padding=[1, 0]),
    case("ConvTranspose", VOLUME, floats(4, 2, 4, 4, 4), strides=[2] * 3, pads=[1] * 6),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1),
    case("AveragePool", IMAGE, kernel_shape=[3, 2], pads=[1] * 4),
    case("AveragePool", VOLUME, kernel_shape=[2, 1, 1], strides=[2, 1, 1]),
    *(
        case("Resize", x, None, scales, sizes, mode=mode, coordinate_transformation_mode=coordinates)
        for coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners")
        for x, scales, sizes, mode in [
            (IMAGE, None, ints(2, 4, 1, 13), "linear"),
            (IMAGE, np.float32([1, 1, 1.7, 0.6]), None, "linear"),
            (IMAGE, np.float32([1, 1, 0.87, 0.87]), None, "cubic"),
            (VOLUME, None, ints(1, 4, 20, 9, 5), "linear"),
        ]
    ),
    case("QuantizeLinear", X, np.array(0.01, np.float32), np.array(0, np.int8)),
    case("DequantizeLinear", (9 * X).astype(np.int8), POSITIVE[0, 0], np.zeros(4, np.int8), axis=2),
    case("LayerNormalization", X, floats(4), floats(4), epsilon=0.1),
    case("LayerNormalization", X, floats(3, 4), axis=1),
    case("InstanceNormalization", IMAGE, floats(4), floats(4), epsilon=0.1),
    case("InstanceNormalization", floats(1, 4, 1, 1), floats(4), floats(4)),
]
each_case = pytest.mark.parametrize(("op", "inputs", "fed", "outputs", "attributes"), CASES)


def one_node(path, op, inputs, fed, outputs, attributes):
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    given = list(zip(names, inputs, strict=True))
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(op, names, results, **attributes)
    feeds = dict(given[:fed])
    return save(path / "one.onnx", [node], feeds, {n: x for n, x in given[fed:] if n}, results), feeds


@each_case
def test_operator_matches_onnx_runtime(tmp_path, op, inputs, fed, outputs, attributes):
    path, feeds = one_node(tmp_path, op, inputs, fed, outputs, attributes)
    assert_matches_onnx_runtime(Program(path), feeds)


@each_case
def test_operator_never_reads_the_device(tmp_path, op, inputs, fed, outputs, attributes):
    """Tensors on the meta device have no values, so any read that would break a capture fails here too."""
    path, feeds = one_node(tmp_path, op, inputs, fed, outputs, attributes)
    expected = Program(path).run(tensors(feeds))
    for name, value in Program(path, "meta").run(tensors(feeds, "meta")).items():
        assert (value.is_meta, value.shape, value.dtype) == (True, expected[name].shape, expected[name].dtype)


def test_every_operator_that_export_allows_has_a_case():
    assert {entry.id for entry in CASES} == set(OPERATORS) - {FUSED} == KNOWN
