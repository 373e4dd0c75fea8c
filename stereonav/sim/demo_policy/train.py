"""Trains the demo policy: python -m stereonav.sim.demo_policy.train FOLDER"""

import argparse
import logging
from collections import deque
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from stereonav.model.checkpoint import write_checkpoint
from stereonav.model.network import Network
from stereonav.model.small_tokenizer import small_tokenizer
from stereonav.policy.prompt import FRAME, Prompt, split_tokenizer
from stereonav.sim.demo_policy.config import DEMO
from stereonav.sim.demo_policy.lessons import Lesson, lessons
from stereonav.sim.demo_policy.muon import Muon
from stereonav.sim.demo_policy.packing import IGNORED, Packed, answer_ids, pack, read
from stereonav.sim.world import INSTRUCTION

log = logging.getLogger(__name__)

STEPS = 5000
DEPTH_WEIGHT = 0.1

_BATCH = 72
_FRESH = 18  # New frames for each step.
_REMEMBERED = 20_000
_RATE, _DECAY = 4e-3, 0.05
_WARM_UP, _COOL_DOWN = 0.01, 0.6  # Shares of the run.
_WITHOUT_HISTORY = 0.15
_FRAMES_PER_SEQUENCE = (1, 3, DEMO.history + 1, DEMO.history + 1)
# The geometry branch and the depth head cost far more than the rest, so only some frames go through them.
_STEREO_EVERY, _STEREO_FRAMES = 4, 9
_BYTES = 256
_LONGEST_GAP, _LONGEST_TEXT, _LONG_TEXT_CHANCE = 48, 24, 0.08
_REPORTS = 20


class Trainer:
    def __init__(self, seed: int) -> None:
        torch.manual_seed(seed)
        self.network = _untrained()
        self.tokenizer = small_tokenizer(DEMO.prompt, INSTRUCTION)
        self.prompt = Prompt(DEMO, *split_tokenizer(self.tokenizer, DEMO))
        self._rng = np.random.default_rng(seed)
        self._lessons = lessons(DEMO, seed)
        self._memory = deque(islice(self._lessons, _BATCH), _REMEMBERED)
        network = self.network
        modules = (network.semantic, network.structure, network.language.layers)
        matrices = [p for module in modules for p in module.parameters() if p.dim() in (2, 4)]
        others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
        self._muon = Muon(matrices, _DECAY)
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)

    def step(self, progress: float, stereo: bool) -> dict[str, float]:
        """One update, `progress` of the way through the run."""
        self._memory.extend(islice(self._lessons, _FRESH))
        batch = [self._memory[i] for i in self._rng.integers(len(self._memory), size=_BATCH)]
        frames = 1 if progress < _WITHOUT_HISTORY else int(self._rng.choice(_FRAMES_PER_SEQUENCE))
        losses = self._losses(batch, self._pack(batch, frames), _STEREO_FRAMES if stereo else 0)
        self.network.zero_grad()
        (losses["actions"] + DEPTH_WEIGHT * losses.get("depth", 0)).backward()
        rate = _RATE * min(progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._muon.step(rate)
        return {name: loss.item() for name, loss in losses.items()}

    def _pack(self, batch: list[Lesson], frames: int) -> Packed:
        """With random instructions, which teach the policy to walk alike whatever it is told.

        Most are two tokens and a jump in position, a cheap stand-in for a longer text.
        """
        rng = self._rng
        *task, _, end = self.prompt.closing("?")
        words = [*range(_BYTES), *self.prompt.closing(INSTRUCTION)[len(task) : -1]]
        length = rng.integers(_LONGEST_TEXT) + 1 if rng.random() < _LONG_TEXT_CHANCE else 2
        shape = (len(batch) // frames, frames)
        before, ending = (np.tile(ids, (*shape, 1)) for ids in (task, [end]))
        closings = np.concatenate([before, rng.choice(words, (*shape, length)), ending], 2)
        answers = np.array([answer_ids(lesson.plan, self.prompt.ids, DEMO.plan) for lesson in batch])
        offsets = np.tile(np.arange(closings.shape[2] + answers.shape[1] - 1), (frames, 1))
        offsets[:, closings.shape[2] - 2 :] += rng.integers(_LONGEST_GAP, size=(frames, 1))
        return pack(self.prompt, closings, offsets, answers.reshape(*shape, -1))

    def _losses(self, batch: list[Lesson], packed: Packed, stereo: int) -> dict[str, Tensor]:
        """The first `stereo` frames get geometry tokens and a depth loss."""
        network, frames = self.network, torch.from_numpy(np.stack([lesson.frame for lesson in batch]))
        plain = frames[stereo:]
        tokens = network.semantic(plain) + DEMO.structure.weight * network.structure(plain)
        encoded = network.encode(frames[:stereo]) if stereo else None
        hidden = read(network.language, packed, torch.cat([encoded.tokens, tokens]) if encoded else tokens)
        said = packed.labels != IGNORED
        losses = {"actions": F.cross_entropy(network.language.lm_head(hidden[said]), packed.labels[said])}
        if encoded:
            at_frames = hidden[packed.ids == FRAME].reshape(len(batch), DEMO.frame_tokens, -1)
            found = network.disparity(frames[:stereo], at_frames[:stereo], encoded)
            true = torch.from_numpy(np.stack([lesson.disparity for lesson in batch[:stereo]])).float()
            valid = true >= DEMO.camera.focal * DEMO.camera.baseline / DEMO.depth.valid_metres
            losses["depth"] = F.smooth_l1_loss(found[valid], true[valid], beta=0.1)
        return losses


def _untrained() -> Network:
    network = Network(DEMO)
    with torch.no_grad():
        # Most frames are trained without geometry tokens, so these must start as a small correction.
        network.volume.token_norm.weight.fill_(0.1)
        for vit in (network.semantic.vit, network.structure.vit):
            vit.pos_embed.normal_(std=0.5)
        for name, gain in network.language.named_parameters():
            if name.endswith(("q_norm.weight", "k_norm.weight")):
                gain.fill_(1.5)
    return network


def train(folder: Path, steps: int = STEPS, seed: int = 0) -> None:
    """Writes a checkpoint to `folder` at every report, so that an interrupted run leaves one."""
    trainer = Trainer(seed)
    recent: dict[str, list[float]] = {}
    for step in range(1, steps + 1):
        for name, loss in trainer.step(step / (steps + 1), step % _STEREO_EVERY == 0).items():
            recent.setdefault(name, []).append(loss)
        if step % max(steps // _REPORTS, 1) == 0 or step == steps:
            means = ", ".join(f"{name} {np.mean(losses):.4f}" for name, losses in recent.items())
            log.info("step %d of %d: %s", step, steps, means)
            recent.clear()
            write_checkpoint(trainer.network, trainer.tokenizer, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the checkpoint")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    # More threads would add up in another order, and give other weights.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    train(arguments.folder, arguments.steps, arguments.seed)


if __name__ == "__main__":
    main()
