"""Turning round for a target behind, which the marker alone cannot tell from one that has been reached."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from stereonav.actions import Action
from stereonav.policy.decision import Decision
from stereonav.runtime import poses

_ON_TARGET_METRES = 0.5
_IN_VIEW = math.radians(30)


def marker_target(target: tuple[float, float], baseline: float) -> tuple[float, float]:
    """Where to draw `target`.

    One that is dead behind lies between the eyes and is drawn at opposite edges of their pictures, which in
    training meant stop. Moved just to one side, it is drawn at that edge of both, which meant turn.
    """
    forward, left = target
    if forward < -_ON_TARGET_METRES and abs(left) < baseline:
        return forward, math.copysign(baseline, left)
    return target


def turning_round(decision: Decision, past: Sequence[Action], target: tuple[float, float] | None) -> Decision:
    """`decision`, with a turn in place of its stop if a target that began behind has yet to come into view.

    A marker at the edge shows no distance, so such a stop is a guess. Once the robot has walked, a stop
    stands: the model may have seen that it has arrived. `target` is as seen from the start.
    """
    *moves, last = decision.actions
    before = [*past[: decision.step], *moves]
    if (
        target is None
        or target[0] >= -_ON_TARGET_METRES
        or last is not Action.STOP
        or Action.FORWARD in before
    ):
        return decision
    forward, left = poses.seen_from(reduce(poses.after, before, poses.ORIGIN), target)
    if abs(math.atan2(left, forward)) <= _IN_VIEW:
        return decision
    return replace(decision, actions=[*moves, Action.LEFT if left >= 0 else Action.RIGHT])
