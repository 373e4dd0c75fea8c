"""The full-size bundle, through the policy, against what the authors' code computes."""

import json

import numpy as np
import pytest

from stereonav import Policy
from stereonav.engines import backends
from stereonav.engines.loading import Unchecked
from stereonav.policy.decoder import PaddedDecoder
from stereonav.policy.tree import CHOICES
from stereonav.runtime.episodes import open_episode
from tests.full.watching import SHAPES, Watching
from tests.reference import reference

REFERENCE = json.loads((reference.HERE / "decisions.json").read_bytes())


def run_opening(policy):
    """The policy has the opening's cache rows from the bundle, but the taps cover its tokens too."""
    decoder = PaddedDecoder(policy.runner.engines, policy.prompt)
    decoder.extend(0, decoder.embed(policy.prompt.ids.opening))


def decide(policy, watching, expected):
    step, length = expected["step"], expected["prompt_length"]
    decision = policy.decide(depth=f"step{step}.disparity" in SHAPES)
    start = policy.prompt.past(len(decision.history)) + 1
    for name, values in watching.prompt.items():
        watching.compare(f"step{step}.{name}", values[None, :length])
    watching.compare(f"step{step}.frame_tokens", watching.prompt["embedded"][None, start : start + 256])
    watching.compare(f"step{step}.frame_hidden", watching.prompt["hidden"][None, start : start + 256])
    if decision.disparity is not None:
        watching.compare(f"step{step}.disparity", decision.disparity[None])
    differences = [
        abs(logits[CHOICES.index(word)] - value)
        for text, logits in policy.runner.logits.items()
        for word, value in expected["logits"][text].items()
    ]
    return decision, max(differences)


@pytest.mark.parametrize(
    ("backend", "precision", "decisions"),
    [
        pytest.param("onnxruntime", "fp32", 1, marks=pytest.mark.slow, id="step0"),
        pytest.param("onnxruntime", "fp32", 4, marks=pytest.mark.full, id="onnxruntime-fp32"),
        pytest.param("onnxruntime", "fp16", 4, marks=pytest.mark.full, id="onnxruntime-fp16"),
        pytest.param("torch", "fp32", 4, marks=pytest.mark.full, id="torch-fp32"),
        pytest.param("torch", "fp16", 4, marks=pytest.mark.full, id="torch-fp16"),
    ],
)
def test_taps_and_decisions(full_bundle, full_episode, backend, precision, decisions):
    exact = precision == "fp32"
    watching = Watching(backends.open_backend(backend), inner_taps=exact)
    episode = open_episode(full_episode)
    # Every graph is held to the golden values below, which is stricter than its check on first use.
    ours = Unchecked(watching)
    with Policy(full_bundle, REFERENCE["instruction"], backend=ours, precision=precision) as policy:
        watching.armed = True
        run_opening(policy)
        step = -1
        for expected in REFERENCE["decisions"][:decisions]:
            while step < expected["step"]:
                step = policy.observe(*episode.pair(step + 1))
            decision, logits = decide(policy, watching, expected)
            got = decision.as_json()
            assert (got["history"], got["actions"]) == (expected["history"], expected["actions"])
            probabilities = np.abs(decision.probabilities - expected["probabilities"]).max()
            print(f"{decision}; probabilities within {probabilities:.1e}, logits {logits:.1e}", flush=True)
            assert not exact or max(probabilities, logits) < 1e-3

    print(*(f"{tap} {error:.1e}" for tap, error in watching.errors.items()), sep="\n")
    for tap, error in watching.errors.items():
        if tap.startswith("step") and tap.endswith("hidden"):
            assert error < (1e-3 if exact else 3e-2), tap
        elif exact or tap.endswith("frame_tokens"):
            assert error < (1e-4 if exact else 5e-3), tap
    if exact:
        later = tuple(f"step{each['step']}." for each in REFERENCE["decisions"][decisions:])
        assert watching.errors.keys() == {tap for tap in SHAPES if not tap.startswith(later)}
