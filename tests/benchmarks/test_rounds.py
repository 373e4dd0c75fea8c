"""What is timed is the work of a real episode, and the baselines compute what the runtime does."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from stereonav.actions import Action
from stereonav.benchmarks import policy as policy_module
from stereonav.benchmarks import rounds
from stereonav.benchmarks.episode import EVERY, Episode, instruction_of
from stereonav.benchmarks.meter import Meter, decoder_operations
from stereonav.benchmarks.rounds import BACKGROUND, DECISION, GENERIC, Rounds, while_time_lasts
from stereonav.benchmarks.timeline import Timeline
from stereonav.bundle import Check
from stereonav.config import ModelConfig
from stereonav.engines.cases import cases
from stereonav.engines.pytorch import Program
from stereonav.policy.history import ENCODING, PREFILL, history_steps


def frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 2, 8, 8, 3), np.uint8).repeat(8, 2).repeat(8, 3)


def metered(subject):
    timeline = Timeline()
    Meter(subject.runner.engines, timeline)
    return Rounds(subject, timeline), timeline.root


def names(span):
    return [run.name for run in span.engine_runs()]


def test_the_counted_work_is_what_a_policy_does_in_an_episode(subject):
    needs, frame = Episode(subject.config).needs, frames(1)[0]
    for step in range(41):
        subject.add(frame)
        if step % EVERY == 0:
            done = Counter(iter(lambda step=step: subject.prefetch(step), None))
            subject.decide()
            assert step < subject.config.history or done == needs[step]


def test_a_round_after_a_skip_runs_the_same_engines_as_one_that_was_walked_to(subject):
    timed, root = metered(subject)
    for step in (8, 12, 16, 20, 24, 24):
        timed.ours(step)
    walked, skipped = root.named("step 24")
    assert names(walked) == names(skipped)
    assert (
        names(skipped.named(BACKGROUND)[0]).count("volume") == Episode(subject.config).needs[24]["volume"] > 0
    )
    for decision in root.named(DECISION):
        assert sorted(names(decision)[:5]) == sorted([*ENCODING, "fusion"])


def test_a_second_pass_counts_in_a_decisions_time(subject, monkeypatch):
    timed, root = metered(subject)
    monkeypatch.setattr("stereonav.policy.tree.choose", lambda *logits: (Action.LEFT, np.zeros(4)))
    monkeypatch.setattr("stereonav.policy.decoder.choose_bucket", lambda plan, text, buckets: (text + 11, 1))
    subject.reset("Go.")
    timed.ours(8)
    assert names(root.named(DECISION)[0])[6:] == ["decoder (32-token pass)"]


def test_the_first_step_to_be_timed_is_typical():
    episode = Episode(ModelConfig())
    steps = episode.steps()
    assert sorted(steps) == list(range(8, 108, 4))
    assert episode.mean.keys() == {*ENCODING, PREFILL}
    assert all(abs(episode.needs[steps[0]][kind] - mean) < 0.5 for kind, mean in episode.mean.items())


def test_generic_encodes_one_frame_reuses_the_prefix_and_decodes_eleven_more_tokens(subject):
    timed, root = metered(subject)
    timed.generic(20)
    assert len(root.engine_runs()) == len(ran := names(root.named(GENERIC)[0]))
    # Frames 0 and 2 lead the history at steps 16 and 20 alike.
    rest = len(subject.prompt_ids()) - len(subject.prompt.ids.opening) - 2 * len(subject.prompt.frame)
    assert sorted(ran[:5]) == sorted([*ENCODING, "fusion"])
    assert ran[5:] == [f"decoder ({rest}-token pass)", *["decoder (1-token pass)"] * 11]


def test_both_baselines_give_the_same_logits(subject, tiny_checkpoint, monkeypatch):
    from stereonav.benchmarks.reference import answer_in_full
    from stereonav.model.checkpoint import Checkpoint

    monkeypatch.setattr(policy_module, "_CHUNK_TOKENS", 50)
    seen = frames(21)
    for frame in seen:
        subject.add(frame)
    for step in (20, 16):  # The first leaves all its history encoded, and the second a prefix of it cached.
        subject.decide(step)
    network, answer = Checkpoint(tiny_checkpoint).load(), subject.bundle.manifest.prompt.answer
    expected = answer_in_full(network, subject.prompt_ids(), answer, seen[[*history_steps(20, 8), 20]])
    assert expected.shape == (12, 5)
    np.testing.assert_allclose(subject.decide_generically(20), expected, atol=1e-4)


def test_the_decoders_operations_are_those_that_pytorch_counts(subject):
    config, graphs = subject.config.language, subject.runner.engines.graphs
    for name in ("decoder0", "decoder1", "decoder3"):
        graph = graphs[name]
        inputs = next(cases(graph, Check.load(subject.bundle.root, graph), False)).inputs
        with FlopCounterMode(display=False) as counter:
            program = Program(subject.bundle.root / graph.file, fuse=False)
            program.run({key: torch.from_numpy(values) for key, values in inputs.items()})
        head = 2 * len(inputs.get("rows", ())) * config.width * 5
        # Into or out of the rotated stream: a product along each side of 8 × 8 channels.
        turning = 2 * len(inputs.get("rows", inputs.get("positions", ()))) * config.width * 16
        assert decoder_operations(config, inputs) + head + turning == counter.get_total_flops()


def test_an_instruction_has_the_length_asked_for(subject):
    lengths = []
    for tokens in (1, 101):
        subject.reset(instruction_of(tokens, subject.config))
        lengths.append(len(subject.prompt_ids()))
    assert lengths[1] - lengths[0] == 100


@pytest.mark.parametrize(("deadline", "expected"), [(-5, 1), (19, 1), (35, 3), (1000, 5)])
def test_no_round_but_the_first_is_begun_that_would_end_late(monkeypatch, deadline, expected):
    done = []
    monkeypatch.setattr(rounds.time, "perf_counter", lambda: 10.0 * len(done))
    for step in while_time_lasts(range(5), deadline, "test"):
        done.append(step)
    assert len(done) == expected
