"""The model runner: it holds the engines, their buffers and an episode's frames, and runs what it is told."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from stereonav.engines.loading import Engines
from stereonav.errors import NonFiniteError
from stereonav.policy.decoder import Decoder, Logits, PaddedDecoder, are_finite
from stereonav.policy.history import ENCODING, NO_HISTORY, PREFILL, HistoryWork, Piece
from stereonav.policy.legacy_decoder import LegacyDecoder
from stereonav.policy.prompt import Prompt
from stereonav.policy.stages import DEPTH_GRAPHS, DepthRefiner, Encoders
from stereonav.policy.store import ArrayStore
from stereonav.policy.tree import Prefix, read_plan


class ModelRunner:
    """`frames` and `tokens` are by step, and `work` knows which are encoded and cached. It checks no input.

    `logits` are those that the latest decision scored.
    """

    def __init__(self, engines: Engines, prompt: Prompt, depth: bool) -> None:
        self.engines, self._prompt, self._config = engines, prompt, engines.bundle.config
        legacy = "past" in engines.graphs["decoder0"].inputs
        self.decoder: Decoder = (LegacyDecoder if legacy else PaddedDecoder)(engines, prompt)
        self._encoders = Encoders(engines, self.decoder.tokens)
        self._refiner = self._load_refiner() if depth else None
        self.frame_shape = (2, self._config.camera.size, self._config.camera.size, 3)
        self.work = HistoryWork()
        self.logits: Logits = {}
        with ExitStack() as stack:
            self.frames = stack.enter_context(closing(ArrayStore(self.frame_shape, np.uint8)))
            self.tokens = stack.enter_context(closing(ArrayStore(self.decoder.tokens.shape, np.float32)))
            self._stores = stack.pop_all()

    def close(self) -> None:
        self._stores.close()

    def clear(self) -> None:
        """Forgets the episode."""
        self.work = HistoryWork()
        self.frames.clear()
        self.tokens.clear()

    def flush(self) -> None:
        self.frames.flush()
        self.tokens.flush()

    def warm_up(self, frame: np.ndarray) -> None:
        """Forgets the episode. A GPU runs every shape twice, since a run is captured when it is repeated."""
        depth, on_gpu = self._refiner is not None, self.engines.backend.on_gpu
        for _ in range(2 if on_gpu else 1):
            self.clear()
            self.frames.put(0, frame)
            self.decide(0, [], depth)
            if depth:
                self.disparity(0, self._config.depth.iterations)
            if on_gpu:
                for stage in ENCODING:
                    self.run(Piece(stage, 0))
                self.decoder.run_every_shape(depth)
        self.engines.backend.synchronize()
        self.clear()

    def run(self, piece: Piece) -> None:
        self.work.start(piece)
        if piece.frame == NO_HISTORY:
            self.decoder.prefill_no_history()
        elif piece.kind == PREFILL:
            self.decoder.tokens.write(self.tokens.get(piece.frame))
            self.decoder.prefill(piece.slot)
        else:
            if piece.kind == ENCODING[0]:
                self._encoders.buffers["frame"].write(self.frames.get(piece.frame))
            self._encoders.run_stage(piece.kind)
            if piece.kind == ENCODING[-1]:
                self.tokens.put(piece.frame, self.decoder.tokens.read())
        self.work.done(piece)

    def encode(self, step: int) -> None:
        """With the encoders side by side, into the decoder's input."""
        self.work.start(Piece(ENCODING[0], step))
        self._encoders.buffers["frame"].write(self.frames.get(step))
        self._encoders.run()

    def decide(self, step: int, history: Sequence[int], depth: bool) -> tuple[Prefix, np.ndarray]:
        """The plan and its probabilities. With `depth`, `disparity` may be called next."""
        for piece in self.work.pending(history, max(history, default=0) + 1):
            self.run(piece)
        _, encoding, scoring = self.work.decision(step, history)
        # Depth reads the encoders' own buffers, which only hold the frame that they saw last.
        if depth or step not in self.work.encoded:
            self.encode(step)
        else:
            self.decoder.tokens.write(self.tokens.get(step))
        self.work.start(scoring)
        self.logits = self.decoder.score(self._prompt.past(len(history)), depth)
        if not are_finite(self.logits):
            # Any of them may be the cause, and must not be used again.
            self.work.forget_cache()
            for frame in (step, *history):
                self.work.forget(frame)
            raise _non_finite(step)
        if step not in self.work.encoded:
            self.tokens.put(step, self.decoder.tokens.read())
            self.work.done(encoding)
        return read_plan(self.logits, self._config.plan)

    def disparity(self, step: int, iterations: int) -> np.ndarray:
        self._refiner = self._refiner or self._load_refiner()
        disparity = self._refiner.run(iterations)
        if not np.isfinite(disparity).all():
            raise _non_finite(step)
        return disparity

    def _load_refiner(self) -> DepthRefiner:
        self.engines.load_more(DEPTH_GRAPHS)
        return DepthRefiner(self.engines, self._encoders.buffers | {"hidden": self.decoder.hidden})


def _non_finite(step: int) -> NonFiniteError:
    return NonFiniteError(f"the network gave NaN or infinity at step {step}; try a wider --precision")
