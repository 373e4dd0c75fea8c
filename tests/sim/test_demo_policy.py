from itertools import islice

import numpy as np
import pytest
import torch

from stereonav.actions import Action
from stereonav.model.checkpoint import Checkpoint
from stereonav.policy.prompt import FRAME, Prompt, split_tokenizer
from stereonav.policy.tree import CHOICES
from stereonav.sim.demo_policy import CHECKPOINT
from stereonav.sim.demo_policy.config import DEMO
from stereonav.sim.demo_policy.lessons import lessons
from stereonav.sim.demo_policy.muon import orthogonalise
from stereonav.sim.demo_policy.packing import IGNORED, answer_ids, pack, read
from stereonav.sim.demo_policy.train import train
from stereonav.sim.world import INSTRUCTION


@pytest.fixture(scope="module")
def network():
    return Checkpoint(CHECKPOINT).load()


@pytest.fixture(scope="module")
def prompt():
    return Prompt(DEMO, *split_tokenizer(Checkpoint(CHECKPOINT).files.tokenizer.read_text("utf-8"), DEMO))


def plainly(network, ids, tokens):
    ids = torch.tensor(ids)
    x = network.language.embed_tokens(ids.clamp(min=0)).repeat(len(tokens), 1, 1)
    x[:, ids == FRAME] = tokens
    return network.language(x)[0]


def test_the_shipped_checkpoint_is_small_and_has_the_scripts_configuration(network):
    assert network.config == DEMO
    assert network.config.demo
    assert sum(path.stat().st_size for path in CHECKPOINT.rglob("*")) < 5e6


def test_on_new_rooms_it_agrees_with_the_expert_whatever_it_is_told_and_sees_depth(network, prompt):
    fresh = list(islice(lessons(DEMO, seed=99), 0, 240, 4))
    frames = torch.from_numpy(np.stack([lesson.frame for lesson in fresh]))
    encoded = network.encode(frames)
    verbs = np.array([min(lesson.plan[0], Action.LEFT) for lesson in fresh])
    for instruction in (INSTRUCTION, "Go past the sofa to the door"):
        ids = prompt.whole(instruction, 0)
        hidden = plainly(network, ids, encoded.tokens)
        logits = network.language.lm_head(hidden[:, -1])[:, [prompt.ids.answer[word] for word in CHOICES[:3]]]
        assert (logits.argmax(1).numpy() == verbs).mean() > 0.7 > np.bincount(verbs).max() / len(verbs)
    found = network.disparity(frames, hidden[:, torch.tensor(ids) == FRAME], encoded).numpy()
    assert np.median(abs(found / np.stack([lesson.disparity for lesson in fresh]) - 1)) < 0.05


@pytest.mark.parametrize("frames", [1, 3])
def test_a_packed_decision_equals_the_same_prompt_on_its_own(network, prompt, frames):
    closing = prompt.closing(INSTRUCTION)
    answer = answer_ids([Action.LEFT, Action.FORWARD, Action.RIGHT, Action.STOP], prompt.ids, 4)
    offsets = np.tile(np.arange(len(closing) + len(answer) - 1), (frames, 1))
    packed = pack(prompt, np.tile(closing, (1, frames, 1)), offsets, np.tile(answer, (1, frames, 1)))
    tokens = torch.randn(frames, DEMO.frame_tokens, DEMO.language.width, generator=torch.manual_seed(0))
    said = packed.labels != IGNORED
    assert packed.labels[said].tolist() == answer * frames
    found = read(network.language, packed, tokens)[said].reshape(frames, len(answer), -1)
    for last in range(frames > 1, frames):
        seen = tokens[: last + 1].flatten(0, 1)[None]
        expected = plainly(network, prompt.whole(INSTRUCTION, last) + answer[:-1], seen)
        torch.testing.assert_close(found[last], expected[0, -len(answer) :], atol=1e-4, rtol=1e-4)


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.randn(48, 16, generator=torch.manual_seed(0)) * torch.logspace(0, 1, 16)
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() < values.max() < 1.25


@pytest.mark.slow
def test_training_is_seeded_and_reaches_every_part(tmp_path):
    states = []
    for name, steps in (("first", 4), ("again", 4), ("without_depth", 3)):
        train(tmp_path / name, steps)
        states.append(dict(Checkpoint(tmp_path / name).load().named_parameters()))
    first, again, without_depth = states
    assert all(torch.equal(first[name], again[name]) for name in first)
    changed = {name.partition(".")[0] for name in first if not torch.equal(first[name], without_depth[name])}
    assert changed == {name.partition(".")[0] for name in first}
