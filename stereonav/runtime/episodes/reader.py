"""The one episode reader: our recordings, the authors' data set, and users' own folders of stereo frames."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stereonav.errors import InputError
from stereonav.runtime.episodes.dataset import SUMMARY_NAME, instruction_for
from stereonav.runtime.episodes.log import LOG_NAME, Log, RecordedDecision, RecordedHold, hold_files, read_log

EYES = ("rgb_left", "rgb_right")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
_LITTER_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
_COPY_MARK = re.compile(r"( ?\(\d+\)|[ (-]+copy.*)$", re.IGNORECASE)
_MAX_PIXELS = 8192 * 8192
_LAYOUT = "an episode is a folder that holds rgb_left/ and rgb_right/"
_RENUMBER = "restore it, or number both eyes' frames from 0 or 1 without gaps"
_RECOPY = f"copy the recording again, or move {LOG_NAME} away to use the frames alone"


@dataclass(frozen=True)
class Episode:
    """One stereo pair per step, markers already drawn. Images are read when they are asked for."""

    path: Path
    files: list[tuple[Path, Path]] = field(repr=False)
    log: Log | None = field(repr=False)

    def __len__(self) -> int:
        return len(self.files)

    def pair(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The left and right images as H×W×3 RGB bytes, at the files' own size."""
        if not 0 <= step < len(self):
            raise InputError(
                f"{self.path} has {len(self)} frames, counted from 0, so there is no step {step}"
            )
        left, right = map(_read_image, self.files[step])
        if left.shape != right.shape:
            sizes = " but ".join(
                f"{file} is {image.shape[1]}×{image.shape[0]}"
                for file, image in zip(self.files[step], (left, right), strict=True)
            )
            raise InputError(f"{sizes}; save both eyes at one size")
        return left, right

    def hold_pair(self, hold: RecordedHold) -> tuple[np.ndarray, np.ndarray] | None:
        """The camera's whole pictures as a hold began, if the guard had seen any."""
        if hold.pair is None:
            return None
        left, right = map(_read_image, hold_files(self.path, hold.pair))
        return left, right

    @cached_property
    def instruction(self) -> str | None:
        """From the recording's log or the data set's summary."""
        if self.log and self.log.start:
            return self.log.start.instruction
        return instruction_for(self.path)

    def require_instruction(self, given: str | None) -> str:
        """`given`, or else the episode's own, which is read only then."""
        if (instruction := self.instruction if given is None else given) is None:
            raise InputError(
                f"{self.path} has no instruction in a {LOG_NAME}, nor in a {SUMMARY_NAME} above it; "
                "give --instruction"
            )
        return instruction

    @property
    def decisions(self) -> list[RecordedDecision]:
        """What the policy answered during the recorded run, in order."""
        return [decision for decision in self.log.decisions if decision.step < len(self)] if self.log else []


def open_episode(path: str | os.PathLike[str]) -> Episode:
    """The episode in the folder `path`, or the only one below it."""
    folder, *others = find_episodes(path)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} episodes; name one, such as {folder}")
    log = read_log(folder / LOG_NAME) if (folder / LOG_NAME).is_file() else None
    eyes = [_eye_folder(folder, eye) for eye in EYES]
    frames = [_numbered_images(eye) for eye in eyes]
    numbers = _frame_numbers(folder, frames[0].keys() | frames[1].keys(), log)
    advice = _RECOPY if log else _RENUMBER
    for number in numbers:
        for eye, images in zip(eyes, frames, strict=True):
            if number not in images:
                raise InputError(f"frame {number:03d} is missing from {eye}; {advice}")
    return Episode(folder, [(frames[0][number], frames[1][number]) for number in numbers], log)


def find_episodes(path: str | os.PathLike[str]) -> list[Path]:
    """The episodes' folders at or below `path`, in natural order. Open those you need with `open_episode`."""
    root = Path(path)
    if not root.is_dir():
        raise InputError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}; {_LAYOUT}")
    found, seen, waiting = [], set(), [root]
    while waiting:
        folder = waiting.pop()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        children = _subfolders(folder)
        if any(child.name.lower() in EYES for child in children):
            found.append(folder)
        else:
            waiting += sorted(children, key=_natural_order, reverse=True)
    if not found:
        raise InputError(f"there is no episode in {root}; {_LAYOUT}")
    return found


def _natural_order(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in _LITTER_FOLDERS


def _subfolders(folder: Path) -> list[Path]:
    return [child for child in folder.iterdir() if not _is_litter(child) and child.is_dir()]


def _eye_folder(folder: Path, eye: str) -> Path:
    matches = [child for child in _subfolders(folder) if child.name.lower() == eye]
    if not matches:
        raise InputError(f"{folder} has no {eye}/; {_LAYOUT}")
    if len(matches) > 1:
        raise InputError(f"{matches[0]} and {matches[1]} are both {eye}; remove one")
    return matches[0]


def _numbered_images(folder: Path) -> dict[int, Path]:
    images: dict[int, Path] = {}
    for file in sorted(folder.iterdir()):
        # Without its mark, a file manager's "005 (1).png" shows up as a second frame 5, not as frame 1.
        numbers = re.findall(r"\d+", _COPY_MARK.sub("", file.stem))
        if _is_litter(file) or file.suffix.lower() not in _SUFFIXES or not numbers:
            continue
        number = int(numbers[-1])
        if number in images:
            raise InputError(
                f"{images[number]} and {file.name} are both frame {number}; remove one if it is a copy, "
                "or make the last number in each name its step"
            )
        images[number] = file
    return images


def _frame_numbers(folder: Path, present: set[int], log: Log | None) -> range:
    """The numbers that both eyes must have."""
    if log:
        # A frame is logged once both of its images are whole, so the log settles what a killed run left.
        return range(len(log.frames))
    if not present:
        raise InputError(f"{folder} has no frames; name them by step, as 000.png, 001.png or 1.jpg, 2.jpg")
    return range(min(*present, 1), max(present) + 1)


def _read_image(file: Path) -> np.ndarray:
    try:
        with Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise ValueError(f"{image.width}×{image.height} is too large")
            return _rgb(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as a frame ({error}); replace it with a good copy") from None


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no agreed range")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey at 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    return np.array(image.convert("RGBA" if image.mode == "P" else image.mode).convert("RGB"))
