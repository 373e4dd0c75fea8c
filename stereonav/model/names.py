"""Where each of the network's tensors is in the authors' state dict."""

import re
from collections.abc import Iterator

from stereonav.config import ModelConfig
from stereonav.model.network import Network

_VISION = "VLM.model.vision_model."
_LANGUAGE = "VLM.model.language_model."
_STEREO = "FoundationStereo.model."
_MONO = _STEREO + "feature.dino.depth_anything."

# The first pattern that matches the start of our name gives theirs.
_RENAMES = (
    (r"semantic\.vit\.cls_token", _VISION + "embeddings.class_embedding"),
    (r"semantic\.vit\.pos_embed", _VISION + "embeddings.position_embedding"),
    (r"semantic\.vit\.patch_embed\.proj", _VISION + "embeddings.patch_embedding"),
    (r"semantic\.vit\.blocks(.*?)(\.gamma)?$", _VISION + r"encoder.layers\1"),
    (r"semantic\.projector", "VLM.model.mlp1"),
    (r"structure\.vit", "DINO.model"),
    (r"structure", "DINO"),
    (r"features\.mono\.vit", _MONO + "pretrained"),
    (r"features\.mono\.norm", _MONO + "pretrained.norm"),
    (r"features\.mono\.output\.conv", _MONO + "depth_head.scratch.output_conv1"),
    (r"features\.mono", _MONO + "depth_head"),
    (r"features", _STEREO + "feature"),
    (r"(?:volume|depth_start)\.((de)?compressor|token_norm)", r"FoundationStereo.\1"),
    (r"volume\.raw\.project", _STEREO + "proj_cmb"),
    (r"volume\.cost_agg\.attention", _STEREO + "cost_agg.atts.4.sa"),
    (r"language\.lm_head", _LANGUAGE + "lm_head"),
    (r"language", _LANGUAGE + "model"),
    (r"depth_start\.cam", _STEREO + "cam.fc"),
    (r"depth_start\.sam", _STEREO + "sam.samconv"),
    (r"depth_step\.disp_head", _STEREO + "update_block.disp_head.conv"),
    (r"depth_step", _STEREO + "update_block"),
    (r"depth_finish\.mask", _STEREO + "update_block.mask"),
    (r"depth_finish\.rise", _STEREO + "spx_2_gru.conv1"),
    (r"depth_finish\.join", _STEREO + "spx_2_gru.conv2"),
    (r"(volume|depth_start|depth_finish)\.", _STEREO),
)

# Saved by training, and read by no decision. `norm3` is the same layer as `downsample.1`.
_UNUSED = re.compile(
    r"(Left|Right)PointHead\.|DINO\.model\.(norm|blocks\.23)\.|.*\.num_batches_tracked$"
    rf"|{_MONO}(pretrained\.mask_token$|depth_head\.scratch\.(output_conv2|refinenet4\.resConfUnit1)\.)"
    rf"|{_STEREO}(stem_4|context_zqr_convs|cnet\.(down|norm|layer\d\.0\.norm3))\."
)


def is_unused(theirs: str) -> bool:
    return _UNUSED.match(theirs) is not None


def _pieces(ours: str, shape: tuple[int, ...], config: ModelConfig) -> dict[str, tuple[int, ...]]:
    theirs = next(re.sub(old, new, ours, count=1) for old, new in _RENAMES if re.match(old, ours))
    if ".self_attn.qkv." in theirs:
        language = config.language
        shared = language.kv_heads * language.head_size if ours.startswith("language") else shape[0] // 3
        merged, rows = "qkv", {"q_proj": shape[0] - 2 * shared, "k_proj": shared, "v_proj": shared}
    elif ".gate_up." in theirs:
        merged, rows = "gate_up", dict.fromkeys(("gate_proj", "up_proj"), shape[0] // 2)
    else:
        return {theirs: shape}
    return {theirs.replace(merged, piece): (count, *shape[1:]) for piece, count in rows.items()}


def sources(network: Network) -> Iterator[tuple[str, dict[str, tuple[int, ...]]]]:
    """Each of our names, with the names and shapes of the tensors whose rows make it up."""
    for ours, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            yield ours, _pieces(ours, tuple(tensor.shape), network.config)
