"""Measure how well a bundle navigates in simulated rooms."""

import argparse
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stereonav.actions import MAX_STEPS
from stereonav.cli.options import PRECISIONS, add_bundle, open_bundle
from stereonav.errors import InputError

if TYPE_CHECKING:
    from stereonav.sim.evaluation import Trial
    from stereonav.sim.metrics import Outcome

log = logging.getLogger(__name__)

_MOST_EPISODES = 100_000
_DISTURBANCES = (
    ("--brightness", "SHARE", -1, 4, "scale the pixels by 1 + SHARE"),
    ("--height", "METRES", -1, 1, "raise the camera"),
    ("--blur", "SHARE", 0, 0.5, "smear each row over this share of the image's width"),
    ("--oscillation", "DEGREES", 0, 90, "nod the camera through this angle"),
    ("--target-error", "METRES", 0, 10, "misplace the target by up to this much"),
)


def _between(kind: type[int] | type[float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not from {low} to {high}")
        return kind(text)

    return number


def configure(parser: argparse.ArgumentParser) -> None:
    add_bundle(parser)
    add = parser.add_argument
    add("--episodes", type=_between(int, 1, _MOST_EPISODES), default=100, metavar="N", help="default: 100")
    add("--seed", type=int, default=0, metavar="S", help="use rooms S, S + 1, ... (default: 0)")
    add("--compare", type=str.lower, choices=PRECISIONS, help="run this too, and give the paired differences")
    add("--stop-and-look", action="store_true", help="stand for each decision, as in the paper")
    add("--max-steps", type=_between(int, 1, MAX_STEPS), default=MAX_STEPS, metavar="N", help="per episode")
    add("--record", type=Path, metavar="DIR", help="save every episode in a new folder under DIR")
    add("--json", action="store_true", help="print one JSON object")
    group = parser.add_argument_group("disturbances")
    group.add_argument("--no-marker", action="store_true", help="withhold the target marker")
    for flag, unit, low, high, text in _DISTURBANCES:
        group.add_argument(flag, type=_between(float, low, high), default=0.0, metavar=unit, help=text)


def run(arguments: argparse.Namespace) -> None:
    from stereonav.files import require_writable
    from stereonav.policy.policy import Policy
    from stereonav.runtime.episodes.recorder import new_folder

    bundle, trial = open_bundle(arguments.bundle), _trial(arguments)
    if arguments.compare:
        bundle.graphs(arguments.compare)
    if arguments.record:
        require_writable(arguments.record, "choose another with --record")
    if not bundle.config.demo:
        log.warning("These rooms are nothing like the model's training data; use them to compare precisions.")
    record = new_folder(arguments.record) if arguments.record else None
    runs: dict[str, list[Outcome]] = {}
    backend = arguments.backend
    for precision in [arguments.precision, *filter(None, [arguments.compare])]:
        with Policy(bundle, backend=backend, precision=precision) as policy:
            if not runs and policy.precision == arguments.compare:
                raise InputError(f"both runs would be in {policy.precision}; name another with --precision")
            backend = policy.backend_name
            runs[policy.precision] = trial.run(policy, record)
    if record:
        log.info("Recorded in %s", record)
    about = {"demo": bundle.config.demo, "backend": backend, "marker": trial.marker}
    about["disturbances"] = asdict(trial.disturbances)
    print(json.dumps(_as_json(runs) | about) if arguments.json else _as_text(runs, bundle.config.demo))


def _trial(arguments: argparse.Namespace) -> "Trial":
    from stereonav.runtime.settings import NavigationSettings
    from stereonav.sim.disturbances import Disturbances
    from stereonav.sim.evaluation import Trial, unseen_rooms

    return Trial(
        unseen_rooms(arguments.seed, arguments.episodes),
        Disturbances(**{field.name: getattr(arguments, field.name) for field in fields(Disturbances)}),
        NavigationSettings(stop_and_look=arguments.stop_and_look, max_steps=arguments.max_steps),
        marker=not arguments.no_marker,
    )


def _as_json(runs: dict[str, list["Outcome"]]) -> dict[str, Any]:
    from stereonav.sim.metrics import compare
    from stereonav.sim.report import estimates_as_json, outcomes_as_json

    result, *others = (outcomes_as_json(outcomes) | {"precision": name} for name, outcomes in runs.items())
    if others:
        result |= {"compared": others[0], "difference": estimates_as_json(compare(*runs.values()))}
    return result


def _as_text(runs: dict[str, list["Outcome"]], demo: bool) -> str:
    from stereonav.bundle import DEMO_NOTICE
    from stereonav.sim.metrics import compare, summarise
    from stereonav.sim.report import endings, table

    rows = {name: summarise(outcomes) for name, outcomes in runs.items()}
    if len(runs) > 1:
        rows[" - ".join(reversed(runs))] = compare(*runs.values())
    lines = [table(rows), *(f"{name}: {endings(outcomes)}" for name, outcomes in runs.items())]
    lines.append("Intervals are 95%. Waiting assumes a Jetson Orin NX's estimated inference times.")
    return "\n".join(lines + [DEMO_NOTICE] * demo)
