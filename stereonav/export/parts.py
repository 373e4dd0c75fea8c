"""How the network is cut into graphs, and the inputs on which each is traced and checked.

Graphs are joined by name: an input is the output of that name from an earlier graph.
"""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from stereonav.config import ModelConfig
from stereonav.export.decoder import after_opening, decoder_parts, first_inputs
from stereonav.export.rotation import rotate_language
from stereonav.export.tracing import Part
from stereonav.model.checkpoint import Checkpoint
from stereonav.model.depth_start import Estimate, Evidence
from stereonav.model.features import Features
from stereonav.model.language import LanguageModel
from stereonav.policy.layout import Embeddings, lay_out
from stereonav.policy.prompt import Prompt
from stereonav.policy.shapes import Shapes
from stereonav.policy.tree import CHOICES, AnswerTree, every_prefix

# These are FP32 in every precision; the other floating-point tensors take the graph's.
ALWAYS_FP32 = frozenset({"x", "turns", "hidden", "disparity"})

_ENCODERS = {
    "semantic": (("frame",), ("semantic",)),
    "structure": (("frame",), ("structure",)),
    "features": (("frame",), Features._fields),
    "volume": (Features._fields[:5], ("geometry", "filtered")),
    "fusion": (("semantic", "structure", "geometry"), ("tokens",)),
}
_DEPTH = {
    "depth_start": (
        ("frame", "hidden", "filtered", "left4", "right4", "mono"),
        Estimate._fields + Evidence._fields,
    ),
    "depth_step": (Estimate._fields + Evidence._fields, tuple(f"next_{name}" for name in Estimate._fields)),
    "depth_finish": (("frame", "disparity", "hidden4"), ("full_disparity",)),
}
_INSTRUCTION = "Walk past the table and stop at the door."


def sample_frame(size: int) -> np.ndarray:
    """A seeded stereo pair with detail at every scale, and a disparity that grows toward the bottom."""
    random = np.random.default_rng(0)
    octaves = [random.integers(0, 256, (cells, cells, 3), np.uint8) for cells in (3, 12, size // 3)]
    scene = np.mean([np.array(Image.fromarray(cells).resize((size, size))) for cells in octaves], axis=0)
    left = np.clip(2 * scene - 128, 0, 255).astype(np.uint8)
    return np.stack([left, [np.roll(row, -1 - y // 16, axis=0) for y, row in enumerate(left)]])


def part_count(config: ModelConfig) -> int:
    return len(_ENCODERS) + config.language.layers + 1 + len(_DEPTH)


class Partitioner:
    """Yields the parts in order, loading each one's weights in its turn.

    The caller puts each part's outputs into `values` before asking for the next.
    """

    def __init__(self, checkpoint: Checkpoint, prompt: Prompt, embed: Embeddings) -> None:
        self._checkpoint, self._prompt, self._embed = checkpoint, prompt, embed
        self._config = checkpoint.config
        self.values = {"frame": torch.from_numpy(sample_frame(self._config.camera.size))}
        self.opening: dict[str, np.ndarray] = {}

    def __iter__(self) -> Iterator[Part]:
        for name, (inputs, outputs) in _ENCODERS.items():
            yield Part(name, self._module(name), inputs, outputs)
        yield from self._decoders()
        for name, (inputs, outputs) in _DEPTH.items():
            arrange = _group_step if name == "depth_step" else Part.arrange
            yield Part(name, self._module(name), inputs, outputs, arrange)

    def _module(self, name: str) -> torch.nn.Module:
        return self._checkpoint.load(name).get_submodule(name)

    def _layer(self, number: int) -> LanguageModel:
        model = self._checkpoint.load("language.norm", f"language.layers.{number}").language
        rotate_language(model)
        return model

    def _decoders(self) -> Iterator[Part]:
        """They are checked on a frame, a closing and the whole tree of answers, right after the opening."""
        prompt, ids, config = self._prompt, self._prompt.ids, self._config
        tree = AnswerTree(every_prefix(config.plan))
        layout = lay_out(prompt.frame + prompt.closing(_INSTRUCTION), tree, ids.answer)
        opening, x = (torch.from_numpy(self._embed(each)) for each in (ids.opening, layout.ids))
        x[prompt.frame_rows] = self.values["tokens"]
        self.values.update(first_inputs(x, layout, len(opening)))
        self.values["rows"] = torch.tensor([*layout.points.values(), *prompt.frame_rows], dtype=torch.int32)
        head = self._checkpoint.tensor("language.lm_head.weight")[[ids.answer[word] for word in CHOICES]]
        models = map(self._layer, range(config.language.layers))
        parts = decoder_parts(models, head.float(), Shapes.for_export(prompt, config.plan))
        yield from after_opening(parts, opening, self.values, self.opening)
        self.values["hidden"] = self.values["hidden"][len(layout.points) :]


def _group_step(*inputs: Tensor) -> tuple[Estimate, Evidence]:
    changing = len(Estimate._fields)
    return Estimate._make(inputs[:changing]), Evidence._make(inputs[changing:])
