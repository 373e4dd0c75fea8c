"""The machine's ceiling: the rate of one large matrix product, on the same back end and precision."""

import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stereonav.bundle import IR_VERSION, OPSET, Graph, Precision, Tensor
from stereonav.engines import wire
from stereonav.engines.backends import open_backend
from stereonav.engines.interface import BuiltInBackend, Call
from stereonav.engines.verify import allocate
from stereonav.engines.wire import message

# The matrices' side, and the products in one run: a GPU needs more of both to hide the launch.
_ON_CPU, _ON_GPU = (2048, 1), (4096, 16)
# The first runs are set-up and, on a GPU, the capture.
_LEAST_RUNS = 4

_TYPES: dict[Precision, Any] = {"fp32": "float32", "fp16": "float16"}
# Puts four deviations of a normal value at the end of INT8's range.
_INT8_STEP = 1 / 32


def _constant(name: bytes, values: np.ndarray) -> tuple[int, bytes]:
    sizes = [(1, size) for size in values.shape]
    return 5, message(*sizes, (2, wire.TYPES[values.dtype.name]), (8, name), (9, values.tobytes()))


def _node(op: bytes, inputs: bytes, output: bytes) -> tuple[int, bytes]:
    return 1, message(*[(1, name) for name in inputs.split()], (2, output), (4, op))


def _in_int8(weights: np.ndarray) -> list[tuple[int, bytes]]:
    return [
        _node(b"QuantizeLinear", b"x step zero", b"q"),
        _node(b"DequantizeLinear", b"q step zero", b"a"),
        _node(b"DequantizeLinear", b"w step w_zero", b"b"),
        _node(b"MatMul", b"a b", b"y"),
        _constant(b"w", (weights / _INT8_STEP).round().clip(-127, 127).astype(np.int8)),
        _constant(b"step", np.array(_INT8_STEP, weights.dtype)),
        *(_constant(name, np.array(0, np.int8)) for name in (b"zero", b"w_zero")),
    ]


def product_model(weights: np.ndarray, int8: bool = False) -> bytes:
    """The ONNX model y = x @ weights, all square. The numbers are onnx.proto's."""
    side, kind = len(weights), wire.TYPES[weights.dtype.name]
    shape = message(*[(1, message((1, side)))] * 2)
    matrix = message((1, message((1, kind), (2, shape))))
    x, y = (message((1, name), (2, matrix)) for name in (b"x", b"y"))
    body = _in_int8(weights) if int8 else [_node(b"MatMul", b"x w", b"y"), _constant(b"w", weights)]
    graph = message(*body, (2, b"ceiling"), (11, x), (12, y))
    return message((1, IR_VERSION), (7, graph), (8, message((1, b""), (2, OPSET))))


def _product(backend: BuiltInBackend, precision: Precision, side: int, root: Path) -> Call:
    around_int8: Precision = "fp16" if backend.on_gpu else "fp32"
    matrix = Tensor(dtype=_TYPES[around_int8 if precision == "int8" else precision], shape=(side, side))
    graph = Graph(name="ceiling", precision=precision, inputs={"x": matrix}, outputs={"y": matrix})
    # Not zeros, which draw less power and so allow higher clocks than real work does.
    values = np.random.default_rng(0).standard_normal(matrix.shape, np.float32).astype(matrix.dtype)
    (root / graph.file).parent.mkdir(parents=True)
    (root / graph.file).write_bytes(product_model(values, precision == "int8"))
    (root / graph.weights_file).touch()
    buffers = allocate(backend, graph)
    buffers["x"].write(values)
    with backend.compile(root, graph) as candidate:
        return Call(candidate.engine, buffers)


def measure_ceiling(backend_name: str, precision: Precision, seconds: float) -> float:
    """Operations a second, in the best of the runs that fit into `seconds`."""
    with TemporaryDirectory(prefix="stereonav-") as folder, closing(open_backend(backend_name)) as backend:
        side, products = _ON_GPU if backend.on_gpu else _ON_CPU
        calls = [_product(backend, precision, side, Path(folder))] * products
        runs: list[float] = []
        while len(runs) < _LEAST_RUNS or sum(runs) < seconds:
            started = time.perf_counter()
            backend.run(calls)
            backend.synchronize()
            runs.append(time.perf_counter() - started)
    return 2 * side**3 * products / min(runs)
