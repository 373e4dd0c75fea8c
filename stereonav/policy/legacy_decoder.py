"""The decoder of bundle formats 1 and 2: graphs of several layers, which take the cache as `past`."""

import numpy as np

from stereonav.engines.interface import Buffer, Call
from stereonav.engines.loading import Engines
from stereonav.policy.decoder import Decoder, Logits
from stereonav.policy.layout import Layout, causal, lay_out
from stereonav.policy.prompt import Prompt
from stereonav.policy.tree import AnswerTree, every_prefix


class LegacyDecoder(Decoder):
    """A pass directly follows its history, and a decision scores the whole tree."""

    def __init__(self, engines: Engines, prompt: Prompt) -> None:
        super().__init__(engines, prompt)
        last, opening = self._graphs[-1], self._opening()
        self._tree = AnswerTree(every_prefix(self._plan))
        self._shared = {name: self._allocate(last.inputs[name]) for name in ("positions", "ends")}
        self._last = {name: self._allocate(last.tensors[name]) for name in ("rows", "hidden", "logits")}
        self._between = [self._allocate(last.inputs["x"]) for _ in range(2)]
        points = len(self._tree.points)
        self.hidden = self._last["hidden"].rows(points, points + len(prompt.frame_rows))
        self._caches = []
        for graph in self._graphs:
            self._caches.append(self._allocate(graph.inputs["past"], prompt.longest_past + self.longest_pass))
            self._caches[-1].rows(0, len(opening[graph.name])).write(opening[graph.name])

    def _lay_out(self, text: list[int]) -> Layout:
        return lay_out(text, self._tree, self._prompt.ids.answer)

    def _run(self, x: Buffer, layout: Layout, past: int, rows: list[int]) -> Buffer:
        new = x.shape[0]
        shared = {name: buffer.rows(0, new) for name, buffer in self._shared.items()}
        last = {name: buffer.rows(0, len(rows)) for name, buffer in self._last.items()}
        shared["positions"].write(past + layout.offsets)
        shared["ends"].write(layout.ends)
        last["rows"].write(np.array(rows))
        calls = []
        for number, (graph, cache) in enumerate(zip(self._graphs, self._caches, strict=True)):
            y = self._between[number % 2].rows(0, new)
            own = {"x": x, "past": cache.rows(0, past), "kv": cache.rows(past, past + new)}
            results = last if graph is self._graphs[-1] else {"y": y}
            calls.append(Call(self._engines.loaded[graph.name], shared | own | results))
            x = y
        self._engines.backend.run(calls)
        return last["logits"]

    def _append(self, x: Buffer, past: int, finish: bool = False) -> Buffer:
        """The last graph has layers of its own to cache, so even a prefill finishes one token."""
        return self._run(x, causal([0] * x.shape[0]), past, [x.shape[0] - 1])

    def score(self, past: int, depth: bool) -> Logits:
        layout = self._layout
        rows = [*layout.points.values(), *(self._prompt.frame_rows if depth else ())]
        logits = self._run(self._x.rows(0, len(layout.ids)), layout, past, rows)
        return dict(zip(layout.points, logits.read(), strict=False))

    def run_every_shape(self, depth: bool) -> None:
        """Of the present instruction."""
        self.prefill_no_history()
        for slots in range(self._engines.bundle.config.history + 1):
            if slots:
                self.prefill(slots - 1)
            self.score(self._prompt.past(slots), depth)
