import numpy as np
import pytest

from stereonav.policy.decision import Decision
from stereonav.policy.policy import Policy
from stereonav.runtime.events import ActionDone, Decided
from stereonav.runtime.settings import NavigationSettings
from stereonav.runtime.thinking import ORIN_NX, Costs
from stereonav.runtime.thinking.scheduler import DECISION, Forecast, Scheduler
from tests.navigation import waiting
from tests.navigation.stage import Route, Stage, actions

ROUTE = "FFFLFFFFRRFFFFFFLFFFFFFFRFFFFF"


def done(stage):
    return [event.action for event in stage.all(ActionDone)]


def test_a_model_that_keeps_to_its_plans_stands_only_for_the_first():
    stage = Stage(ROUTE)
    ended = stage.run()
    assert done(stage) == actions(ROUTE)
    assert ended.waited == pytest.approx(stage.all(Decided)[0].time, abs=0.1)


def test_stop_and_look_decides_at_rest_every_four_steps():
    stage = Stage(ROUTE, stop_and_look=True)
    ended = stage.run()
    decided = stage.all(Decided)
    assert [event.decision.step for event in decided] == list(range(0, len(ROUTE) + 1, 4))
    assert ended.waited == pytest.approx(sum(event.latency for event in decided))
    # The history work was done on the way: what is left is the camera's delay and the decision itself.
    assert np.median([event.latency for event in decided]) < 0.1 + ORIN_NX.decision + 0.1


def test_a_plan_that_does_not_begin_with_the_action_under_way_is_dropped():
    stage = Stage(Route("FFFFLF", whims=dict.fromkeys([1, 2, 3], "RRRR")))
    stage.run()
    assert done(stage) == actions("FFFFLF")
    verdicts = {event.decision.step: event.adopted for event in stage.all(Decided)}
    assert verdicts == {0: True, 1: False, 2: False, 3: False, 4: True}


def test_a_plan_that_does_replaces_what_has_not_begun():
    stage = Stage(Route("FFFFFFFF", whims={1: "FRS"}))
    assert stage.run().arrived
    assert done(stage) == actions("FFR")


def test_the_lead_grows_with_the_latency():
    # Each answer takes longer than a step, so it must be asked for two steps before the plan's end.
    stage = Stage("F" * 20, costs=Costs(decision=2.5))
    stage.run()
    steps = [event.decision.step for event in stage.all(Decided)]
    assert max(np.diff(steps)) == 2


def test_a_gpu_too_slow_to_hide_still_gives_the_same_route():
    costs = Costs(decision=6, encode=4, prefill=1)
    walking, looking = (Stage(ROUTE[:12], costs=costs, stop_and_look=way) for way in (False, True))
    assert walking.run().arrived and looking.run().arrived
    assert done(walking) == done(looking) == actions(ROUTE[:12])


def scheduler_at(frames):
    """A scheduler that has decided at step 0, and timed its work."""
    policy = Route("F" * 20)
    policy.reset("Go.")
    scheduler = Scheduler(policy, stop_and_look=False)
    policy.add(None)
    while job := scheduler.work(Forecast(0, (0.0,), (), 1, -1, False), 0.0):
        scheduler.timed(job.kind, ORIN_NX.of(job.kind))
    for _ in range(frames - 1):
        policy.add(None)
    return scheduler, policy


def test_history_work_for_later_steps_yields_to_a_decision():
    scheduler, policy = scheduler_at(frames=2)
    assert policy.pending(4)
    forecast = Forecast(1, (2.0, 3.5, 5.0, 6.5), (0.9, 0.9, 0.9), 2, 0, False)
    own_history, decision = (scheduler.work(forecast, now) for now in (2.0, 2.1))
    assert (own_history.kind, decision.kind, decision.decision.step) == ("prefill", DECISION, 1)


def test_a_doubtful_action_is_passed_over_for_a_sure_one():
    scheduler, _ = scheduler_at(frames=2)
    job = scheduler.work(Forecast(1, (2.0, 2.7, 4.2, 5.7), (0.2, 0.95, 0.9), 2, 0, False), 2.0)
    assert job.kind == "semantic"


def test_a_doubtful_action_waits_a_moment_for_an_answer_that_is_nearly_there():
    class Unsure(Route):
        def decide(self, step):
            sure = super().decide(step)
            doubt = np.array([[0.0], [0.0], [0.6], [0.6]])[: len(sure.actions)]
            return Decision(step, sure.history, sure.actions, sure.probabilities * (1 - doubt) + doubt / 4)

    stage = Stage(Unsure("FLLL", whims={1: "LRS"}), costs=Costs(decision=1.1))
    ended = stage.run()
    assert done(stage) == actions("FLR")
    assert 0 < ended.waited - stage.all(Decided)[0].time < 0.4


def test_the_expert_waits_under_5_percent_and_a_quarter_of_stop_and_look():
    looking, walking = waiting.both_ways(None, range(3), NavigationSettings())
    before, after = (np.mean([run.outcome.waiting for run in runs]) for runs in (looking, walking))
    assert after <= min(0.05, before / 4)
    assert all(run.outcome.sr for run in looking + walking)
    assert f"waits {after / before:.2f} of" in waiting.report(looking, walking)


def test_the_scripted_policy_does_the_history_work_that_the_real_one_does(tiny_bundle):
    scripted = Route("F" * 20)
    scripted.reset("Go.")
    with Policy(tiny_bundle, "Go.") as real:
        blank = np.zeros((2, real.config.camera.size, real.config.camera.size, 3), np.uint8)
        for step in range(14):
            assert scripted.add(blank) == real.add(blank)
            assert scripted.prefetch(step + 2) == real.prefetch(step + 2)
            if step % 3 == 0:
                assert scripted.decide(step).history == real.decide(step).history
            assert scripted.pending(step + 1) == real.pending(step + 1)
