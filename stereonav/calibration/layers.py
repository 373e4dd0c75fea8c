"""The layers of a graph that can be INT8."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

# Integer tensor cores take channels in multiples of this.
_MULTIPLE = 16


@dataclass(frozen=True)
class Coverage:
    """Below these sizes, rounding a layer's input and rescaling its output take longer than INT8 saves."""

    narrowest: int
    convolution_channels: int = 192
    convolution_products: int = 10**9


@dataclass(frozen=True)
class Layer:
    """A Conv, or the MatMuls with constant weights that read one input, with their outputs side by side."""

    nodes: list[ir.Node]

    @property
    def is_conv(self) -> bool:
        return self.nodes[0].op_type == "Conv"

    @property
    def input(self) -> ir.Value:
        return operand(self.nodes[0], 0)

    @property
    def outputs(self) -> list[ir.Value]:
        return [node.outputs[0] for node in self.nodes]

    @property
    def widths(self) -> list[int]:
        return [dimensions(operand(node, 1))[0 if self.is_conv else 1] for node in self.nodes]

    @property
    def shape(self) -> tuple[int, ...]:
        first = dimensions(operand(self.nodes[0], 1))
        return first if self.is_conv else (first[0], sum(self.widths))

    @property
    def norm(self) -> ir.Node | None:
        """The LayerNorm that makes the input for this layer alone, so that its constants may be changed."""
        x, node = self.input, self.input.producer()
        if node is None or node.op_type != "LayerNormalization" or x.is_graph_output():
            return None
        constants = all(_is_row(node, index, self.shape[0]) for index in (1, 2))
        return node if constants and not self.is_conv and set(readers_of(x)) == set(self.nodes) else None

    @property
    def attention(self) -> ir.Node | None:
        """What gives attention's result, head after head, if the nodes make its queries, keys and values."""
        if len(self.nodes) != 3:
            return None
        scores, by_keys, mixing = (_follow(node, "Reshape", "Transpose", "MatMul") for node in self.nodes)
        if scores is by_keys and _follow(scores, "Softmax", "MatMul") is mixing:
            return _follow(mixing, "Transpose", "Reshape")
        return None

    def weight(self) -> Tensor:
        return torch.cat([constant(node, 1) for node in self.nodes], 1)

    def bias(self) -> Tensor:
        slots = zip(map(bias_slot, self.nodes), self.widths, strict=True)
        return torch.cat([constant(*slot) if slot else torch.zeros(width) for slot, width in slots])


def _follow(node: ir.Node | None, *ops: str) -> ir.Node | None:
    """The end of a chain of these operators, if nothing else reads along it."""
    for op in ops:
        readers = readers_of(node.outputs[0]) if node else []
        node = readers[0] if [reader.op_type for reader in readers] == [op] else None
    return node


def bias_slot(node: ir.Node) -> tuple[ir.Node, int] | None:
    if node.op_type == "Conv":
        return (node, 2) if len(node.inputs) > 2 and node.inputs[2] else None
    readers, width = readers_of(node.outputs[0]), dimensions(operand(node, 1))[1]
    if len(readers) == 1 and readers[0].op_type == "Add" and _is_row(readers[0], 1, width):
        return readers[0], 1
    return None


def operand(node: ir.Node, index: int) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def dimensions(value: ir.Value) -> tuple[Any, ...]:
    return tuple(value.shape or ())


def constant(node: ir.Node, index: int) -> Tensor:
    """A copy in FP32. The file's own pages are let go, so that a graph's weights never add up in memory."""
    stored = operand(node, index).const_value
    assert stored is not None
    values = torch.from_numpy(np.array(stored.numpy(), np.float32))
    if isinstance(stored, ir.ExternalTensor):
        stored.release()
    return values


def _is_row(node: ir.Node, index: int, width: int) -> bool:
    value = node.inputs[index] if index < len(node.inputs) else None
    return value is not None and value.is_initializer() and dimensions(value) == (width,)


def readers_of(value: ir.Value) -> list[ir.Node]:
    return [node for node in value.consumers() if node.op_type != "Shape"]


def _is_linear(node: ir.Node, coverage: Coverage) -> bool:
    shape = dimensions(operand(node, 1))
    return len(shape) == 2 and shape[0] >= coverage.narrowest and _suits(shape)


def _is_large_convolution(node: ir.Node, coverage: Coverage) -> bool:
    shape = dimensions(operand(node, 1))
    return (
        shape[2:] == (3, 3)
        and node.attributes.get_int("group", 1) == 1
        and min(shape[:2]) >= coverage.convolution_channels
        and _suits(shape[:2])
        and math.prod(shape[1:] + dimensions(node.outputs[0])) >= coverage.convolution_products
    )


def _suits(widths: tuple[int, ...]) -> bool:
    return all(width % _MULTIPLE == 0 for width in widths)


def find_layers(model: ir.Model, coverage: Coverage) -> list[Layer]:
    """In the graph's order, which is the same in every precision."""
    layers: dict[ir.Node | ir.Value, Layer] = {}
    for node in model.graph:
        if node.op_type not in ("MatMul", "Conv") or not operand(node, 1).is_initializer():
            continue
        if node.op_type == "Conv" and _is_large_convolution(node, coverage):
            layers[node] = Layer([node])
        elif node.op_type == "MatMul" and _is_linear(node, coverage):
            layers.setdefault(operand(node, 0), Layer([])).nodes.append(node)
    return [each for each in layers.values() if each.is_conv or sum(each.widths) >= coverage.narrowest]
