"""Finds what TensorRT 10.3 refuses or misreads, on a machine that does not have it."""

from collections.abc import Iterator

import onnx_ir as ir

from stereonav.bundle import OPSET


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# All of an operator's inputs must have one type in a strongly typed network.
_UNIFORM = _names(
    "Add Sub Mul Div Pow Min Max MatMul Gemm Conv ConvTranspose Concat Equal Less LessOrEqual Greater "
    "GreaterOrEqual And Or LayerNormalization InstanceNormalization"
)
# In FP16 these overflow on real activations, and the engine gives nonsense without a word.
_STATISTICS = _names("InstanceNormalization ReduceMean ReduceSum ReduceL2 Pow Sqrt")
_QUANTISERS = _names("QuantizeLinear DequantizeLinear")
# A list of what is allowed, so that an operator from a newer exporter is looked at before it is trusted.
KNOWN = (
    _UNIFORM
    | _STATISTICS
    | _QUANTISERS
    | _names(
        "Abs AveragePool Cast Clip Constant ConstantOfShape DepthToSpace Erf Exp Expand Floor Gather "
        "GatherElements Identity LeakyRelu Neg Not Pad Range Reciprocal ReduceMax ReduceMin Relu Reshape "
        "Resize Shape Sigmoid Slice Softmax Split Squeeze Tanh Tile Transpose Unsqueeze Where"
    )
)


def _quantiser_problems(node: ir.Node) -> Iterator[str]:
    x, *settings = (value for value in node.inputs if value is not None)
    constants = [value.const_value.numpy() for value in settings if value.const_value is not None]
    if len(constants) != 2:
        yield "lacks a constant scale or zero point"
        return
    scale, zero = constants
    if zero.dtype != "int8" or zero.any() or zero.shape != scale.shape:
        yield "is not symmetric INT8"
    if not ((scale > 0) & (scale < float("inf"))).all():
        yield "has a scale that is not a positive number"
    if scale.ndim and x.const_value is None:
        yield "has more than one scale for an activation"
    if node.op_type == "QuantizeLinear" and x.dtype not in (None, settings[0].dtype):
        yield "has a scale of another type than its input"


def _problems(node: ir.Node) -> Iterator[str]:
    inputs = [value for value in node.inputs if value is not None]
    types = {value.dtype for value in inputs} - {None}
    if node.domain or node.op_type not in KNOWN:
        yield "is not an operator that is known to work"
    if node.op_type in _QUANTISERS:
        yield from _quantiser_problems(node)
    if node.op_type in _UNIFORM and len(types) > 1:
        yield "has inputs of different types"
    if node.op_type in _STATISTICS and ir.DataType.FLOAT16 in types:
        yield "computes statistics in FP16"
    if node.attributes.get_int("stash_type") not in (None, ir.DataType.FLOAT):
        yield "does not keep its statistics in FP32"
    if ir.DataType.DOUBLE in types:
        yield "takes FP64"
    if ir.DataType.UINT8 in types and node.op_type != "Cast":
        yield "takes bytes, which can only be cast"
    if node.op_type == "Resize" and node.attributes.get_int("antialias"):
        yield "is antialiased"


def lint(model: ir.Model) -> list[str]:
    """One line for each problem."""
    opset = model.opset_imports.get("")
    found = [] if opset == OPSET else [f"the opset is {opset}, not {OPSET}"]
    return found + [
        f"{node.op_type} {node.name} {problem}" for node in model.graph for problem in _problems(node)
    ]
