"""The recorder: a subscriber that saves a run as an episode folder (see docs/recordings.md).

It writes each event through to the disk before it returns and keeps nothing. The navigator calls it on
a thread of its own, so a slow disk never delays the control loop.
"""

import errno
import itertools
import json
import logging
import os
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from stereonav.bundle import DEMO_NOTICE
from stereonav.errors import InputError
from stereonav.files import replacing
from stereonav.runtime.episodes import log as records
from stereonav.runtime.episodes.reader import EYES
from stereonav.runtime.events import ActionDone, Decided, Ended, Event, FrameTaken, Started

if TYPE_CHECKING:
    from stereonav.policy.policy import Policy

log = logging.getLogger(__name__)

# zlib's quickest level: the CPU is shared with inference, and camera noise hardly compresses anyway.
_PNG_LEVEL = 1


def new_folder(parent: Path) -> Path:
    """Creates a folder under `parent` that is named by the time and that no other run has."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    parent.mkdir(parents=True, exist_ok=True)
    # A Jetson without a battery or a network boots at the same time of day, again and again.
    attempts = itertools.count(2)
    folder = parent / stamp
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = parent / f"{stamp}_{next(attempts)}"
        else:
            return folder


class Recorder:
    """Records one run in `folder`. If the disk fails, `failure` says how, and the run goes on unrecorded."""

    def __init__(
        self,
        folder: Path,
        *,
        bundle: str | os.PathLike[str] | None = None,
        backend: str | None = None,
        precision: str | None = None,
        notice: str | None = None,
    ) -> None:
        self.folder = Path(folder)
        self.failure: str | None = None
        self._frames = 0
        header = records.Header(
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            bundle=None if bundle is None else os.fspath(bundle),
            backend=backend,
            precision=precision,
            notice=notice,
        )
        try:
            self._claim(header)
        except OSError as error:
            raise InputError(f"cannot record in {self.folder}: {_explain(error)}") from None

    def __call__(self, event: Event) -> None:
        if self.failure is None:
            self._record(event)
        elif isinstance(event, Ended):
            # Once more, because the first report has scrolled away by now.
            log.error("%s", self.failure)

    def _claim(self, header: records.Header) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if any(entry.name.lower() in (*EYES, records.LOG_NAME) for entry in self.folder.iterdir()):
            raise InputError(f"{self.folder} already holds an episode; move it away or choose another folder")
        for eye in EYES:
            # Of two runs that pass the test above at once, only one gets past this.
            (self.folder / eye).mkdir()
        with replacing(self.folder / records.LOG_NAME) as draft:
            draft.write_bytes(_line(header))

    def _record(self, event: Event) -> None:
        try:
            if isinstance(event, FrameTaken):
                self._save_images(event)
            with (self.folder / records.LOG_NAME).open("ab") as file:
                file.write(_line(_as_record(event)))
                file.flush()
                # Robots are switched off at the battery.
                os.fsync(file.fileno())
            self._frames += isinstance(event, FrameTaken)
        except OSError as error:
            self.failure = (
                f"the recording in {self.folder} ends after {self._frames} frames: {_explain(error)}"
            )
            log.error("%s", self.failure)

    def _save_images(self, event: FrameTaken) -> None:
        for eye, pixels in zip(EYES, event.frame, strict=True):
            with replacing(self.folder / eye / f"{event.step:03d}.png") as draft:
                Image.fromarray(pixels).save(draft, "PNG", compress_level=_PNG_LEVEL)


def recorder_for(policy: "Policy", folder: Path) -> Recorder:
    return Recorder(
        folder,
        bundle=policy.bundle.root,
        backend=policy.backend_name,
        precision=policy.precision,
        notice=DEMO_NOTICE if policy.config.demo else None,
    )


def _as_record(event: Event) -> records.Record:
    match event:
        case Started():
            return records.Start(**asdict(event))
        case FrameTaken():
            return records.RecordedFrame(
                time=event.time, step=event.step, pose=event.pose, target=event.target
            )
        case Decided(decision=decision):
            return records.RecordedDecision(
                time=event.time,
                step=decision.step,
                history=decision.history,
                actions=[action.text for action in decision.actions],
                probabilities=decision.probabilities.tolist(),
                seconds=decision.seconds,
                latency=event.latency,
                adopted=event.adopted,
            )
        case ActionDone():
            return records.RecordedAction.model_validate(asdict(event) | {"action": event.action.text})
        case Ended():
            return records.Ending(**asdict(event))


def _line(record: records.Record) -> bytes:
    # Not pydantic's JSON, which turns a faulty odometer's NaN into null and refuses undecodable file names.
    return json.dumps(record.model_dump()).encode() + b"\n"


def _explain(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full; free some space or record elsewhere"
    return f"{error.strerror or error}; record elsewhere"
