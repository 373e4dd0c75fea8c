import numpy as np
import pytest

from stereonav.actions import Action
from stereonav.calibration.judge import compare_actions, depth_error
from stereonav.calibration.mix import default, narrowed
from stereonav.calibration.report import BUDGET
from stereonav.config import ModelConfig
from stereonav.policy.decision import Decision

MIX = {"a": frozenset(range(4)), "b": frozenset(range(2))}
LAYER_ERRORS = {"a": [0.01, 0.09, 0.01, 0.02], "b": [0.01, 0.03]}


def plan(*actions):
    return Decision(0, [], list(map(Action, actions)), 0.1 + 0.6 * np.eye(4)[list(actions)])


def test_plans_are_compared_as_far_as_their_first_disagreement():
    agreement, divergence = compare_actions([plan(1, 2, 1, 1), plan(0)], [plan(1, 0), plan(0)])
    assert agreement == pytest.approx(2 / 3)
    assert divergence == pytest.approx(0.6 * np.log(7) / 3)


def test_depth_error_is_relative_but_not_magnified_at_infinity():
    assert depth_error(np.full(4, 50.0), np.full(4, 51.0), ModelConfig()) == pytest.approx(0.02)
    assert depth_error(np.zeros(4), np.full(4, 0.01), ModelConfig()) < 0.002


def test_not_a_number_misses_the_budget():
    assert not BUDGET.misses(BUDGET)
    for name, _ in BUDGET:
        assert BUDGET.model_copy(update={name: np.nan}).misses(BUDGET) == [name]


def test_the_default_mix_leaves_out_a_large_error_only_if_it_reaches_the_stream():
    assert default([0.015, 0.04, 0.04], [0.015, 0.004, 0.02], [False] * 3) == {0, 1}
    assert default([0.04, 0.06], [0.04, 0.06], [True] * 2) == {0}


def test_only_the_graph_that_is_over_its_budget_loses_its_worst_layer():
    accuracy = BUDGET.model_copy(update={"graph_error": 0.12})
    after = narrowed(MIX, LAYER_ERRORS, {"a": 0.12, "b": 0.09}, accuracy, BUDGET)
    assert after == {"a": {0, 2, 3}, "b": {0, 1}}


def test_changed_actions_cost_the_worst_layer_of_the_worst_graph():
    accuracy = BUDGET.model_copy(update={"agreement": 0.9})
    after = narrowed(MIX, LAYER_ERRORS, {"a": 0.01, "b": 0.05}, accuracy, BUDGET)
    assert after == {"a": {0, 1, 2, 3}, "b": {0}}
