"""Operators that work element by element, and reductions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal

import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional

from stereonav.engines.pytorch.operators import OPERATORS, Floats, Ints, accumulating, operator

_DTYPES: dict[int, torch.dtype] = {
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
}
_PLAIN: dict[str, Callable[..., Tensor]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "Equal": torch.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Floor": torch.floor,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Identity": lambda x: x,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Max": lambda *terms: reduce(torch.maximum, terms),
    "Min": lambda *terms: reduce(torch.minimum, terms),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Reciprocal": torch.reciprocal,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Where": torch.where,
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceL2": lambda x, dim, keepdim: torch.linalg.vector_norm(x, dim=dim, keepdim=keepdim),
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceSum": torch.sum,
}


def _plain(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    return function(*inputs)


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @accumulating
    def run(
        x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: Literal[0] = 0
    ) -> Tensor:
        return function(x, dim=axes or list(range(x.ndim)), keepdim=bool(keepdims)).to(x.dtype)

    return run


OPERATORS.update({name: partial(_plain, function) for name, function in _PLAIN.items()})
OPERATORS.update({name: _reduction(function) for name, function in _REDUCTIONS.items()})


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


@operator("Pow")
def power(x: Tensor, exponent: Floats) -> Tensor:
    if len(exponent) != 1:
        raise NotImplementedError("only a single exponent is supported")
    return x.pow(exponent[0]).to(x.dtype)


@operator("Clip")
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return x if low is None and high is None else x.clamp(low, high)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return functional.leaky_relu(x, alpha)


@operator("Cast")
def cast(x: Tensor, *, to: int, saturate: Any = 1) -> Tensor:
    """`saturate` concerns 8-bit floats only: a value that is too large for FP16 becomes infinite."""
    if to not in _DTYPES:
        raise NotImplementedError(f"{TensorProto.DataType.Name(to)} is not supported")
    return x.to(_DTYPES[to])


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim)) if values.ndim else values


@operator("QuantizeLinear")
def quantize(x: Tensor, scale: Tensor, zero: Tensor, *, axis: int = 1, saturate: Any = 1) -> Tensor:
    steps = (x.float() / _along(scale, x, axis).float()).round_().add_(_along(zero, x, axis))
    limits = torch.iinfo(zero.dtype)
    return steps.clamp_(limits.min, limits.max).to(zero.dtype)


@operator("DequantizeLinear")
def dequantize(x: Tensor, scale: Tensor, zero: Tensor, *, axis: int = 1) -> Tensor:
    """The product that follows is in floating point: this shows what INT8 computes, without its speed."""
    return x.to(scale.dtype).sub_(_along(zero, x, axis)).mul_(_along(scale, x, axis))


@operator("Softmax")
def softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return x.softmax(axis)
