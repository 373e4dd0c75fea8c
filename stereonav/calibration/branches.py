"""How loud each layer's branch is in the residual stream, which is how much of its error gets through."""

import math
from collections.abc import Sequence

import onnx_ir as ir
from torch import Tensor

from stereonav.calibration.layers import Layer, readers_of
from stereonav.calibration.statistics import TINY

# The names of a branch's output, and of the stream with it added.
_Join = tuple[str, str]


def _join(value: ir.Value) -> _Join | None:
    """Follows `value` past constants, casts and reshapes, to where it is added to something that varies."""
    readers = readers_of(value)
    if len(readers) != 1 or readers[0].op_type not in ("Add", "Mul", "Cast", "Gather", "Squeeze"):
        return None
    (node,) = readers
    if all(each is None or each is value or each.is_initializer() for each in node.inputs):
        return _join(node.outputs[0])
    return (str(value.name), str(node.outputs[0].name)) if node.op_type == "Add" else None


class Branches:
    """A product that joins no stream itself is in the branch that the next one is in."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._joins = [None if layer.is_conv else _join(layer.outputs[0]) for layer in layers]
        for number in reversed(range(len(layers) - 1)):
            if not layers[number].is_conv:
                self._joins[number] = self._joins[number] or self._joins[number + 1]
        self._energy = {name: TINY for join in self._joins for name in join or ()}

    def observe(self, name: str, value: Tensor) -> None:
        """Counts what tells tokens apart. Mean distances are hardly moved by a few huge ones."""
        if name in self._energy:
            rows = value.flatten(0, -2)
            self._energy[name] += float((rows - rows.mean(0)).abs_().mean(0).square().sum())

    @property
    def shares(self) -> list[float]:
        """For each layer, its branch's size over the stream's, or 1 if it is not in a branch."""
        return [
            math.sqrt(self._energy[join[0]] / self._energy[join[1]]) if join else 1 for join in self._joins
        ]
