"""The instructions of the authors' data set, which are in a summary.json above the episodes' folders."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from stereonav.errors import InputError

SUMMARY_NAME = "summary.json"
_LEVELS_ABOVE = 3
_NEXT_VALUE = re.compile(r"\S")


def instruction_for(folder: Path) -> str | None:
    """The first instruction that a summary above `folder` gives for it."""
    # Not resolved: a data set is often assembled from links to folders that lie elsewhere.
    folder = Path(os.path.normpath(folder.absolute()))
    for root in list(folder.parents)[:_LEVELS_ABOVE]:
        summary = root / SUMMARY_NAME
        if summary.is_file():
            instructions = _instructions(summary, summary.stat().st_mtime_ns)
            if instruction := instructions.get(folder):
                return instruction
    return None


@lru_cache(maxsize=4)
def _instructions(summary: Path, _modified: int) -> dict[Path, str]:
    """Cached, because one summary serves some ten thousand episodes."""
    found: dict[Path, str] = {}
    try:
        entries = list(_entries(summary.read_text(encoding="utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{summary} is not JSON Lines in UTF-8 ({error}); repair it, or give the instruction yourself"
        ) from None
    for entry in entries:
        match entry:
            case {"video": str(video), "instructions": [str(text), *_] | str(text)}:
                found.setdefault(summary.parent / video.replace("\\", "/"), text)
    return found


def _entries(text: str) -> Iterator[object]:
    """One value after another, so a file that an editor has indented or made into an array reads too."""
    decoder = json.JSONDecoder()
    position = 0
    while start := _NEXT_VALUE.search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        yield from value if isinstance(value, list) else [value]
