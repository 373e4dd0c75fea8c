"""The rows of one pass of the decoder: text, then a tree of answers, then padding."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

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
    """Row i sees row j if j ≤ i < ends[j]. `offsets` are positions, counted from the end of what is cached.

    `points` has the row whose logits follow each answer so far.
    """

    ids: list[int]
    offsets: np.ndarray
    ends: np.ndarray
    points: dict[str, int]

    def padded(self, rows: int) -> "Layout":
        """With copies of the last token, which nothing else sees. Zeros would mislead calibration."""
        used, spare = len(self.ids), rows - len(self.ids)
        return Layout(
            ids=self.ids + self.ids[-1:] * spare,
            offsets=np.pad(self.offsets, (0, spare), "edge"),
            ends=np.concatenate([self.ends, np.arange(used, rows) + 1]),
            points=self.points,
        )


def causal(ids: list[int]) -> Layout:
    return Layout(ids, np.arange(len(ids)), np.full(len(ids), len(ids)), {})


def lay_out(text: list[int], tree: AnswerTree, answer_ids: Mapping[str, int]) -> Layout:
    """`text` is empty if it is in the cache already; the tree's first point is then not among the rows."""
    ids = text + [answer_ids[word] for word in tree.words]
    return Layout(
        ids=ids,
        offsets=np.concatenate([np.arange(len(text)), len(text) + tree.depths]),
        ends=np.concatenate([np.full(len(text), len(ids)), len(text) + tree.ends]),
        points={said: len(text) + row for said, row in tree.points.items() if len(text) + row >= 0},
    )


def key_spans(ends: np.ndarray, start: int, *visible: range) -> np.ndarray:
    """For each key, the range of queries that see it. The pass's own keys follow `start` cache rows."""
    spans = np.zeros((start + len(ends), 2), np.int32)
    for rows in visible:
        spans[rows.start : rows.stop, 1] = len(ends)
    spans[start:] = np.stack([np.arange(len(ends)), ends], 1)
    return spans
