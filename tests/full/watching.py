"""A back end that runs a bundle's own graphs as the policy asks, and compares what it sees with the taps."""

import re
from collections import defaultdict
from functools import partial

import numpy as np
import onnx
import torch

from stereonav.bundle import Tensor
from stereonav.config import GeometryConfig, LanguageConfig
from stereonav.engines.interface import Call
from stereonav.engines.verify import compute
from stereonav.export.orthogonal import rotation_about_ones
from stereonav.export.rotation import unrotate
from stereonav.model.layers import as_grid, double
from stereonav.model.volume import RawVolume
from tests.reference import reference

with np.load(reference.HERE / "golden.npz") as golden:
    SHAPES = {name.removesuffix(":shape"): tuple(golden[name]) for name in golden if name.endswith(":shape")}

# Taps that are outputs of a graph, or that are the same value as another tap.
ALIASES = {
    "semantic": "semantic.tokens",
    "structure": "structure.tokens",
    "geometry": "geometry.tokens",
    "disparity": "depth.initial",
    "next_hidden4": "depth.gru.hidden4",
    "geometry.features32": "geometry.edgenext32",
}
MONO_HEAD = "FoundationStereo.model.feature.dino.depth_anything.depth_head.scratch"


def unrotated(shape, stream):
    images, tokens, width = shape
    return (stream.reshape(tokens, images, width) @ rotation_about_ones(width).T).transpose(0, 1)


def structure_grid(stream):
    return as_grid(unrotated(SHAPES["structure.block0"], stream)[:, 5:], 37)


def mono_path(level, x):
    constants = (
        reference.tensor(f"{MONO_HEAD}.refinenet{level}.out_conv.{name}") for name in ("weight", "bias")
    )
    return double(torch.conv2d(x, *(each.float() for each in constants)))


def other_forms():
    """For a value of the graphs: its shape, the tap that follows from it, and how."""
    for tap, shape in SHAPES.items():
        if match := re.fullmatch(r"(semantic|structure|geometry\.mono)\.(embedded|block\d+)", tap):
            stream = (1, shape[0] * shape[1], shape[2])
            yield f"{match[1]}.rotated.{match[2]}", (stream, tap, partial(unrotated, shape))
    yield "structure.rotated.block22", (SHAPES["structure.block0"], "structure.grid", structure_grid)
    for level in (1, 4):
        images, channels, side, _ = SHAPES[tap := f"geometry.mono.path{level}"]
        shape = (images, channels, side // 2, side // 2)
        yield f"geometry.mono.unit{level}", (shape, tap, partial(mono_path, level))
    tap = "geometry.volume.filtered"
    yield "filtered", (None, tap, lambda x: x.permute(0, 3, 1, 2).reshape(SHAPES["geometry.volume.filtered"]))


OTHER_FORMS = dict(other_forms())
INNER_SHAPES = SHAPES | {name: shape for name, (shape, _, _) in OTHER_FORMS.items() if shape}


def raw_volume(left, right):
    """No graph makes it. This is the network's own, which the graph is checked against at export."""
    volume = RawVolume(GeometryConfig(), left.shape[-1]).requires_grad_(False)
    for name, parameter in volume.project.named_parameters():
        parameter.copy_(reference.tensor(f"FoundationStereo.model.proj_cmb.{name}"))
    return volume(torch.from_numpy(left).float(), torch.from_numpy(right).float()).numpy()


class Watching:
    def __init__(self, backend, inner_taps):
        self.backend, self.inner_taps = backend, inner_taps
        self.errors = {}
        # By position in the prompt, since the decoder sees it in pieces.
        self.prompt = defaultdict(lambda: np.zeros((4096, 2048), np.float32))
        # The last layer's keys and values, by row of the cache.
        self._cache = defaultdict(lambda: np.zeros((4352, 8, 128), np.float32))
        self.armed = False

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def load(self, root, graph):
        model = onnx.load(root / graph.file, load_external_data=False)
        names = {name for node in model.graph.node for name in node.output} & INNER_SHAPES.keys()
        if not self.inner_taps:
            names = set()
        model.graph.output.extend(onnx.helper.make_tensor_value_info(name, 1, None) for name in names)
        taps = {name: Tensor(dtype="float32", shape=INNER_SHAPES[name]) for name in names}
        tapped = graph.model_copy(update={"name": f".{graph.name}", "outputs": graph.outputs | taps})
        # Beside the original, whose weights it shares.
        onnx.save(model, root / tapped.file)
        try:
            engine = self.backend.load(root, tapped)
            if "rows" in graph.inputs:
                self._last = graph, engine
            return tapped, names, engine
        finally:
            (root / tapped.file).unlink()

    def run(self, *lanes):
        for lane in lanes:
            for (graph, taps, engine), tensors in lane:
                tensors = {**tensors, **{name: self.allocate(INNER_SHAPES[name], "float32") for name in taps}}
                self.backend.run([Call(engine, tensors)])
                if self.armed:
                    (self._see_decoder if graph.runs else self._see)(graph, engine, tensors)

    def compare(self, tap, values):
        self.errors[tap] = reference.error(tap, values)

    def _see(self, graph, engine, tensors):
        for name in graph.outputs:
            for tap in {name, ALIASES.get(name)} & SHAPES.keys() - self.errors.keys():
                self.compare(tap, tensors[name].read())
            if name in OTHER_FORMS and OTHER_FORMS[name][1] not in self.errors:
                _, tap, restore = OTHER_FORMS[name]
                self.compare(tap, restore(torch.from_numpy(tensors[name].read()).float()).numpy())
        if "right4" in graph.outputs and "geometry.volume.raw" not in self.errors:
            self.compare("geometry.volume.raw", raw_volume(tensors["left4"].read(), tensors["right4"].read()))

    def _see_decoder(self, graph, engine, tensors):
        if graph.name == ".decoder0":
            self._positions = tensors["positions"].read()
            self.prompt["embedded"][self._positions] = tensors["x"].read()
        if graph.name == ".decoder1" and self.inner_taps:
            self.prompt["layer0"][self._positions] = unrotate(tensors["y"].read())
        if graph.name == f".decoder{LanguageConfig().layers - 1}":
            self.prompt["hidden"][self._positions] = self._finish(tensors)

    def _finish(self, tensors):
        """The policy runs the last graph only for the tokens that it needs, and the tap has them all."""
        new, total = tensors["x"].shape[0], tensors["keys"].shape[0]
        inputs = {"x": tensors["y"].read(), "queries": tensors["next_queries"].read(), "rows": np.arange(new)}
        for name in ("keys", "values"):
            self._cache[name][total - new : total] = tensors[f"new_{name}"].read()
            inputs[name] = self._cache[name][:total]
        graph, engine = self._last
        return compute(self.backend, engine, graph, inputs | {"mask": tensors["mask"].read()})["hidden"]
