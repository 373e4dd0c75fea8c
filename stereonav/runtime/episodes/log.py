"""A recording's log: JSON Lines, a header and then one record per event (see docs/recordings.md)."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from stereonav.errors import InputError
from stereonav.files import first_problem

LOG_NAME = "log.jsonl"
FORMAT = 1

_Pose = tuple[float, float, float]


class Record(BaseModel):
    # A later release may add fields without a new format.
    model_config = ConfigDict(frozen=True, extra="allow")


class Header(Record):
    event: Literal["header"] = "header"
    format: int = FORMAT
    created: str
    bundle: str | None = None
    backend: str | None = None
    precision: str | None = None
    notice: str | None = None


class Start(Record):
    event: Literal["start"] = "start"
    time: float
    instruction: str
    target: tuple[float, float] | None
    origin: _Pose
    stop_and_look: bool


class RecordedFrame(Record):
    event: Literal["frame"] = "frame"
    time: float
    step: NonNegativeInt
    pose: _Pose
    target: tuple[float, float] | None


class RecordedDecision(Record):
    event: Literal["decision"] = "decision"
    time: float
    step: NonNegativeInt
    history: list[int]
    actions: list[str]
    probabilities: list[list[float]]
    seconds: float
    latency: float
    adopted: bool


class RecordedAction(Record):
    event: Literal["action"] = "action"
    time: float
    step: NonNegativeInt
    action: str
    pose: _Pose


class Ending(Record):
    event: Literal["end"] = "end"
    time: float
    cause: str
    detail: str
    pose: _Pose
    steps: int
    decisions: int
    waited: float


_RECORDS: TypeAdapter[Record] = TypeAdapter(
    Annotated[
        Header | Start | RecordedFrame | RecordedDecision | RecordedAction | Ending,
        Field(discriminator="event"),
    ]
)


@dataclass(frozen=True)
class Log:
    """`start` is None if the run never began, and `ending` if it was killed or its recording failed."""

    header: Header
    start: Start | None
    frames: list[RecordedFrame]
    decisions: list[RecordedDecision]
    actions: list[RecordedAction]
    ending: Ending | None


def read_log(path: Path) -> Log:
    lines = path.read_bytes().splitlines(keepends=True)
    records, steps = [], itertools.count()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            if number == len(lines) > 1 and not line.endswith(b"\n"):
                break  # The writer was killed, or the disk filled, within this line.
            raise _damaged(path, number, "not JSON") from None
        records.append(record := _record(path, number, fields))
        # Readers find a frame's time and pose by its place in the list.
        if isinstance(record, RecordedFrame) and record.step != (due := next(steps)):
            raise _damaged(path, number, f"frame {record.step} where frame {due} is due")
    if not records or not isinstance(records[0], Header):
        raise _damaged(path, 1, "no header")
    return Log(
        records[0],
        next((record for record in records if isinstance(record, Start)), None),
        [record for record in records if isinstance(record, RecordedFrame)],
        [record for record in records if isinstance(record, RecordedDecision)],
        [record for record in records if isinstance(record, RecordedAction)],
        next((record for record in records if isinstance(record, Ending)), None),
    )


def _record(path: Path, number: int, fields: object) -> Record:
    if isinstance(fields, dict) and fields.get("format", FORMAT) != FORMAT:
        raise InputError(
            f"{path} has format {fields['format']!r} and this release reads {FORMAT}; upgrade stereonav-edge"
        )
    try:
        return _RECORDS.validate_python(fields)
    except ValidationError as error:
        raise _damaged(path, number, first_problem(error)) from None


def _damaged(path: Path, number: int, problem: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {problem}; restore the file, or move it away to use the frames alone"
    )
