"""FP16 on real weights. The PyTorch back end rounds every node to FP16, and overflows as a GPU does."""

import pytest
import torch
from skimage import data
from torch.nn import functional as F

from stereonav.engines.pytorch import Program
from stereonav.export.orthogonal import rotation_about_ones
from stereonav.export.rotation import unrotate
from tests import real_models as real

pytestmark = pytest.mark.slow

FP16_MAX = 65504
TEXT = (
    "These images are your historical observations and your current observation.\n Your task is to walk out "
    "of the bedroom, turn right in the hallway and go past the two paintings. At the top of the stairs, turn "
    "left, enter the kitchen and wait beside the refrigerator.<|im_end|>\n"
    "<|im_start|>assistant\nFirst I will "
    "leave the bedroom through the open door. Then I will turn right and follow the hallway until I reach "
    "the stairs, where I will turn left. The kitchen should be straight ahead, and I will stop there."
)


def run_watching(path, inputs):
    """The outputs, and after each block the stream's type and its largest magnitude without the rotation."""
    peaks, turn = [], rotation_about_ones(real.CONFIG.structure.vit.width)

    def observe(name, value):
        if name.startswith("structure.rotated.block"):
            peaks.append((float((value.float() @ turn.T).abs().max()), value.dtype))

    return Program(path, fuse=False).run(inputs, observe), peaks


def test_dinov2_survives_fp16(tmp_path):
    frame = real.photograph(data.stereo_motorcycle()[0])
    (graph,), expected = real.export_dino(tmp_path, frame, ["fp16"])
    outputs, stream = run_watching(tmp_path / graph.file, {"frame": frame})
    peak = max(size for size, _ in stream)
    cosines = F.cosine_similarity(outputs["patches"].float(), expected, dim=-1)
    error = float((outputs["patches"] - expected).norm() / expected.norm())
    print(f"stream peak {peak:.0f}, mean cosine {cosines.mean():.6f}, relative error {error:.1e}")
    assert {dtype for _, dtype in stream} == {torch.float16}
    assert peak**2 > FP16_MAX
    # The authors' own bf16 reaches 0.9994.
    assert cosines.mean() > 0.9999
    assert error < 1e-2


def test_smollm2_survives_fp16(tmp_path):
    model, encode = real.load_smol()
    opening, text = encode(real.CONFIG.prompt.opening), encode(TEXT)
    table = model.embed_tokens.weight
    expected = model.lm_head(model(table[opening + text][None])[0][0]).log_softmax(-1)
    # Only a model that was put together rightly can predict English.
    assert F.nll_loss(expected[len(opening) : -1], torch.tensor(text[1:])) < 4
    graphs, cache = real.export_smol(tmp_path, model, opening, text, "fp16")
    peaks = []

    def run(graph, inputs):
        peaks.append(float(abs(unrotate(inputs["x"].numpy())).max()))
        return Program(tmp_path / graph.file, fuse=False).run(inputs)

    # As the policy runs it, and then with even the first token, the largest outlier, in FP16.
    for ids, past in ((text, cache), (opening + text, {name: rows[:, :0] for name, rows in cache.items()})):
        hidden = real.read_text(graphs, run, table, ids, past)
        got, wanted = (hidden @ table.T).log_softmax(-1), expected[-len(ids) :]
        agreement = (got.argmax(-1) == wanted.argmax(-1)).float().mean()
        divergence = F.kl_div(got, wanted, log_target=True, reduction="batchmean")
        peak = max(peaks)
        print(f"stream peak {peak:.0f}, top-1 agreement {agreement:.3f}, KL {divergence:.1e}")
        # The authors' own bf16 reaches 97% and 8e-4.
        assert agreement >= 0.98
        assert divergence < 1e-4
    assert peak > 10_000
