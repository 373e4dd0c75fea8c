"""The policy, with a way into the middle of an episode, and with the `generic` baseline."""

import math

import numpy as np

from stereonav.benchmarks.episode import EVERY, rehearse, whole_answer
from stereonav.engines.loading import Engines
from stereonav.policy.history import history_steps
from stereonav.policy.layout import Layout
from stereonav.policy.policy import Policy
from stereonav.policy.prompt import FRAME

# Enough to fill a GPU. In a longer chunk, ever more of the attention would be computed only to be masked.
_CHUNK_TOKENS = 1024


class Subject(Policy):
    @property
    def engines(self) -> Engines:
        return self._engines

    @property
    def warm_up_decisions(self) -> int:
        return sum(map(len, self._warm_up_passes()))

    def prompt_ids(self) -> list[int]:
        """With a full history."""
        assert self.instruction is not None
        return self._prompt.whole(self.instruction, self.config.history)

    def skip_to(self, step: int, frame: np.ndarray) -> None:
        """Leaves things as the last decision before `step` would, but with made-up tokens and cache rows."""
        assert self.instruction is not None
        self.reset(self.instruction)
        for earlier in range(0, step, EVERY):
            rehearse(self._work, earlier, self.config)
        for _ in range(step - EVERY + 1):
            self.add(frame)
        self._plant(self._work.encoded)

    def cache_history(self, step: int) -> None:
        """Makes up the tokens of those frames in the history of `step` that have none."""
        missing = set(history_steps(step, self.config.history)) - self._work.encoded
        self._plant(missing)
        self._work.encoded |= missing

    def _plant(self, steps: set[int]) -> None:
        tokens = np.random.default_rng(0).standard_normal(self._decoder.tokens.shape, np.float32)
        for step in steps:
            self._tokens.put(step, tokens)

    def decide_generically(self) -> np.ndarray:
        """The logits for each token of a whole answer at the latest step, whose history must be encoded.

        Encodes the frame, prefills whatever follows the unchanged prefix, and decodes token by token.
        It spoils the episode: call `reset` or `skip_to` next.
        """
        history = history_steps(self._count - 1, self.config.history)
        stale = [piece.frame for piece in self._work.pending(history, self._count)]
        past = self._past(len(history) - len(stale))
        self._encoders.buffers["frame"].write(self._frames.get(self._count - 1))
        self._encoders.run()
        ids = np.array(self.prompt_ids()[past:])
        embedded = self._embed(ids.tolist())
        embedded[ids == FRAME] = np.concatenate([*map(self._tokens.get, stale), self._decoder.tokens.read()])
        longest = min(_CHUNK_TOKENS, self._engines.graphs["decoder0"].axes["new"].most)
        chunks = np.array_split(embedded, math.ceil(len(embedded) / longest))
        answer = [self._embed([self._prompt.ids.answer[word]]) for word in whole_answer(self.config)]
        logits = []
        for rows in chunks + answer:
            logits.append(self._extend(past, rows))
            past += len(rows)
        return np.concatenate(logits[len(chunks) - 1 :])

    def _extend(self, past: int, embedded: np.ndarray) -> np.ndarray:
        """Appends a plain causal run of tokens to the cache, and returns the last one's logits."""
        count = len(embedded)
        layout = Layout([], np.arange(count), np.full(count, count), range(0), np.array([count - 1]))
        self._decoder.set_text(layout, embedded)
        return self._decoder.score(past, depth=False)
