"""The policy, with a way into the middle of an episode, and with the `generic` baseline."""

import math

import numpy as np

from stereonav.benchmarks.episode import EVERY, rehearse, whole_answer
from stereonav.policy.history import history_steps
from stereonav.policy.policy import Policy
from stereonav.policy.prompt import FRAME

# Enough to fill a GPU. In a longer chunk, ever more of the attention would be computed only to be masked.
_CHUNK_TOKENS = 1024


class BenchmarkPolicy(Policy):
    def prompt_ids(self) -> list[int]:
        """With a full history."""
        assert self.instruction is not None
        return self.prompt.whole(self.instruction, self.config.history)

    def skip_to(self, step: int, frame: np.ndarray) -> None:
        """Leaves things as the last decision before `step` would, but with made-up tokens and cache rows."""
        assert self.instruction is not None
        self.reset(self.instruction)
        for earlier in range(0, step, EVERY):
            rehearse(self.runner.work, earlier, self.config)
        for _ in range(step - EVERY + 1):
            self.add(frame)
        self._plant(self.runner.work.encoded)

    def cache_history(self, step: int) -> None:
        """Makes up the tokens of those frames in the history of `step` that have none."""
        missing = set(history_steps(step, self.config.history)) - self.runner.work.encoded
        self._plant(missing)
        self.runner.work.encoded |= missing

    def _plant(self, steps: set[int]) -> None:
        tokens = np.random.default_rng(0).standard_normal(self.runner.decoder.tokens.shape, np.float32)
        for step in steps:
            self.runner.tokens.put(step, tokens)

    def decide_generically(self, step: int) -> np.ndarray:
        """The logits for each token of a whole answer at `step`, whose history must be full and encoded.

        Encodes the frame, prefills whatever follows the unchanged prefix, and decodes token by token, with
        no padding. It spoils the episode: call `reset` or `skip_to` next.
        """
        runner, decoder, prompt = self.runner, self.runner.decoder, self.prompt
        history = history_steps(step, self.config.history)
        stale = [piece.frame for piece in runner.work.pending(history, step)]
        past = len(prompt.ids.opening) + (len(history) - len(stale)) * len(prompt.frame)
        runner.encode(step)
        ids = np.array(self.prompt_ids()[past:])
        embedded = decoder.embed(ids.tolist())
        embedded[ids == FRAME] = np.concatenate([*map(runner.tokens.get, stale), decoder.tokens.read()])
        chunks = np.array_split(embedded, math.ceil(len(embedded) / min(_CHUNK_TOKENS, decoder.longest_pass)))
        answer = [decoder.embed([prompt.ids.answer[word]]) for word in whole_answer(self.config)]
        logits = []
        for rows in chunks + answer:
            logits.append(decoder.extend(past, rows))
            past += len(rows)
        return np.concatenate(logits[len(chunks) - 1 :])
