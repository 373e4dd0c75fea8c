"""Reading a recording while `navigate`, in another process, is still writing it."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from stereonav.errors import InputError
from stereonav.runtime.episodes import Episode, open_episode
from stereonav.runtime.episodes.log import LOG_NAME

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


def live_run(path: Path) -> Path:
    """`path` if it is a recording, or else the first one directly below it that appears or grows.

    Names and dates do not tell: a robot's clock may be wrong, and a killed run never gets its last line.
    """
    if path.is_file():
        raise InputError(f"{path} is not a folder; name the one that `navigate` records in")
    before = _log_sizes(path)
    if (path / LOG_NAME).is_file():
        return path
    log.info("Waiting for a run in %s", path)
    while not (grown := _log_sizes(path).items() - before.items()):
        time.sleep(_POLL_SECONDS)
    return max(grown)[0]


def _log_sizes(parent: Path) -> dict[Path, int]:
    return {file.parent: file.stat().st_size for file in parent.glob(f"*/{LOG_NAME}")}


def follow(folder: Path) -> Iterator[Episode]:
    """The recording as it stands, again whenever it has grown, until the run has ended."""
    seen = None
    while True:
        if (size := (folder / LOG_NAME).stat().st_size) != seen:
            seen, episode = size, open_episode(folder)
            yield episode
            if episode.log and episode.log.ending:
                return
        time.sleep(_POLL_SECONDS)
