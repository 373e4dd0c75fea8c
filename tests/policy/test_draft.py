"""A draft of the answers, and a second pass when it misses, give what the whole tree gives."""

import math

import numpy as np
import pytest

from stereonav import Policy
from stereonav.actions import Action
from stereonav.policy import decoder, tree
from stereonav.policy.draft import choose_bucket, draft, miss_probability, prior
from stereonav.policy.shapes import SECOND_PASS
from stereonav.policy.tree import MOVES, AnswerTree, every_prefix, tokens_for
from tests.policy.test_policy import episode


@pytest.fixture(scope="module")
def policy(tiny_bundle):
    with Policy(tiny_bundle, backend="onnxruntime", precision="fp32") as policy:
        yield policy


def watch_runs(policy, monkeypatch):
    """The axes' lengths in each of the decoder's calls from now on, with its graph."""
    engines, seen = policy.runner.engines, []
    graphs = {id(engine): engines.graphs[name] for name, engine in engines.loaded.items()}
    run = engines.backend.run

    def watching(*lanes):
        for engine, tensors in lanes[0]:
            if (graph := graphs.get(id(engine))) and graph.runs:
                seen.append((graph, graph.lengths(tensors)))
        run(*lanes)

    monkeypatch.setattr(engines.backend, "run", watching)
    return seen


@pytest.mark.parametrize("plan", range(1, 6))
def test_a_draft_fits_its_rows_and_misses_less_as_they_grow(plan):
    whole, least = tokens_for(every_prefix(plan)), tokens_for(draft(plan, 0))
    assert math.fsum(prior(each) for each in every_prefix(plan) if len(each) == plan - 1) == pytest.approx(1)
    misses = []
    for rows in (*range(least, whole, 16), whole):
        prefixes = draft(plan, rows)
        assert len(AnswerTree(prefixes).words) == tokens_for(prefixes) <= rows
        misses.append(miss_probability(plan, prefixes))
    assert misses == sorted(misses, reverse=True) and misses[-1] == 0
    for known in every_prefix(plan):
        assert tokens_for(draft(plan, SECOND_PASS, known)) <= SECOND_PASS


def test_a_longer_bucket_is_taken_only_when_it_spares_enough_second_passes():
    assert choose_bucket(4, 100, (112, 180, 400))[0] == 180
    assert choose_bucket(4, 100, (112, 400))[0] == 112
    assert choose_bucket(4, 102, (112, 400)) == (400, 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_missed_draft_changes_nothing(policy, monkeypatch, seed):
    """The tiny network soon says stop, so each action is dictated; its probabilities are the network's."""
    random = np.random.default_rng(seed)
    plan = (*random.choice(MOVES, 3), random.choice(list(Action)))
    choose, read_plan, actions = tree.choose, tree.read_plan, []

    def dictated(logits, length):
        actions[:] = map(Action, plan)
        return read_plan(logits, length)

    monkeypatch.setattr(tree, "choose", lambda *logits: (actions.pop(0), choose(*logits)[1]))
    for module in ("decoder", "runner"):
        monkeypatch.setattr(f"stereonav.policy.{module}.read_plan", dictated)
    seen, steps = watch_runs(policy, monkeypatch), int(random.integers(1, 12))

    def decide(spare):
        monkeypatch.setattr(decoder, "choose_bucket", lambda plan, text, buckets: (text + spare, None))
        episode(policy, steps, seed=seed)
        seen.clear()
        return policy.decide(depth=True), sum(run.get("wanted") == SECOND_PASS for _, run in seen)

    expected, second_passes = decide(131)
    assert (tuple(expected.actions), second_passes) == (plan, 0)
    for spare in (11, int(random.integers(12, 60))):
        decision, second_passes = decide(spare)
        assert second_passes == (plan[:3] not in draft(4, spare))
        assert decision.actions == expected.actions
        np.testing.assert_allclose(decision.probabilities, expected.probabilities, atol=2e-6)
        np.testing.assert_allclose(decision.disparity, expected.disparity, atol=1e-3)


def test_every_instruction_runs_only_in_the_listed_shapes_and_warm_up_runs_them_all(policy, monkeypatch):
    seen = watch_runs(policy, monkeypatch)
    monkeypatch.setattr(tree, "choose", lambda *logits: (Action.LEFT, np.zeros(4)))
    room = policy.prompt.longest_closing - len(policy.prompt.closing("#"))
    for steps, length in enumerate(np.linspace(1, room + 1, 10).astype(int), 1):
        episode(policy, steps, "#" * length)
        policy.decide(depth=steps % 2 == 0)
    assert seen and all(run in graph.runs for graph, run in seen)
    seen.clear()
    policy.runner.decoder.run_every_shape(depth=True)
    for graph in policy.runner.engines.graphs.values():
        assert all((graph, run) in seen for run in graph.runs)
