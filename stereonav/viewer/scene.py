"""An episode as Rerun entities on one timeline."""

import itertools
import json
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import numpy as np
import rerun as rr
from tqdm import tqdm

from stereonav.actions import STEP_METRES, Action
from stereonav.config import DepthConfig
from stereonav.errors import InputError
from stereonav.policy.decision import Decision
from stereonav.runtime import poses
from stereonav.runtime.episodes import Episode
from stereonav.runtime.episodes.log import (
    LOG_NAME,
    Ending,
    Log,
    RecordedAction,
    RecordedDecision,
    RecordedHold,
    RecordedSample,
    Start,
)
from stereonav.runtime.events import ARRIVED
from stereonav.runtime.interfaces import Pose
from stereonav.viewer.depth import DepthSource
from stereonav.viewer.layout import AMBER, BLUE, GREEN, MOTION, RED, WHITE, probability_path, send_layout

log = logging.getLogger(__name__)

_JPEG_QUALITY = 90
_MILLIMETRES = 1000
_DEPTH_RANGE = (0, DepthConfig().valid_metres * _MILLIMETRES)
_LINE, _DOT = 0.02, 0.1
_PATH_METRES = 0.1
_ACTIONS = {action.text: action for action in Action}


class Scene:
    """`update` takes the same episode again as it grows, and sends only what is new."""

    def __init__(self, stream: rr.RecordingStream, depth: DepthSource) -> None:
        self._stream, self._depth = stream, depth
        self._frames = self._decisions = self._actions = self._samples = self._holds = self._releases = 0
        self._walked = [poses.ORIGIN]
        self._started = False
        self._title = ""

    def update(self, episode: Episode, progress: bool = False) -> None:
        run = episode.log
        steps = range(self._frames, len(episode))
        for step in tqdm(steps, unit="frame", leave=False, disable=None if progress else True):
            self._show_frame(episode, step)
        self._frames = len(episode)
        self._lay_out(episode)
        if not run:
            self._stream.log("run", rr.TextDocument(_caption(episode)), static=True)
            return
        try:
            self._show_log(episode, run)
        except (KeyError, IndexError, ValueError, OverflowError):
            raise InputError(
                f"{episode.path / LOG_NAME} has a record that `navigate` cannot have written; restore the "
                "file, or move it away to see the frames alone"
            ) from None

    def _lay_out(self, episode: Episode) -> None:
        if self._title != self._depth.title:
            self._title = self._depth.title
            log.info("%s", self._title)
            send_layout(self._stream, "time" if episode.log else "step", self._title)

    def _at(self, time: float) -> None:
        self._stream.set_time("time", duration=time)

    def _say(self, text: str, level: rr.TextLogLevel = rr.TextLogLevel.INFO) -> None:
        self._stream.log("events", rr.TextLog(text, level=level))

    def _show_frame(self, episode: Episode, step: int) -> None:
        if episode.log:
            # The first may have been exposed just before the run began.
            self._at(max(episode.log.frames[step].time, 0.0))
        else:
            self._stream.set_time("step", sequence=step)
        left, right = episode.pair(step)
        for side, pixels in (("left", left), ("right", right)):
            self._stream.log(f"eyes/{side}", rr.Image(pixels).compress(_JPEG_QUALITY))
        metres = self._depth(step, left, right)
        self._lay_out(episode)
        if metres is not None:
            # Half the size of floats; Rerun leaves zero blank.
            known = metres < np.iinfo(np.uint16).max / _MILLIMETRES
            image = (np.where(known, metres, 0) * _MILLIMETRES).round().astype(np.uint16)
            self._stream.log("depth", rr.DepthImage(image, meter=_MILLIMETRES, depth_range=_DEPTH_RANGE))

    def _show_log(self, episode: Episode, run: Log) -> None:
        if run.start and not self._started:
            self._started = True
            self._show_start(run, run.start)
        for decision in run.decisions[self._decisions :]:
            self._show_decision(run, decision)
        for count in range(self._actions, len(run.actions)):
            self._show_action(run.actions[: count + 1])
            if not run.samples:
                self._show_path([action.pose for action in run.actions[: count + 1]])
        for sample in run.samples[self._samples :]:
            self._show_sample(sample)
        for hold in run.holds[self._holds :]:
            self._show_hold(episode, hold)
        for release in run.releases[self._releases :]:
            self._at(release.time)
            self._say("the hold has ended")
        self._decisions, self._actions = len(run.decisions), len(run.actions)
        self._samples, self._holds, self._releases = len(run.samples), len(run.holds), len(run.releases)
        if run.ending:
            self._show_ending(run, run.ending)

    def _show_start(self, run: Log, start: Start) -> None:
        self._at(start.time)
        header = run.header
        engines = " ".join(filter(None, (header.backend, header.precision)))
        parts = (
            start.instruction,
            start.command and start.command != start.instruction and f"Typed: {start.command}",
            start.shadow and "Shadow mode: the operator drove.",
            header.notice,
            engines,
            header.created,
            header.bundle_sha256 and f"Bundle: {header.bundle_sha256}",
        )
        self._stream.log("run", rr.TextDocument("\n\n".join(map(str, filter(None, parts)))), static=True)
        setup = {"calibration": start.calibration and asdict(start.calibration), "settings": header.settings}
        self._stream.log("setup", rr.TextDocument(json.dumps(setup, indent=2)), static=True)
        if start.target:
            target = rr.Points2D(_from_above([start.target]), radii=_DOT, colors=RED, labels="target")
            self._stream.log("floor/target", target, static=True)
        self._show_path([])

    def _show_decision(self, run: Log, record: RecordedDecision) -> None:
        self._at(record.time)
        actions = [_ACTIONS[text] for text in record.actions]
        decision = Decision(record.step, record.history, actions, np.array(record.probabilities))
        for action in Action:
            self._stream.log(probability_path(action), rr.Scalars(decision.probabilities[0, action]))
        self._stream.log("seconds/inference", rr.Scalars(record.seconds))
        self._stream.log("seconds/before_inference", rr.Scalars(max(record.latency - record.seconds, 0)))
        if not record.adopted:
            self._say(f"{decision}; not adopted", rr.TextLogLevel.DEBUG)
            return
        self._say(str(decision))
        plan = itertools.accumulate(actions, poses.after, initial=Pose(*run.frames[record.step].pose))
        self._stream.log("floor/plan", rr.LineStrips2D([_from_above(plan)], radii=_LINE, colors=AMBER))

    def _show_action(self, done: Sequence[RecordedAction]) -> None:
        self._at(done[-1].time)
        began = done[-2].time if len(done) > 1 else 0.0
        self._stream.log("seconds/action", rr.Scalars(done[-1].time - began))

    def _show_sample(self, sample: RecordedSample) -> None:
        self._at(sample.time)
        for name, value in zip(MOTION, (*sample.velocity, sample.tilt), strict=True):
            self._stream.log(f"motion/{name}", rr.Scalars(value))
        if _drawable(sample.pose):
            # Each path is sent whole, so one for every sample would grow with the square of the run.
            if math.dist(self._walked[-1][:2], sample.pose[:2]) >= _PATH_METRES:
                self._walked.append(Pose(*sample.pose))
                self._show_path(self._walked[1:])
            else:
                self._show_robot(Pose(*sample.pose))

    def _show_hold(self, episode: Episode, hold: RecordedHold) -> None:
        self._at(hold.time)
        self._say(f"held: {hold.cause}: {hold.detail}", rr.TextLogLevel.WARN)
        if _drawable(hold.pose):
            mark = rr.Points2D(_from_above([hold.pose]), radii=_DOT / 2, colors=AMBER, labels=hold.cause)
            self._stream.log("floor/hold", mark)
        if pair := episode.hold_pair(hold):
            self._stream.log("hold", rr.Image(np.hstack(pair)).compress(_JPEG_QUALITY))

    def _show_ending(self, run: Log, ending: Ending) -> None:
        self._at(ending.time)
        arrived = ending.cause == ARRIVED
        self._say(
            f"{ending.cause}: {ending.detail}", rr.TextLogLevel.INFO if arrived else rr.TextLogLevel.ERROR
        )
        walked = self._walked[1:] if run.samples else [action.pose for action in run.actions]
        last = self._show_path([*walked, ending.pose])
        colour = GREEN if arrived else RED
        mark = rr.Points2D(_from_above([last]), radii=_DOT / 2, colors=colour, labels=ending.cause)
        self._stream.log("floor/end", mark)

    def _show_path(self, walked: Iterable[Sequence[float]]) -> Pose:
        """Returns the last pose that can be drawn."""
        path = [poses.ORIGIN, *(Pose(*pose) for pose in walked if _drawable(pose))]
        self._stream.log("floor/path", rr.LineStrips2D([_from_above(path)], radii=_LINE, colors=BLUE))
        self._show_robot(path[-1])
        return path[-1]

    def _show_robot(self, pose: Pose) -> None:
        robot, ahead = _from_above([pose, poses.compose(pose, Pose(STEP_METRES, 0, 0))])
        arrow = rr.Arrows2D(origins=[robot], vectors=[ahead - robot], radii=2 * _LINE, colors=WHITE)
        self._stream.log("floor/robot", arrow)


def _drawable(pose: Sequence[float]) -> bool:
    """A faulty odometer gives NaN."""
    return all(map(math.isfinite, pose))


def _caption(episode: Episode) -> str:
    """The pictures are worth seeing without it, so a broken summary is not a refusal."""
    try:
        return episode.instruction or "No instruction"
    except InputError as error:
        log.warning("No instruction is shown: %s", error)
        return "No instruction"


def _from_above(points: Iterable[Sequence[float]]) -> np.ndarray:
    """The screen's axes run right and down; the robot starts out facing up."""
    return np.array([(-point[1], -point[0]) for point in points], np.float32)
