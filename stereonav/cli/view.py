"""Show a recording, or a run in progress, in Rerun."""

import argparse
import os
from pathlib import Path

from stereonav.cli.options import add_engines, metres, open_bundle, positive
from stereonav.errors import InputError

_RERUN_PORT = 9876
_LOWEST_PRIORITY = 19


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("episode", type=Path, help="a recording, or any folder with rgb_left and rgb_right")
    # The network would take the GPU and the memory from a robot that is walking.
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--follow", action="store_true", help="keep up with a run; EPISODE may be navigate's --record folder"
    )
    source.add_argument("--bundle", type=Path, help="show this network's depth, not the stereo matcher's")
    outlet = parser.add_mutually_exclusive_group()
    outlet.add_argument("--save", type=Path, metavar="FILE.rrd", help="write a file, and open no window")
    outlet.add_argument(
        "--listen",
        type=int,
        nargs="?",
        const=_RERUN_PORT,
        metavar="PORT",
        help="wait on loopback for a viewer, such as one through ssh (default: %(const)s)",
    )
    parser.add_argument("--baseline", type=metres, metavar="M", help="between the lenses, for depth")
    network = parser.add_argument_group("with --bundle")
    add_engines(network)
    network.add_argument("--every", type=positive, metavar="N", help="depth at frames 0, N, 2N, ... only")
    network.add_argument("--instruction", metavar="TEXT", help="default: the episode's own")


def run(arguments: argparse.Namespace) -> None:
    if not arguments.bundle and any(
        (arguments.backend, arguments.precision, arguments.every, arguments.instruction)
    ):
        raise InputError(
            "--backend, --precision, --every and --instruction are for depth from --bundle; add it"
        )
    if arguments.follow:
        # Before the libraries start their threads, each of which would keep its own priority.
        os.nice(_LOWEST_PRIORITY)
    from stereonav.policy.policy import Policy
    from stereonav.runtime.episodes import open_episode
    from stereonav.viewer import depth, outlets, show

    if arguments.save:
        outlet = outlets.file(arguments.save)
    else:
        outlet = outlets.window() if arguments.listen is None else outlets.relay(arguments.listen)
    if arguments.follow:
        return show.show_live(arguments.episode, outlet, arguments.baseline)
    episode = open_episode(arguments.episode)
    if not arguments.bundle:
        return show.show(episode, outlet, show.matched(episode, arguments.baseline))
    instruction = episode.require_instruction(arguments.instruction or None)
    bundle = open_bundle(arguments.bundle)
    with Policy(bundle, instruction, backend=arguments.backend, precision=arguments.precision) as policy:
        baseline = arguments.baseline or depth.likely_baseline(episode, policy.config.camera)
        return show.show(episode, outlet, depth.NetworkDepth(policy, baseline, arguments.every or 1))
