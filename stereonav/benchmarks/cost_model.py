"""What a compiled kernel should cost on an Orin NX: its launch, and its arithmetic or traffic if longer."""

import math
import re
from typing import NamedTuple

# Three quarters of the module's dense peaks, and four fifths of its bandwidth.
OPERATIONS_PER_SECOND = {"Int8": 22.5e12, "Half": 11.25e12, "Float": 1.4e12}
BYTES_PER_SECOND = 81.6e9
LAUNCH_SECONDS = 4e-6

_BYTES = {"Int8": 1, "UInt8": 1, "Bool": 1, "Half": 2, "Float": 4, "Int32": 4, "Int64": 8}
_KERNEL = re.compile(r"Name: (.*?), LayerType: (\w+)(.*?)Outputs:(.*)")
_TENSOR = re.compile(r"Dimensions: \[([^\]]*)\].*?Datatype: (\w+)")


class _Tensor(NamedTuple):
    shape: list[int]
    type: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class PricedKernel(NamedTuple):
    """`kind` is products, convolutions, attention, or passes for those that only move memory."""

    name: str
    kind: str
    operations: int
    traffic: int
    seconds: float


def _tensors(text: str) -> list[_Tensor]:
    return [_Tensor(list(map(int, re.findall(r"\d+", shape))), kind) for shape, kind in _TENSOR.findall(text)]


def _product(inputs: list[_Tensor], output: _Tensor) -> tuple[int, list[_Tensor]]:
    """A fused kernel lists biases and residuals too, so the factors are found by their shapes."""
    matrices = [each for each in inputs if len(each.shape) > 1 and each.size > 1]
    fitting = [
        [left, right]
        for right in matrices
        for left in matrices
        if left is not right and left.shape[-1] == right.shape[-2] > 1 and right.shape[-1] == output.shape[-1]
    ]
    exact = [[a, b] for a, b in fitting if a.size // a.shape[-1] * b.shape[-1] == output.size]
    factors = (exact or fitting or [matrices[:2]])[-1]
    return 2 * output.size * factors[-1].shape[-2], factors


def _convolution(inputs: list[_Tensor], output: _Tensor, transposed: bool) -> tuple[int, list[_Tensor]]:
    batch, _, *sides = output.shape
    filters = (each for each in inputs if len(each.shape) == len(output.shape) and each.shape[0] > batch)
    weight = max(filters, key=lambda each: each.size)
    return 2 * weight.size * batch * math.prod(inputs[0].shape[2:] if transposed else sides), [weight]


def price(line: str) -> PricedKernel | None:
    """The kernel that a line of TensorRT's verbose log describes, if it describes one."""
    if not (match := _KERNEL.match(line)):
        return None
    name, layer, inputs, outputs = match[1], match[2], _tensors(match[3]), _tensors(match[4])
    transposed = layer == "deconv" or "Deco" in name
    if "_mha_" in name:
        kind, operations, factors = "attention", 4 * inputs[0].size * inputs[1].shape[-1], inputs[:2]
    elif layer == "correlation" or "Corr" in name or transposed:
        kind, (operations, factors) = "convolutions", _convolution(inputs, outputs[0], transposed)
    elif layer == "gemm" or "Fc" in name:
        kind, (operations, factors) = "products", _product(inputs, outputs[0])
    else:
        kind, operations, factors = "passes", 0, []
    arithmetic = max((operations / OPERATIONS_PER_SECOND[each.type] for each in factors), default=0)
    traffic = sum(each.size * _BYTES[each.type] for each in inputs + outputs)
    seconds = LAUNCH_SECONDS + max(arithmetic, traffic / BYTES_PER_SECOND)
    return PricedKernel(name, kind, operations, traffic, seconds)
