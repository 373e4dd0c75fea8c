"""The authors' recipe in eager PyTorch: encode every frame, prefill the prompt, generate token by token."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from stereonav.benchmarks.episode import whole_answer
from stereonav.model.network import Encoded, Network
from stereonav.policy.prompt import FRAME
from stereonav.policy.tree import CHOICES


class Generator:
    """The head is the whole vocabulary's, on the last position alone, as in Transformers' `generate`."""

    def __init__(self, network: Network, answer: dict[str, int], embedded: Tensor) -> None:
        self._model, self._answer = network.language, answer
        self.hidden, self.cache = self._model(embedded[None])
        self._logits = self._model.lm_head(self.hidden[0, -1])

    def choices(self) -> np.ndarray:
        return self._logits[[self._answer[word] for word in CHOICES]].float().cpu().numpy()

    def say(self, word: str) -> None:
        token = torch.tensor([[self._answer[word]]], device=self._logits.device)
        hidden, self.cache = self._model(self._model.embed_tokens(token), self.cache)
        self._logits = self._model.lm_head(hidden[0, -1])


def prefill(
    network: Network, ids: Tensor, answer: dict[str, int], batches: Iterable[Tensor]
) -> tuple[Generator, Encoded]:
    """Encodes the batches of frames and runs the prompt. Also returns the last batch's encoding."""
    tokens = []
    for pixels in batches:
        encoded = network.encode(pixels)
        tokens.append(encoded.tokens.flatten(0, 1))
    embedded = network.language.embed_tokens.weight[ids]
    embedded[ids == FRAME] = torch.cat(tokens).to(embedded.dtype)
    return Generator(network, answer, embedded), encoded


@torch.inference_mode()
def answer_in_full(
    network: Network, prompt: list[int], answer: dict[str, int], frames: np.ndarray
) -> np.ndarray:
    """The logits for each token of an answer of the usual length, whatever the weights would rather say."""
    device = network.language.embed_tokens.weight.device
    pixels = torch.tensor(frames, device=device)
    # One batch saves a GPU its launches. On a CPU it would only take nine times the memory.
    batches = [pixels] if pixels.is_cuda else pixels.split(1)
    generator, _ = prefill(network, torch.tensor(prompt, device=device), answer, batches)
    logits = [generator.choices()]
    for word in whole_answer(network.config):
        generator.say(word)
        logits.append(generator.choices())
    return np.array(logits)
