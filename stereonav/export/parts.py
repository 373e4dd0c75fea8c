"""How the network is cut into graphs, and the inputs on which each is traced and checked.

Graphs are joined by name: an input is the output of that name from an earlier graph.
"""

from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from stereonav.bundle import Axis
from stereonav.config import LanguageConfig, ModelConfig
from stereonav.export.tracing import Part
from stereonav.model.checkpoint import Checkpoint
from stereonav.model.depth_start import Estimate, Evidence
from stereonav.model.features import Features
from stereonav.model.language import DecoderPart, LanguageModel
from stereonav.policy.layout import Embeddings, lay_out
from stereonav.policy.prompt import Prompt
from stereonav.policy.tree import CHOICES, AnswerTree

# These are FP32 in every precision; the other floating-point tensors take the graph's.
ALWAYS_FP32 = frozenset({"x", "hidden", "disparity"})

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
_VARYING = dict.fromkeys(("x", "positions", "ends", "y", "kv"), "new") | {"past": "past"}
_VARYING_LAST = _VARYING | dict.fromkeys(("rows", "hidden", "logits"), "wanted")
_INSTRUCTION = "Walk past the table and stop at the door."


def sample_frame(size: int) -> np.ndarray:
    """A seeded stereo pair with detail at every scale, and a disparity that grows toward the bottom."""
    random = np.random.default_rng(0)
    octaves = [random.integers(0, 256, (cells, cells, 3), np.uint8) for cells in (3, 12, size // 3)]
    scene = np.mean([np.array(Image.fromarray(cells).resize((size, size))) for cells in octaves], axis=0)
    left = np.clip(2 * scene - 128, 0, 255).astype(np.uint8)
    return np.stack([left, [np.roll(row, -1 - y // 16, axis=0) for y, row in enumerate(left)]])


def decoder_layers(config: LanguageConfig) -> list[range]:
    layers, size = range(config.layers), config.layers_per_graph
    return [layers[start : start + size] for start in layers[::size]]


def part_count(config: ModelConfig) -> int:
    return len(_ENCODERS) + len(decoder_layers(config.language)) + len(_DEPTH)


def decoder_part(
    name: str, model: LanguageModel, layers: range, head: Tensor | None, axes: dict[str, Axis]
) -> Part:
    module, inputs = DecoderPart(model, layers, head), ("x", "positions", "ends", "past")
    if head is None:
        return Part(
            name, module, inputs, ("y", "kv"), varying=_VARYING, axes={k: axes[k] for k in ("new", "past")}
        )
    return Part(name, module, (*inputs, "rows"), ("hidden", "logits", "kv"), varying=_VARYING_LAST, axes=axes)


@torch.no_grad()
def run_opening(
    module: torch.nn.Module, x: Tensor, config: LanguageConfig, layers: int
) -> tuple[Tensor, Tensor]:
    """A decoder part's output and cache rows for the start of a sequence."""
    positions = torch.arange(len(x))
    nothing = torch.empty(0, layers, 2 * config.kv_heads, config.head_size)
    y, *_, kv = module(x, positions, torch.full_like(positions, len(x)), nothing)
    return y, kv


class Cutter:
    """Yields the parts in order, loading each one's weights in its turn.

    The caller puts each part's outputs into `values` before asking for the next.
    """

    def __init__(self, checkpoint: Checkpoint, prompt: Prompt, embed: Embeddings) -> None:
        self._checkpoint, self._prompt, self._embed = checkpoint, prompt, embed
        self._config = checkpoint.config
        self._layout = lay_out(prompt, AnswerTree(self._config.plan), _INSTRUCTION)
        self.values = {"frame": torch.from_numpy(sample_frame(self._config.camera.size))}
        # The prompt's fixed opening holds the largest activations, so its cache rows are computed in FP32.
        self.opening: dict[str, np.ndarray] = {}

    def __iter__(self) -> Iterator[Part]:
        for name, (inputs, outputs) in _ENCODERS.items():
            yield Part(name, self._module(name), inputs, outputs)
        yield from self._decoders()
        self.values["hidden"] = self.values["hidden"][len(self._layout.points) :]
        for name, (inputs, outputs) in _DEPTH.items():
            arrange = _group_step if name == "depth_step" else Part.arrange
            yield Part(name, self._module(name), inputs, outputs, arrange)

    def _module(self, name: str) -> torch.nn.Module:
        return self._checkpoint.load(name).get_submodule(name)

    def _axes(self) -> dict[str, Axis]:
        prompt, layout = self._prompt, self._layout
        longest = len(layout.ids) - len(prompt.closing(_INSTRUCTION)) + prompt.longest_closing
        limit = self._config.language.max_tokens
        # Single tokens after a whole prompt are allowed too, for the benchmark's token-by-token baseline.
        return {
            "new": Axis(least=1, usual=len(layout.ids), most=max(longest, len(prompt.ids.no_history))),
            "past": Axis(least=len(prompt.ids.opening), usual=prompt.longest_past, most=limit),
            "wanted": Axis(least=1, usual=len(layout.points), most=len(layout.wanted)),
        }

    def _decoders(self) -> Iterator[Part]:
        layout, ids, config = self._layout, self._prompt.ids, self._config.language
        opening, x = torch.from_numpy(self._embed(ids.opening)), torch.from_numpy(self._embed(layout.ids))
        x[layout.frame.start : layout.frame.stop] = self.values["tokens"]
        self.values["y"] = x
        integers = {"positions": len(opening) + layout.offsets, "ends": layout.ends, "rows": layout.wanted}
        self.values.update({name: torch.from_numpy(array).int() for name, array in integers.items()})
        head = self._checkpoint.tensor("language.lm_head.weight")[
            [ids.answer[word] for word in CHOICES]
        ].float()
        for index, layers in enumerate(decoder_layers(config)):
            part = decoder_part(
                f"decoder{index}",
                self._checkpoint.load("language.norm", *(f"language.layers.{n}" for n in layers)).language,
                layers,
                head if layers.stop == config.layers else None,
                self._axes(),
            )
            opening, past = run_opening(part.module, opening, config, len(layers))
            self.opening[part.name] = past.numpy()
            self.values.update(x=self.values["y"], past=past)
            yield part


def _group_step(*inputs: Tensor) -> tuple[Estimate, Evidence]:
    changing = len(Estimate._fields)
    return Estimate._make(inputs[:changing]), Evidence._make(inputs[changing:])
