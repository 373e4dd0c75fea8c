"""The decoder's input for a decision: the current frame, the closing text and the tree of answers."""

from dataclasses import dataclass

import numpy as np

from stereonav.policy.prompt import Prompt
from stereonav.policy.tree import AnswerTree


class Embeddings:
    """The embedding table, as the bits of bf16 values. Only the rows that are asked for are read."""

    def __init__(self, table: np.ndarray) -> None:
        self._table = table

    def __call__(self, ids: list[int]) -> np.ndarray:
        """A frame's positions get some row, which the frame's tokens then replace."""
        return (self._table[ids].astype(np.uint32) << 16).view(np.float32)


@dataclass(frozen=True)
class Layout:
    """`offsets` are positions counted from the end of the history. `frame` and `points` are rows of `ids`."""

    ids: list[int]
    offsets: np.ndarray
    ends: np.ndarray
    frame: range
    points: np.ndarray

    @property
    def wanted(self) -> np.ndarray:
        """The rows to finish: first those that choose an answer, then those that depth reads."""
        return np.concatenate([self.points, self.frame])


def lay_out(prompt: Prompt, tree: AnswerTree, instruction: str) -> Layout:
    text = prompt.frame + prompt.closing(instruction)
    ids = text + [prompt.ids.answer[word] for word in tree.words]
    return Layout(
        ids=ids,
        offsets=np.concatenate([np.arange(len(text)), len(text) + tree.depths]),
        ends=np.concatenate([np.full(len(text), len(ids)), len(text) + tree.ends]),
        frame=range(len(prompt.ids.frame_open), len(prompt.frame) - len(prompt.ids.frame_close)),
        points=len(text) + np.array(list(tree.points.values())),
    )
