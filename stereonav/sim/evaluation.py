"""Closed-loop episodes: a policy, the real navigator and safety limits, and a simulated world."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from stereonav.errors import InputError, StereoNavError
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes.recorder import recorder_for
from stereonav.runtime.events import Subscriber
from stereonav.runtime.navigator import Navigator
from stereonav.runtime.safety import SafeRobot
from stereonav.runtime.settings import GuardSettings, NavigationSettings, Settings
from stereonav.runtime.thinking import ORIN_NX
from stereonav.runtime.thinking.scheduler import Thinking
from stereonav.sim.disturbances import Disturbances
from stereonav.sim.expert import shortest_path
from stereonav.sim.metrics import Outcome
from stereonav.sim.render import training_calibration
from stereonav.sim.rooms import TRAINING_SEEDS
from stereonav.sim.world import Simulation


def unseen_rooms(first: int, count: int) -> range:
    if not 0 <= first <= TRAINING_SEEDS - count:
        raise InputError(f"the rooms' seeds must lie from 0 to {TRAINING_SEEDS - 1}; choose another --seed")
    return range(first, first + count)


def run_episode(
    policy: Thinking,
    world: Simulation,
    settings: NavigationSettings | None = None,
    marker: bool = True,
    subscribers: Iterable[Subscriber] = (),
) -> Outcome:
    """Inference takes an Orin NX's estimated time, so the result does not depend on this machine's speed."""
    robot = SafeRobot(world.robot, world.clock)
    navigator = Navigator(
        policy, robot, world.camera, world.clock, settings=settings, costs=ORIN_NX, subscribers=subscribers
    )
    ended = navigator.run(world.instruction, world.target if marker else None)
    # Neither says anything about the policy, so neither may be counted as a failed episode.
    if ended.cause == "interrupted":
        raise KeyboardInterrupt
    if ended.cause == "inference-crashed":
        raise StereoNavError(
            f"inference crashed in room {world.seed} ({ended.detail}); run `stereonav doctor`"
        )
    body = world.robot.body
    return Outcome(
        seed=world.seed,
        cause=ended.cause,
        stopped=ended.arrived,
        ne=world.distance,
        nearest=min(math.dist(pose[:2], world.room.target) for pose, _ in body.track),
        travelled=body.travelled,
        shortest=shortest_path(world.room),
        waiting=ended.waiting,
        collisions=body.collisions,
    )


@dataclass(frozen=True)
class Trial:
    """The rooms and conditions of an evaluation, which any number of policies can be put through."""

    rooms: range
    disturbances: Disturbances = field(default_factory=Disturbances)
    settings: NavigationSettings = field(default_factory=NavigationSettings)
    marker: bool = True

    def run(self, policy: Policy, record: Path | None = None) -> list[Outcome]:
        """With `record`, each episode is saved in a folder below it."""
        lens, outcomes = training_calibration(policy.config.camera), []
        settings = Settings(navigation=self.settings, guard=GuardSettings(enabled=False))
        for seed in tqdm(self.rooms, policy.precision, unit="room", leave=False, disable=None):
            world = Simulation(seed, lens, disturbances=self.disturbances)
            name = f"{policy.precision}_room{seed:04d}"
            recorders = [recorder_for(policy, record / name, settings)] if record else []
            outcomes.append(run_episode(policy, world, self.settings, self.marker, recorders))
            if recorders and recorders[0].failure:
                raise StereoNavError(recorders[0].failure)
        return outcomes
