"""The decoder's graphs and their KV cache on the device."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from stereonav.bundle import EMBEDDINGS, OPENING, Tensor
from stereonav.engines.interface import Buffer, Call
from stereonav.engines.loading import Engines
from stereonav.policy.draft import choose_bucket, draft
from stereonav.policy.layout import Embeddings, Layout, causal, key_spans, lay_out
from stereonav.policy.prompt import Prompt
from stereonav.policy.shapes import SECOND_PASS, Shapes, run_lengths
from stereonav.policy.tree import AnswerTree, Prefix, is_whole, read_plan

# The five logits after each answer so far.
Logits = dict[str, np.ndarray]


def are_finite(logits: Logits) -> bool:
    return bool(np.isfinite(list(logits.values())).all())


class Decoder(ABC):
    """What the bundle formats share. `past` is always the number of tokens before the pass's own.

    The encoders write a frame into `tokens`, and depth reads the decoder's view of it from `hidden`.
    """

    hidden: Buffer

    def __init__(self, engines: Engines, prompt: Prompt) -> None:
        self._engines, self._prompt, self._plan = engines, prompt, engines.bundle.config.plan
        count = sum(name.startswith("decoder") for name in engines.graphs)
        self._graphs = [engines.graphs[f"decoder{number}"] for number in range(count)]
        self.embed = Embeddings(np.load(engines.bundle.root / EMBEDDINGS, mmap_mode="r"))
        x = self._graphs[0].inputs["x"]
        self.longest_pass = x.shape[0]
        self._x, self._no_history = self._allocate(x), self._allocate(x, len(prompt.ids.no_history))
        self._no_history.write(self.embed(prompt.ids.no_history))
        # Whatever the instruction, the input starts with a frame, so the encoders always write to one place.
        self.tokens = self._x.rows(prompt.frame_rows.start, prompt.frame_rows.stop)

    def _allocate(self, spec: Tensor, rows: int | None = None) -> Buffer:
        return self._engines.backend.allocate((rows or spec.shape[0], *spec.shape[1:]), spec.dtype)

    def _opening(self) -> dict[str, np.ndarray]:
        with np.load(self._engines.bundle.root / OPENING) as stored:
            return dict(stored)

    def set_closing(self, closing: list[int]) -> None:
        """Everything but the frame's tokens and the positions stays the same for a whole episode."""
        self._layout = self._lay_out(self._prompt.frame + closing)
        self._x.rows(0, len(self._layout.ids)).write(self.embed(self._layout.ids))

    def prefill(self, slot: int) -> None:
        """Caches the frame in `tokens`."""
        length = len(self._prompt.frame)
        self._append(self._x.rows(0, length), len(self._prompt.ids.opening) + slot * length)

    def prefill_no_history(self) -> None:
        self._append(self._no_history, len(self._prompt.ids.opening))

    def extend(self, past: int, embedded: np.ndarray) -> np.ndarray:
        """Caches any tokens, unpadded, and returns the last one's logits. Call `set_closing` afterwards."""
        x = self._x.rows(0, len(embedded))
        x.write(embedded)
        return self._append(x, past, finish=True).read()

    @abstractmethod
    def _lay_out(self, text: list[int]) -> Layout: ...

    @abstractmethod
    def _append(self, x: Buffer, past: int, finish: bool = False) -> Buffer:
        """A causal pass. With `finish`, the buffer that it returns has the last token's logits."""

    @abstractmethod
    def score(self, past: int, depth: bool) -> Logits:
        """At least the logits that the greedy plan needs, unless some are not finite."""

    @abstractmethod
    def run_every_shape(self, depth: bool) -> None:
        """Overwrites the history's cache rows."""


