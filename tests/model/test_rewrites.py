"""Where the network is written for speed, it equals the plain way of writing it."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from stereonav.export.folding import fold
from stereonav.export.rotation import rotate_language, unrotate
from stereonav.model.checkpoint import Checkpoint
from stereonav.model.depth_refine import _look_up
from stereonav.model.depth_start import _table
from stereonav.model.features import StereoFeatures
from stereonav.model.language import LanguageModel, Mlp
from stereonav.model.mono import Mono
from stereonav.model.vit import SemanticEncoder, StructureEncoder, UnevenMaxPool
from stereonav.model.volume import CostVolume, RawVolume, _MarginConv
from tests.tiny import TINY


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(("side", "target"), [(19, 16), (6, 4), (4, 4), (2, 4)])
def test_the_max_pool(side, target):
    x = torch.randn(2, 3, side, side)
    assert UnevenMaxPool(side, target)(x).equal(F.adaptive_max_pool2d(x, target))


@pytest.mark.parametrize(("side", "margin"), [(112, 8), (16, 0), (8, 3), (8, 1), (24, 4)])
def test_the_convolution_that_skips_its_margin(side, margin):
    layer, x = _MarginConv(2, 3, side, margin), torch.randn(1, 2, side, side)
    torch.testing.assert_close(layer(x), F.conv2d(F.pad(x, (margin,) * 4), layer.weight, layer.bias, 2, 1))


def test_the_cost_volume():
    volume, (left, right) = RawVolume(TINY.geometry, 16), torch.randn(2, 3, 12, 16, 16)
    expected = torch.zeros(3, 6, 8, 16, 16)
    for d in range(8):
        pair = (eye.unflatten(1, (2, 6)) for eye in (left[..., d:], right[..., : 16 - d]))
        expected[:, :2, d, :, d:] = F.cosine_similarity(*pair, dim=2)
        expected[:, 2:4, d] = volume.project(left)
        expected[:, 4:, d, :, d:] = volume.project(right)[..., : 16 - d]
    torch.testing.assert_close(volume(left, right), expected)


def operations(module, *inputs):
    with FlopCounterMode(display=False) as counter:
        return module(*inputs), counter.get_total_flops()


def unsettled(module):
    """No gain or bias keeps its neutral value."""
    for parameter in module.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.2 if parameter.ndim == 1 else 0.02)
    return module.eval()


@pytest.mark.parametrize("encoder", [SemanticEncoder, StructureEncoder, StereoFeatures])
def test_an_encoder_with_a_rotated_stream(encoder):
    module, frames = unsettled(encoder(TINY)), torch.randint(0, 256, (2, 64, 64, 3), dtype=torch.uint8)
    frames[0] = 200  # A flat image is the hardest for an instance norm.
    expected = module(frames)
    fold(module, TINY)
    torch.testing.assert_close(module(frames), expected, atol=2e-4, rtol=1e-4)


def test_the_language_model_with_a_rotated_stream():
    model, x = unsettled(LanguageModel(TINY.language)), torch.randn(1, 9, 64)
    expected, _ = model(x)
    rotate_language(model)
    torch.testing.assert_close(model(x)[0], expected, atol=1e-5, rtol=1e-4)
    loud = model.enter(torch.eye(64))
    assert loud.abs().max() < 0.26 and np.allclose(unrotate(loud.numpy()), np.eye(64), atol=1e-6)


def test_the_merged_monocular_head():
    config = TINY.geometry.mono.model_copy(update={"projections": (32, 32, 8, 8), "features": 32})
    mono, pixels = Mono(config, 64).eval(), torch.randn(2, 3, 64, 64)
    expected, plain = operations(mono, pixels)
    fold(mono, TINY)
    features, merged = operations(mono, pixels)
    torch.testing.assert_close(features, expected)
    assert merged < plain


@pytest.mark.parametrize("disparities", [8, 16, 24])
def test_the_stem_without_a_raw_volume(disparities):
    geometry = TINY.geometry.model_copy(update={"disparities": disparities})
    volume, eyes = CostVolume(TINY.model_copy(update={"geometry": geometry})), torch.randn(2, 3, 12, 16, 16)
    volume.corr_stem(volume.raw(*eyes))  # Moves the batch norms' statistics off zero and one.
    expected = volume.eval().corr_stem(volume.raw(*eyes))
    fold(volume, TINY)
    torch.testing.assert_close(volume.corr_stem(volume.raw(*eyes)), expected)


def test_the_hourglass_without_transposed_convolutions():
    volume = CostVolume(TINY)
    maps = [torch.randn(2, 4, 8, 16, 16), *(torch.randn(2, 16, side, side) for side in (8, 4, 2))]
    volume.cost_agg(*maps)
    expected = volume.eval().cost_agg(*maps)
    fold(volume, TINY)
    assert not any(isinstance(layer, torch.nn.ConvTranspose3d) for layer in volume.modules())
    torch.testing.assert_close(volume.cost_agg(*maps), expected)


@pytest.mark.parametrize("level", [0, 1])
def test_the_look_up(level):
    samples, centres = torch.randn(40, 8, 1), torch.linspace(-6, 14, 40)
    rows = F.avg_pool1d(samples.transpose(1, 2), 2**level)[:, 0]
    expected = [
        np.interp(float(centre) / 2**level + np.arange(-2, 3), np.arange(-1, len(row) + 1), np.pad(row, 1))
        for row, centre in zip(rows.numpy(), centres, strict=True)
    ]
    np.testing.assert_allclose(_look_up(_table(samples), centres, level, 2), expected, atol=1e-5)


def test_a_batch_equals_its_frames_one_by_one(tiny_checkpoint):
    network = Checkpoint(tiny_checkpoint).load()

    def run(frames):
        encoded = network.encode(frames)
        return network.disparity(frames, encoded.tokens, encoded)

    frames = torch.randint(0, 256, (2, 2, 64, 64, 3), dtype=torch.uint8)
    torch.testing.assert_close(run(frames), torch.cat([run(frame) for frame in frames]), atol=2e-3, rtol=0)


def test_an_mlp_output_beyond_fp16_survives_folding():
    mlp, x = Mlp(TINY.language), 500 * torch.randn(1, 4, 64)
    expected = mlp(x)
    assert expected.abs().max() > 65504
    fold(mlp, TINY)
    assert (mlp.half()(x) - expected).norm() < 2e-3 * expected.norm()
