"""The product's quantiser on real weights, run by ONNX Runtime's integer kernels on inputs it never saw.

pytest -m full -s tests/calibration/test_real_models.py
"""

from contextlib import ExitStack, closing, contextmanager
from statistics import fmean

import pytest
import torch
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread
from skimage import data

from stereonav.bundle import Quantised
from stereonav.calibration import mix
from stereonav.calibration.layers import Coverage
from stereonav.calibration.quantiser import Quantiser
from stereonav.engines.backends import open_backend
from stereonav.engines.pytorch import Program
from stereonav.engines.verify import compute
from tests import real_models
from tests.calibration.passages import SEEN, UNSEEN

pytestmark = pytest.mark.full

CALIBRATION = [
    "astronaut",
    "coffee",
    "brick",
    "grass",
    "moon",
    "text",
    "hubble_deep_field",
    "immunohistochemistry",
]
# The recipe was tuned on these, and they rank the layers as held-out frames do. Tune nothing on FRESH.
TUNING = ["motorcycle", "chelsea", "rocket"]
FRESH = ["camera", "coins", "clock", "grace_hopper"]


def watched(root, graph, inputs, held_out=()):
    quantiser = Quantiser(root / graph.file, Coverage(narrowest=512))
    with closing(Program(root / graph.file)) as program:
        for each in inputs:
            quantiser.watch(program, each)
        for each in held_out:
            quantiser.audit(program, each)
    return quantiser


def outputs(root, graph, inputs, name):
    with closing(open_backend("onnxruntime")) as backend:
        engine = backend.load(root, graph)
        arrays = ({key: value.numpy() for key, value in each.items()} for each in inputs)
        return [torch.from_numpy(compute(backend, engine, graph, each)[name]) for each in arrays]


@contextmanager
def in_int8(root, graph, quantiser, layers):
    quantised = Quantised(folder="int8", floats="fp32", limit=1, small_pairs=True)
    int8 = graph.model_copy(update={"precision": "int8", "quantised": quantised})
    quantiser.write(layers, {root / graph.file: root / int8.file})
    yield int8
    (root / int8.weights_file).unlink()


def frames(names):
    own = {
        "motorcycle": lambda: data.stereo_motorcycle()[0],
        "grace_hopper": lambda: imread(get_sample_data("grace_hopper.jpg", asfileobj=False)),
    }
    return [{"frame": real_models.photograph((own.get(name) or getattr(data, name))())} for name in names]


def default(quantiser):
    return mix.default(quantiser.errors, quantiser.harms, [layer.is_conv for layer in quantiser.layers])


def two_thirds(quantiser):
    """The layers that the search would give up last, until they hold that much of the linear work."""
    ranked = sorted(range(len(quantiser.layers)), key=quantiser.harms.__getitem__)
    starts = (ranked[: last + 1] for last in range(len(ranked)))
    return next(layers for layers in starts if 3 * quantiser.work(layers) >= 2 * quantiser.work(ranked))


def dino_cosines(root, graph):
    """For each mix, its share of the linear work and the fresh photographs' mean token cosine."""
    quantiser = watched(root, graph, frames(CALIBRATION), frames(TUNING))
    inputs = frames(FRESH)
    expected = outputs(root, graph, inputs, "patches")
    everything = range(len(quantiser.layers))
    # Without the compressor to undo the rotation, one more product does.
    assert len(everything) == 4 * real_models.CONFIG.structure.vit.depth + 1
    results = {}
    for name, layers in {"default": default(quantiser), "two thirds": two_thirds(quantiser)}.items():
        with in_int8(root, graph, quantiser, layers) as int8:
            pairs = zip(FRESH, outputs(root, int8, inputs, "patches"), expected, strict=True)
        cosines = {key: float(torch.cosine_similarity(*pair, dim=-1).mean()) for key, *pair in pairs}
        share, fresh = quantiser.work(layers) / quantiser.work(everything), fmean(map(cosines.get, FRESH))
        each = ", ".join(f"{key} {cosine:.5f}" for key, cosine in cosines.items())
        print(f"{name}: {share:.1%} of the linear work, cosine {fresh:.5f} when fresh ({each})", flush=True)
        results[name] = share, fresh
    return results


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    root = tmp_path_factory.mktemp("dino")
    (graph,), _ = real_models.export_dino(root, real_models.photograph(data.astronaut()), ["fp32"])
    return dino_cosines(root, graph)


def test_the_structure_encoder_holds_with_the_default_mix(dino):
    share, cosine = dino["default"]
    assert share >= 0.9 and cosine >= 0.995


def test_the_structure_encoder_holds_closely_with_two_thirds_in_int8(dino):
    share, cosine = dino["two thirds"]
    assert share >= 2 / 3 and cosine >= 0.999


def smol_agreement(root, graphs, table, cache, encode):
    """Top-1 agreement and mean KL over the whole vocabulary, at every token of the unseen passages."""
    quantisers = {graph.name: watched(root, graph, ()) for graph in graphs}
    assert sum(len(each.layers) for each in quantisers.values()) >= 5 * len(cache)

    def read(graphs, texts, run):
        return torch.cat([real_models.read_text(graphs, run, table, encode(text), cache) for text in texts])

    def watch(graph, inputs):
        with closing(Program(root / graph.file)) as program:
            return quantisers[graph.name].watch(program, inputs)

    def log_probabilities(graphs):
        with closing(open_backend("onnxruntime")) as backend:
            engines = {graph.name: backend.load(root, graph) for graph in graphs}

            def run(graph, inputs):
                results = compute(
                    backend, engines[graph.name], graph, {k: x.numpy() for k, x in inputs.items()}
                )
                return {name: torch.from_numpy(values) for name, values in results.items()}

            return (read(graphs, UNSEEN, run) @ table.T).log_softmax(1)

    read(graphs, SEEN, watch)
    with ExitStack() as stack:
        int8 = [
            stack.enter_context(in_int8(root, graph, each, default(each)))
            for graph, each in zip(graphs, quantisers.values(), strict=True)
        ]
        p, q = log_probabilities(graphs), log_probabilities(int8)
    agreement, divergence = (p.argmax(1) == q.argmax(1)).float().mean(), (p.exp() * (p - q)).sum(1).mean()
    kept, every = (
        sum(each.work(choose(each)) for each in quantisers.values())
        for choose in (default, lambda each: range(len(each.layers)))
    )
    print(
        f"{kept / every:.1%} of the linear work; {len(p)} tokens: {agreement:.1%} agree, KL {divergence:.4f}"
    )
    return agreement, divergence


def test_the_language_model_keeps_its_answers(tmp_path):
    model, encode = real_models.load_smol()
    table, opening = model.embed_tokens.weight, encode(real_models.CONFIG.prompt.opening)
    graphs, cache = real_models.export_smol(tmp_path, model, opening, encode(SEEN[0]), "fp32")
    agreement, divergence = smol_agreement(tmp_path, graphs, table, cache, encode)
    assert agreement >= 0.95 and divergence <= 0.005
