"""Which decisions calibration learns from, and which are held out to judge it."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from stereonav.errors import InputError
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes import Episode, find_episodes, open_episode

LEAST_SEEN, LEAST_HELD_OUT = 8, 4
LEAST = LEAST_SEEN + LEAST_HELD_OUT
DECISIONS = 96
# Another episode teaches more than another step of the same one, but its history has to be encoded too.
_PER_EPISODE = 4
_HELD_OUT_SHARE = 1 / 3


@dataclass(frozen=True)
class Visit:
    episode: Episode
    instruction: str
    steps: list[int]


def count(visits: Sequence[Visit]) -> int:
    return sum(len(visit.steps) for visit in visits)


def _open_enough(path: Path, decisions: int) -> list[Episode]:
    folders, episodes = find_episodes(path), []
    # A data set is sorted by scene.
    random.Random(0).shuffle(folders)
    for episode in filter(len, map(open_episode, folders)):
        episodes.append(episode)
        if len(episodes) * _PER_EPISODE >= decisions and sum(map(len, episodes)) >= decisions:
            break
    return episodes


def _cut(lengths: Sequence[int]) -> int:
    """How many frames calibration may see. Whole episodes are held out if both sides then have enough."""
    total = sum(lengths)
    ideal = total - round(total * _HELD_OUT_SHARE)
    between = [end for end in accumulate(lengths) if LEAST_SEEN <= end <= total - LEAST_HELD_OUT]
    return min(between, key=lambda end: abs(end - ideal), default=ideal)


def choose_visits(path: Path, instruction: str | None, decisions: int) -> tuple[list[Visit], list[Visit]]:
    """At most `decisions` in all: those to learn from, and those on frames that the first never touch."""
    if decisions < LEAST:
        raise InputError(f"--decisions is {decisions}; calibration needs at least {LEAST}")
    episodes = _open_enough(path, decisions)
    frames = [(number, step) for number, episode in enumerate(episodes) for step in range(len(episode))]
    if len(frames) < LEAST:
        raise InputError(
            f"calibration needs at least {LEAST} frames ({LEAST_SEEN} to learn from, "
            f"{LEAST_HELD_OUT} to check), and {path} has {len(frames)}; add {LEAST - len(frames)} more"
        )

    def spread(pool: list[tuple[int, int]], most: int) -> list[Visit]:
        chosen = [
            pool[index] for index in np.linspace(0, len(pool) - 1, min(most, len(pool))).round().astype(int)
        ]
        return [
            Visit(
                episodes[number],
                episodes[number].require_instruction(instruction),
                [step for _, step in group],
            )
            for number, group in groupby(chosen, key=lambda frame: frame[0])
        ]

    cut, held_out = _cut([len(episode) for episode in episodes]), round(decisions * _HELD_OUT_SHARE)
    return spread(frames[:cut], decisions - held_out), spread(frames[cut:], held_out)


def rehearse(policy: Policy, visits: Sequence[Visit]) -> None:
    """Finds an unreadable image or an overlong instruction now, and not an hour into the work."""
    for visit in tqdm(visits, "reading", leave=False, unit="episode", disable=None):
        policy.reset(visit.instruction)
        for step in range(visit.steps[-1] + 1):
            visit.episode.pair(step)


class Tour:
    """Takes a policy through visits. One that goes on where the last ended keeps that history's work."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._episode: Episode | None = None
        self._frames = 0

    def ready_to_decide(self, visits: Sequence[Visit], label: str) -> Iterator[int]:
        """Counts the decisions, yielding whenever the policy has one's frame and has done its history."""
        stops = [(visit, step) for visit in visits for step in visit.steps]
        with tqdm(stops, label, leave=False, unit="decision", disable=None) as bar:
            for number, (visit, step) in enumerate(bar):
                self._go_to(visit, step)
                while self.policy.prefetch(step):
                    bar.update(0)
                yield number

    def _go_to(self, visit: Visit, step: int) -> None:
        if visit.episode is not self._episode or step < self._frames:
            self.policy.reset(visit.instruction)
            self._episode, self._frames = visit.episode, 0
        while self._frames <= step:
            self._frames = self.policy.observe(*visit.episode.pair(self._frames)) + 1
