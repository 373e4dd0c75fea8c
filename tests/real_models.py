"""Two public models with real outliers, loaded into the product's own modules and exported by its own code.

DINOv2 ViT-L with registers (Meta, Apache-2.0) is StereoNav's structure encoder. SmolLM2-135M-Instruct
(Hugging Face, Apache-2.0) stands in for its language model.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional as F

from stereonav.config import LanguageConfig, ModelConfig
from stereonav.export.bundle import export_part
from stereonav.export.decoder import after_opening, decoder_parts, first_inputs, hand_on
from stereonav.export.rotation import rotate_language
from stereonav.export.tracing import Part
from stereonav.model.language import LanguageModel
from stereonav.model.layers import eyes, standardise
from stereonav.model.vit import StructureEncoder
from stereonav.policy.layout import causal
from stereonav.policy.prompt import Prompt, split_tokenizer
from stereonav.policy.shapes import Shapes
from tests.reference import reference

DINO = "timm/vit_large_patch14_reg4_dinov2.lvd142m"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = ModelConfig()


def photograph(pixels):
    """A frame with the same picture in both eyes."""
    return torch.from_numpy(np.stack([Image.fromarray(pixels).convert("RGB").resize((448, 448))] * 2))


class Dino(torch.nn.Module):
    """The structure encoder as far as its patch tokens: the compressor's real weights are not public."""

    def __init__(self):
        super().__init__()
        with torch.device("meta"):
            self.vit = StructureEncoder(CONFIG).vit
        weights = load_file(hf_hub_download(DINO, "model.safetensors"))
        self.vit.load_state_dict({name: weights[name] for name in self.vit.state_dict()}, assign=True)
        self.eval().requires_grad_(False)

    def forward(self, frame):
        return self.vit(standardise(F.pad(eyes(frame)[:, 0], (CONFIG.structure.border,) * 4)))[0]


def export_dino(root, frame, precisions):
    """The graphs, and PyTorch's FP32 patch tokens for `frame`."""
    values = {"frame": frame}
    graphs = export_part(Part("structure", Dino(), ["frame"], ["patches"]), values, CONFIG, precisions, root)
    return graphs, values["patches"]


def load_smol():
    """The language model, and a function from text to ids."""
    theirs = json.loads(Path(hf_hub_download(SMOL, "config.json")).read_bytes())
    config = LanguageConfig(
        vocabulary=theirs["vocab_size"],
        width=theirs["hidden_size"],
        mlp=theirs["intermediate_size"],
        layers=theirs["num_hidden_layers"],
        heads=theirs["num_attention_heads"],
        kv_heads=theirs["num_key_value_heads"],
        head_size=theirs["hidden_size"] // theirs["num_attention_heads"],
        qk_norm=False,
        eps=theirs["rms_norm_eps"],
        rope_theta=theirs["rope_theta"],
    )
    stored = load_file(hf_hub_download(SMOL, "model.safetensors"))
    weights = {name.removeprefix("model."): tensor.float() for name, tensor in stored.items()}
    weights["lm_head.weight"] = weights["embed_tokens.weight"]
    for layer in range(config.layers):
        for block, merged, pieces in (("self_attn", "qkv", "qkv"), ("mlp", "gate_up", ("gate", "up"))):
            start = f"layers.{layer}.{block}"
            rows = [weights.pop(f"{start}.{piece}_proj.weight") for piece in pieces]
            weights[f"{start}.{merged}.weight"] = torch.cat(rows)
    with torch.device("meta"):
        model = LanguageModel(config)
    model.load_state_dict(weights, assign=True)
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOL, "tokenizer.json"))
    return model.eval().requires_grad_(False), lambda text: list(tokenizer.encode(text).ids)


def _text_inputs(table, ids, past):
    """For plain causal text after `past` tokens, finishing every one."""
    return first_inputs(table[ids], causal(ids), past) | {"rows": torch.arange(len(ids), dtype=torch.int32)}


def export_smol(root, model, opening, text, precision):
    """Uses up the layers. Returns the graphs, and the opening's cache rows in FP32."""
    table, cache, graphs = model.embed_tokens.weight, {}, []
    tokenizer = lzma.decompress((reference.HERE / "tokenizer.json.xz").read_bytes()).decode()
    shapes = Shapes.for_export(Prompt(CONFIG, *split_tokenizer(tokenizer, CONFIG)), CONFIG.plan)
    rotate_language(model)
    parts = decoder_parts([model] * model.config.layers, table[:5].clone(), shapes)
    values = _text_inputs(table, text, len(opening))
    for part in after_opening(parts, table[opening], values, cache):
        graphs += export_part(part, values, CONFIG, [precision], root)
    return graphs, cache


def read_text(graphs, run, table, ids, cache):
    """`hidden` for each of `ids`, after the rows of `cache`. `run(graph, inputs)` gives a graph's outputs."""
    values = _text_inputs(table, ids, cache["decoder0"].shape[1])
    for graph in graphs:
        inputs = {name: values[name].to(getattr(torch, spec.dtype)) for name, spec in graph.inputs.items()}
        values.update(run(graph, inputs))
        if graph.name in cache:
            hand_on(values, torch.from_numpy(cache[graph.name]))
    return values["hidden"]
