"""How long the robot stands for decisions: walking on, against stop-and-look, in the same simulated rooms."""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import ValidationError
from tqdm import tqdm

from stereonav.errors import StereoNavError
from stereonav.files import first_problem
from stereonav.policy.policy import Policy
from stereonav.runtime.events import Decided, Ended, Event
from stereonav.runtime.settings import NavigationSettings
from stereonav.sim.evaluation import run_episode, unseen_rooms
from stereonav.sim.metrics import Outcome, compare, summarise
from stereonav.sim.render import training_calibration
from stereonav.sim.report import table
from stereonav.sim.world import Simulation
from tests.navigation.scripted import ExpertPolicy, scripted_world


@dataclass(frozen=True)
class Run:
    """`first` is the wait for the first decision, which no scheduling can hide."""

    outcome: Outcome
    ended: Ended
    first: float
    rejected: int


def walk(policy: Policy | None, seed: int, settings: NavigationSettings) -> Run:
    """With no policy, the simulator's expert plans."""
    world = Simulation(seed, training_calibration(policy.config.camera)) if policy else scripted_world(seed)
    events: list[Event] = []
    outcome = run_episode(policy or ExpertPolicy(world), world, settings, subscribers=[events.append])
    decided = [event for event in events if isinstance(event, Decided)]
    [ended] = (event for event in events if isinstance(event, Ended))
    first = decided[0].time if decided else ended.time
    return Run(outcome, ended, first, sum(not event.adopted for event in decided))


def both_ways(
    policy: Policy | None, rooms: range, settings: NavigationSettings
) -> tuple[list[Run], list[Run]]:
    """Stop-and-look, then walking on. Both do their history work while the robot moves."""
    looking = settings.model_copy(update={"stop_and_look": True})
    pairs = [
        (walk(policy, seed, looking), walk(policy, seed, settings))
        for seed in tqdm(rooms, unit="room", disable=None)
    ]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def report(looking: Sequence[Run], walking: Sequence[Run]) -> str:
    ways = {"stop-and-look": looking, "walking on": walking}
    outcomes = {name: [run.outcome for run in runs] for name, runs in ways.items()}
    rows = {name: summarise(each) for name, each in outcomes.items()}
    before, after = (row["waiting"].mean for row in rows.values())
    lines = [table(rows | {"difference": compare(*outcomes.values())})]
    lines += [f"{name}: {_means(runs)}" for name, runs in ways.items()]
    lines.append(
        f"Walking on waits {after / before:.2f} of stop-and-look's share, over {len(walking)} rooms."
    )
    return "\n".join(lines)


def _means(runs: Sequence[Run]) -> str:
    seconds, waited = fmean(run.ended.time for run in runs), fmean(run.ended.waited for run in runs)
    return (
        f"{seconds:.1f} s an episode, {waited:.2f} s of it standing ({waited / seconds:.1%} of all the time; "
        f"{fmean(run.first for run in runs):.2f} s for the first decision); "
        f"{fmean(run.ended.decisions for run in runs):.1f} decisions, "
        f"{fmean(run.rejected for run in runs):.1f} not adopted"
    )


def main(arguments: Sequence[str] | None = None) -> None:
    usual = NavigationSettings()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", nargs="?", type=Path, help="default: the simulator's expert")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", type=float, default=usual.speed)
    parser.add_argument("--turn-speed", type=float, default=usual.turn_speed)
    options = parser.parse_args(arguments)
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    try:
        settings = NavigationSettings(speed=options.speed, turn_speed=options.turn_speed)
        rooms = unseen_rooms(options.seed, options.episodes)
        with Policy(options.bundle) if options.bundle else nullcontext() as policy:
            print(report(*both_ways(policy, rooms, settings)))
    except ValidationError as error:
        parser.error(first_problem(error))
    except StereoNavError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
