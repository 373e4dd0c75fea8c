"""Writing and reading episodes. See docs/recordings.md."""

from stereonav.runtime.episodes.reader import Episode, find_episodes, open_episode

__all__ = ["Episode", "find_episodes", "open_episode"]
