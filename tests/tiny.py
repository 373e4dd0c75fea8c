"""A tiny configuration, which runs all the code of the full-size one in milliseconds, and its checkpoint."""

import torch

from stereonav.config import (
    CameraConfig,
    DepthConfig,
    GeometryConfig,
    LanguageConfig,
    ModelConfig,
    MonoConfig,
    StructureConfig,
    VitConfig,
)
from stereonav.model.checkpoint import write_checkpoint
from stereonav.model.network import Network
from stereonav.model.small_tokenizer import small_tokenizer

# TensorRT fuses attention only with heads of 64 or more, and at least two of them.
_VIT = VitConfig(width=128, depth=1, heads=2, mlp_ratio=1, patch=8)
TINY = ModelConfig(
    camera=CameraConfig(size=64, marker_radius=2),
    semantic=_VIT,
    structure=StructureConfig(vit=_VIT, border=12, registers=2, hidden=16),
    geometry=GeometryConfig(
        mono=MonoConfig(vit=_VIT, trained_grid=9, layers=(0, 0, 0, 0), projections=(4, 4, 8, 8), features=8),
        pyramid_widths=(4, 8, 8, 16),
        pyramid_depths=(1, 1, 1, 1),
        pyramid_global_blocks=(0, 1, 0, 0),
        pyramid_heads=2,
        disparities=8,
        cosine_groups=2,
        projected=2,
        volume=4,
        axial_kernel=3,
        attention_layers=1,
        attention_pieces=2,
    ),
    depth=DepthConfig(context_widths=(4, 4), hidden=8, stem=4, radius=2, classifier_kernel=3, iterations=3),
    language=LanguageConfig(
        vocabulary=384,
        width=64,
        mlp=64,
        layers=3,
        heads=4,
        kv_heads=2,
        head_size=64,
        max_tokens=512,
    ),
    norm_groups=4,
)


@torch.no_grad()
def write_tiny_checkpoint(root, seed=0):
    """No weight keeps a neutral value, and the signal neither fades nor explodes, so mistakes show."""
    torch.manual_seed(seed)
    network = Network(TINY)
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1 and name.endswith("weight") and "embed_tokens" not in name:
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif (
            name.endswith(("weight", "running_var", "gamma", "gamma_xca", "temperature")) and tensor.ndim != 2
        ):
            tensor.uniform_(0.7, 1.3)
        else:
            tensor.normal_(std=0.3)
    # This branch takes 0…255, which trained statistics would undo.
    network.depth_start.cnet.norm1.running_var.mul_(1e5)
    write_checkpoint(network, small_tokenizer(TINY.prompt), root)
    return root
