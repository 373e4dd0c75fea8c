"""A bundle of three small hand-made graphs, shaped like the real ones, with NumPy as their reference."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from stereonav.bundle import Axis, Check, FileRecord, Graph, Manifest, PromptIds, Tensor
from stereonav.config import ModelConfig
from stereonav.files import sha256

# 96 bytes a row in FP32, so that most views of rows are not aligned as TensorRT needs.
WIDTH = 24
AXES = {"new": Axis(least=1, usual=4, most=16), "past": Axis(least=1, usual=8, most=64)}
NAMES = ("first", "second", "decoder")
ENCODERS = ("features", "volume", "structure", "semantic")
PROFILES = [
    {"new": Axis(least=5, usual=5, most=5), "past": Axis(least=3, usual=8, most=16)},
    {"new": Axis(least=4, usual=6, most=12)},
]


def weights(name, seed=0):
    return (
        np.random.default_rng([seed, (NAMES + ENCODERS).index(name)]).normal(size=(WIDTH, WIDTH)) / WIDTH**0.5
    )


def reference(name, x, past=None, seed=0):
    product = x @ weights(name, seed)
    return {"y": np.tanh(product)} if past is None else {"y": product + past.mean(0), "kv": np.tanh(product)}


def _graph(name, precision):
    dtype = {"fp32": "float32", "fp16": "float16"}[precision]
    if name != "decoder":
        fixed = Tensor(dtype=dtype, shape=(8, WIDTH))
        return Graph(name=name, precision=precision, inputs={"x": fixed}, outputs={"y": fixed})
    new, past = (Tensor(dtype=dtype, shape=(AXES[axis].most, WIDTH), axis=axis) for axis in AXES)
    inputs, outputs = {"x": new, "past": past}, {"y": new, "kv": new}
    return Graph(name=name, precision=precision, inputs=inputs, outputs=outputs, axes=AXES, profiles=PROFILES)


def _declare(tensors):
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(t.dtype)), [t.axis or t.shape[0], *t.shape[1:]]
        )
        for name, t in tensors.items()
    ]


def _write_graph(root, graph, seed):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["product"])]
    if graph.axes:
        nodes += [
            helper.make_node("Constant", [], ["axes"], value_ints=[0]),
            helper.make_node("ReduceMean", ["past", "axes"], ["mean"]),
            helper.make_node("Add", ["product", "mean"], ["y"]),
        ]
    if graph.name == "semantic":
        nodes.append(helper.make_node("Softmax", ["product"], ["attention"]))
    nodes.append(helper.make_node("Tanh", ["product"], ["kv" if graph.axes else "y"]))
    matrix = numpy_helper.from_array(weights(graph.name, seed).astype(graph.inputs["x"].dtype), "w")
    body = helper.make_graph(nodes, graph.name, _declare(graph.inputs), _declare(graph.outputs), [matrix])
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    (root / graph.file).parent.mkdir(parents=True, exist_ok=True)
    (root / graph.weights_file).unlink(missing_ok=True)
    location = (root / graph.weights_file).name
    onnx.save(model, root / graph.file, save_as_external_data=True, location=location, size_threshold=0)


def _write_check(root, graph, seed):
    rng = np.random.default_rng(1)
    inputs = {name: rng.normal(size=(5 if t.axis else 8, WIDTH)) for name, t in graph.inputs.items()}
    outputs = reference(graph.name, **inputs, seed=seed)
    (root / graph.check_file).parent.mkdir(exist_ok=True)
    np.savez(root / graph.check_file, **inputs, **{name: Check.sample(y) for name, y in outputs.items()})


def write_bundle(root, seed=0, precisions=("fp32", "fp16"), check_seed=None, names=NAMES):
    """With a `check_seed` other than `seed`, the stored outputs are those of other weights."""
    graphs = [_graph(name, precision) for precision in precisions for name in names]
    for graph in graphs:
        _write_graph(root, graph, seed)
        _write_check(root, graph, seed if check_seed is None else check_seed)
    listed = {name for graph in graphs for name in (graph.file, graph.weights_file, graph.check_file)}
    files = {
        name: FileRecord(size=(root / name).stat().st_size, sha256=sha256(root / name)) for name in listed
    }
    prompt = PromptIds(opening=[], no_history=[], frame_open=[], frame_close=[], ending=[], answer={})
    Manifest(config=ModelConfig(), prompt=prompt, graphs=graphs, files=files).save(root)
    return root
