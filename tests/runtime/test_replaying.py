"""A recorded run, replayed through the command line, gives its decisions again."""

import json
from dataclasses import replace

import numpy as np
import pytest

from stereonav.actions import Action
from stereonav.cli import main
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes import open_episode
from stereonav.runtime.episodes.recorder import Recorder
from stereonav.runtime.events import Decided
from stereonav.runtime.navigator import Navigator
from stereonav.runtime.settings import NavigationSettings
from stereonav.runtime.thinking import ORIN_NX
from stereonav.sim.world import Simulation


class Tireless(Policy):
    """Random weights may stop at once. The recorder gets their answer, and the robot turns instead."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.answers = {}

    def decide(self, *arguments, **options):
        decision = super().decide(*arguments, **options)
        self.answers[decision.step] = decision
        if Action.STOP in decision.actions:
            return replace(decision, actions=[Action.LEFT] * 4, probabilities=np.eye(4)[[Action.LEFT] * 4])
        return decision

    def restore(self, event):
        if isinstance(event, Decided):
            return replace(event, decision=self.answers[event.decision.step])
        return event


@pytest.mark.parametrize("stop_and_look", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_replay_gives_the_recorded_decisions(tiny_bundle, tmp_path, capsys, stop_and_look):
    world, recorder = Simulation(0, crates=0), Recorder(tmp_path)
    with Tireless(tiny_bundle, backend="onnxruntime") as policy:
        navigator = Navigator(
            policy,
            world.robot,
            world.camera,
            world.clock,
            settings=NavigationSettings(max_steps=14, stop_and_look=stop_and_look),
            costs=ORIN_NX,
            subscribers=[lambda event: recorder(policy.restore(event))],
        )
        ended = navigator.run(world.instruction, world.target)
    episode = open_episode(tmp_path)
    assert (episode.log.ending.cause, len(episode.decisions)) == (ended.cause, ended.decisions)
    assert episode.decisions[-1].step > 8, "the run must get as far as a thinned history"

    assert main(["replay", str(tiny_bundle), str(tmp_path), "--backend", "onnxruntime", "--json"]) == 0
    replayed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for then, now in zip(episode.decisions, replayed, strict=True):
        assert (then.step, then.history, then.actions) == (now["step"], now["history"], now["actions"])
        np.testing.assert_allclose(now["probabilities"], then.probabilities, atol=1e-5)
