"""Several decisions in one training sequence, so that each frame is encoded once.

The frames form a trunk, each being history to those after it. A branch hangs from every frame with the end
of the prompt and the answer; it sees the trunk up to there, and no other branch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereonav.actions import Action
from stereonav.bundle import PromptIds
from stereonav.model.language import LanguageModel
from stereonav.policy.prompt import FRAME, Prompt

IGNORED = -100


class Packed(NamedTuple):
    """`ids` and `labels` are sequences × tokens. All sequences share `positions` and `visible`."""

    ids: Tensor
    labels: Tensor
    positions: Tensor
    visible: Tensor


def answer_ids(plan: Sequence[Action], ids: PromptIds, length: int) -> list[int]:
    words = " , ".join(action.text for action in plan).split()
    tokens = [ids.answer[word if word in ids.answer else f" {word}"] for word in words]
    return tokens + [IGNORED] * (3 * length - 1 - len(tokens))


def pack(prompt: Prompt, closings: np.ndarray, offsets: np.ndarray, answers: np.ndarray) -> Packed:
    """`closings` and `answers` are sequences × frames × ids; `offsets` places a branch after its frame."""
    sequences, frames, closing = closings.shape
    lead = prompt.ids.opening + (prompt.ids.no_history if frames == 1 else [])
    trunk = np.tile(lead + prompt.frame * frames, (sequences, 1))
    branches = np.concatenate([closings, answers[..., :-1].clip(0)], 2)
    labels = np.concatenate([np.full((sequences, frames, closing - 1), IGNORED), answers], 2)
    roots = len(lead) + len(prompt.frame) * np.arange(1, frames + 1)
    positions = np.concatenate([np.arange(trunk.shape[1]), (roots[:, None] + offsets).ravel()])

    owner = np.concatenate([np.full(trunk.shape[1], -1), np.arange(frames).repeat(branches.shape[2])])
    index = np.arange(len(owner))
    shared = index < np.where(owner < 0, 0, roots[owner])[:, None]
    visible = shared | ((owner == owner[:, None]) & (index <= index[:, None]))
    ids = np.hstack([trunk, branches.reshape(sequences, -1)])
    labels = np.hstack([np.full_like(trunk, IGNORED), labels.reshape(sequences, -1)])
    return Packed(*map(torch.from_numpy, (ids, labels, positions, visible)))


def read(language: LanguageModel, packed: Packed, tokens: Tensor) -> Tensor:
    """The language model's output at every position, with `tokens` standing in for the frames."""
    x = language.embed_tokens(packed.ids.clamp(min=0))
    x[packed.ids == FRAME] = tokens.flatten(0, 1)
    sharing = language.config.heads // language.config.kv_heads
    mask = torch.where(packed.visible, 0.0, -torch.inf).repeat(sharing, 1)[None, None]
    turns = language.rotary(packed.positions)
    for layer in language.layers:
        x, _ = layer(x, turns, mask, None)
    return language.norm(x)
