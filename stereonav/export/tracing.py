"""From a PyTorch module to an ONNX file, and to its description in the manifest."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from stereonav import bundle
from stereonav.bundle import IR_VERSION, OPSET, Axis, Graph, Precision
from stereonav.errors import StereoNavError
from stereonav.export.lint import lint
from stereonav.model.taps import listening

_NO_LIMIT = 1 << 40


@dataclass(frozen=True)
class Part:
    """A piece of the network that becomes one graph. `varying` names the axis of each tensor that has one.

    Parts that differ only in their weights may share `traces`, and are then traced once in each precision.
    """

    name: str
    module: nn.Module
    inputs: Sequence[str]
    outputs: Sequence[str]
    arrange: Callable[..., tuple[Any, ...]] = lambda *inputs: inputs
    varying: Mapping[str, str] = field(default_factory=dict)
    axes: Mapping[str, Axis] = field(default_factory=dict)
    profiles: Sequence[dict[str, Axis]] = ()
    runs: Sequence[dict[str, int]] = ()
    traces: dict[Precision, ir.Model] | None = None

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        return tree_leaves(self.module(*self.arrange(*inputs)))


class _WithTaps(nn.Module):
    """Returns the taps as further outputs, which is the only way to learn which ONNX values they become."""

    def __init__(self, part: Part, heard: Callable[[list[str]], None]) -> None:
        super().__init__()
        self.part, self.heard = part, heard
        self.net = part.module

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        with listening() as taps:
            outputs = self.part(*inputs)
        inner = {
            name: value for name, value in taps.items() if all(value is not output for output in outputs)
        }
        self.heard(list(inner))
        return [*outputs, *inner.values()]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's warnings are about its own internals. What it makes is linted and checked."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)


def _trace(part: Part, inputs: Sequence[Tensor]) -> ir.Model:
    taps: list[str] = []
    shapes = [{0: torch.export.Dim.DYNAMIC} if name in part.varying else None for name in part.inputs]
    program = torch.onnx.export(
        _WithTaps(part, taps.extend).eval(),
        (list(inputs),),
        dynamic_shapes=(shapes,) if part.varying else None,
        opset_version=OPSET,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    graph = program.model.graph
    names = [*part.inputs, *part.outputs, *taps]
    for value in (value for node in graph for value in node.outputs if value.name in names):
        value.name = f"{value.name}.inner"
    for value, name in zip([*graph.inputs, *graph.outputs], names, strict=True):
        value.name = name
    while len(graph.outputs) > len(part.outputs):
        graph.outputs.pop()
    return program.model


def _trace_once(part: Part, inputs: Sequence[Tensor], precision: Precision) -> ir.Model:
    if part.traces is None:
        return _trace(part, inputs)
    if precision not in part.traces:
        part.traces[precision] = _trace(part, inputs)
    model = part.traces[precision].clone()
    for name, weight in part.module.named_parameters("net"):
        model.graph.initializers[name].const_value = ir.tensor(weight.detach().numpy(), name=name)
    return model


def _simplify(model: ir.Model) -> None:
    def should_fold(node: ir.Node) -> bool | None:
        # Weights are cut and transposed once, here. Anything that makes a large tensor of a small one stays.
        return True if node.op_type in ("Slice", "Transpose") else None

    onnxscript.optimizer.fold_constants(model, output_size_limit=_NO_LIMIT, should_fold=should_fold)
    onnxscript.optimizer.optimize_ir(model)
    # The notes hold stack traces, with the paths of the exporting machine.
    ClearMetadataAndDocStringPass()(model)
    for value in (*model.graph.inputs, *model.graph.outputs, *model.graph.initializers.values()):
        value.metadata_props.clear()
    model.ir_version = IR_VERSION


def _write_in_bulk(model: ir.Model) -> None:
    """NumPy writes a transposed array element by element. So each is copied, but only as its turn comes."""

    def packed(values: np.ndarray) -> ir.TensorProtocol:
        return ir.tensor(torch.from_numpy(values).contiguous().numpy())

    for name, value in model.graph.initializers.items():
        if (stored := value.const_value) is not None and not stored.numpy().flags.c_contiguous:
            make = partial(packed, stored.numpy())
            value.const_value = ir.LazyTensor(make, stored.dtype, ir.Shape(stored.numpy().shape), name=name)


def _describe(part: Part, values: Sequence[ir.Value]) -> dict[str, bundle.Tensor]:
    described = {}
    for value in values:
        assert value.name is not None and value.shape is not None and value.dtype is not None
        shape: list[Any] = list(value.shape)
        if axis := part.varying.get(value.name):
            value.shape = ir.Shape([axis, *shape[1:]])
            shape[0] = part.axes[axis].most
        dtype: Any = value.dtype.numpy().name
        described[value.name] = bundle.Tensor(dtype=dtype, shape=tuple(shape), axis=axis)
    return described


def write_graph(part: Part, inputs: Sequence[Tensor], precision: Precision, root: Path) -> Graph:
    """Traces the part as it is, on inputs of the types that the graph is to take."""
    with _quietly(), torch.no_grad():
        model = _trace_once(part, inputs, precision)
        _simplify(model)
    if problems := lint(model):
        raise StereoNavError(
            f"TensorRT 10.3 cannot run {part.name} as this PyTorch exports it ({problems[0]}); "
            "install the tested versions with `pip install -c constraints.txt '.[export]'`"
        )
    graph = Graph(
        name=part.name,
        precision=precision,
        inputs=_describe(part, model.graph.inputs),
        outputs=_describe(part, model.graph.outputs),
        axes=dict(part.axes),
        profiles=list(part.profiles),
        runs=list(part.runs),
    )
    path, weights = root / graph.file, root / graph.weights_file
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_in_bulk(model)
    ir.save(model, path, external_data=weights.name, size_threshold_bytes=1024)
    weights.touch()
    return graph