class PaddedDecoder(Decoder):
    """A decision always follows the last slot of the history, and the mask hides those that are unused."""

    def __init__(self, engines: Engines, prompt: Prompt) -> None:
        super().__init__(engines, prompt)
        first, last = self._graphs[0].tensors, self._graphs[-1].tensors
        self.shapes = Shapes.of(self._graphs[0], prompt, self._plan)
        self._shared = {name: self._allocate(first[name]) for name in ("positions", "spans", "turns", "mask")}
        self._shared |= {name: self._allocate(last[name]) for name in ("rows", "hidden", "logits")}
        self._shared["attended"] = self._allocate(last["attended"], self.longest_pass)
        # An engine cannot write over its input, so the graphs go back and forth between two of each.
        self._between = [(self._allocate(last["x"]), self._allocate(last["queries"])) for _ in range(2)]
        self._second_x = self._allocate(first["x"], SECOND_PASS)
        self.hidden = self._allocate(last["hidden"], len(prompt.frame_rows))
        self._caches, opening = [], self._opening()
        for graph in self._graphs[:-1]:
            self._caches.append([self._allocate(last["keys"]), self._allocate(last["values"])])
            for cache, rows in zip(self._caches[-1], opening[graph.name], strict=True):
                cache.rows(0, len(rows)).write(rows)

    def _tree(self, text: list[int], rows: int, known: Prefix = ()) -> Layout:
        tree = AnswerTree(draft(self._plan, rows - len(text), known))
        return lay_out(text, tree, self._prompt.ids.answer).padded(rows)

    def _lay_out(self, text: list[int]) -> Layout:
        self._text_rows = len(text)
        return self._tree(text, choose_bucket(self._plan, len(text), self.shapes.buckets)[0])

    def _call(self, number: int, x: Buffer, start: int, wanted: int) -> Call:
        graph, new = self._graphs[number], x.shape[0]
        buffers = dict(self._shared)
        buffers["x"], buffers["queries"] = self._between[number % 2]
        buffers["y"], buffers["next_queries"] = self._between[1 - number % 2]
        if number == 0:
            buffers["x"] = x
        else:
            buffers["keys"], buffers["values"] = self._caches[number - 1]
        if number < len(self._caches):
            fresh = (cache.rows(start, start + new) for cache in self._caches[number])
            buffers["new_keys"], buffers["new_values"] = fresh
        lengths = run_lengths(new, start + new, wanted)
        tensors = {
            name: buffers[name].rows(0, lengths[str(spec.axis)]) for name, spec in graph.tensors.items()
        }
        return Call(self._engines.loaded[graph.name], tensors)

    def _run(
        self, x: Buffer, layout: Layout, start: int, visible: list[range], rows: list[int] | None = None
    ) -> Buffer:
        """Writes the cache from row `start` on, sees its `visible` rows, and gives the logits at `rows`."""
        rows, shared = rows or [], self._shared
        spans = key_spans(layout.ends, start, *visible)
        shared["spans"].rows(0, len(spans)).write(spans)
        shared["positions"].rows(0, x.shape[0]).write(sum(map(len, visible)) + layout.offsets)
        if rows:
            shared["rows"].rows(0, len(rows)).write(np.array(rows))
        numbers = range(len(self._graphs) if rows else len(self._caches))
        self._engines.backend.run([self._call(number, x, start, len(rows)) for number in numbers])
        return shared["logits"].rows(0, len(rows))

    def _append(self, x: Buffer, past: int, finish: bool = False) -> Buffer:
        new = x.shape[0]
        return self._run(x, causal([0] * new), past, [range(past)], [new - 1] if finish else None)

    def _score(self, x: Buffer, layout: Layout, start: int, visible: list[range], wanted: int) -> Logits:
        rows = list(layout.points.values())
        logits = self._run(x, layout, start, visible, rows + rows[-1:] * (wanted - len(rows)))
        return dict(zip(layout.points, logits.read(), strict=False))

    def _first_pass(self, layout: Layout, past: int, depth: bool) -> Logits:
        x, start, frame = self._x.rows(0, len(layout.ids)), self._prompt.longest_past, self._prompt.frame_rows
        logits = self._score(x, layout, start, [range(past)], self.shapes.points)
        if depth:
            self._shared["rows"].rows(0, len(frame)).write(np.array(frame))
            engine, tensors = self._call(len(self._caches), x, start, len(frame))
            self._engines.backend.run([Call(engine, {**tensors, "hidden": self.hidden})])
        return logits

    def _second_pass(self, bucket: int, text: int, past: int, known: Prefix) -> Logits:
        layout, start = self._tree([], SECOND_PASS, known), self._prompt.longest_past
        self._second_x.write(self.embed(layout.ids))
        visible = [range(past), range(start, start + text)]
        return self._score(self._second_x, layout, start + bucket, visible, SECOND_PASS)

    def score(self, past: int, depth: bool) -> Logits:
        logits = self._first_pass(self._layout, past, depth)
        if not are_finite(logits) and past < self._prompt.longest_past:
            # A mask does not hide NaN, which an earlier pass may have left in the unused slots.
            self._clear(range(past, self._prompt.longest_past))
            logits = self._first_pass(self._layout, past, depth)
        while are_finite(logits) and not is_whole(known := read_plan(logits, self._plan)[0], self._plan):
            logits = self._second_pass(len(self._layout.ids), self._text_rows, past, known) | logits
        return logits

    def _clear(self, rows: range) -> None:
        for pair in self._caches:
            for cache in pair:
                stale = cache.rows(rows.start, rows.stop)
                stale.write(np.zeros(stale.shape, np.float16))

    def run_every_shape(self, depth: bool) -> None:
        frame, past = self._prompt.frame, self._prompt.longest_past
        self.prefill_no_history()
        for slot in range(self._engines.bundle.config.history):
            self.prefill(slot)
        for bucket in self.shapes.buckets:
            self._first_pass(replace(causal(frame), points={"": 0}).padded(bucket), past, depth)
            if bucket != self.shapes.buckets[-1]:
                self._second_pass(bucket, len(frame), past, ())
