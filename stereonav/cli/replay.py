"""Decide again on the frames of a recorded episode."""

import argparse
import json
from pathlib import Path

from stereonav.cli.options import add_bundle, open_bundle, positive
from stereonav.errors import InputError

_EVERY = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    parser.add_argument("episode", type=Path, help="a folder with rgb_left and rgb_right")
    parser.add_argument("--instruction", metavar="TEXT", help="default: the episode's own")
    parser.add_argument(
        "--every",
        type=positive,
        metavar="N",
        help=f"decide at frames 0, N, 2N, ... (default: where a recording decided, else every {_EVERY})",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object per decision")


def run(arguments: argparse.Namespace) -> None:
    from stereonav.policy.policy import Policy
    from stereonav.runtime.episodes import open_episode

    bundle = open_bundle(arguments.bundle, arguments.episode)
    episode = open_episode(arguments.episode)
    if not len(episode):
        raise InputError(f"{episode.path} ended before its first frame; name another recording")
    instruction = episode.require_instruction(arguments.instruction)
    steps = set() if arguments.every else {decision.step for decision in episode.decisions}
    steps = steps or set(range(0, len(episode), arguments.every or _EVERY))
    with Policy(bundle, instruction, backend=arguments.backend, precision=arguments.precision) as policy:
        for step in range(len(episode)):
            policy.observe(*episode.pair(step))
            if step in steps:
                decision = policy.decide()
                print(json.dumps(decision.as_json()) if arguments.json else decision, flush=True)
