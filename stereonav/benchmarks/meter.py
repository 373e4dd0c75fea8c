"""Times the engines under a policy, and counts their operations."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any

from stereonav.benchmarks.timeline import Timeline
from stereonav.config import LanguageConfig
from stereonav.engines.interface import Call
from stereonav.engines.loading import Engines

_DECODER = "decoder"


def decoder_operations(config: LanguageConfig, tensors: Mapping[str, Any]) -> int:
    """Multiplications and additions in the layers' matrix products, in one graph's run on `tensors`.

    Masked scores count, because the engines compute them.
    """
    new, finished = tensors["x"].shape[0], tensors.get("rows", tensors["x"]).shape[0]
    if "past" in tensors:  # Formats 1 and 2.
        past, layers = tensors["past"].shape[:2]
        total, projected, finished = past + new, layers * new, (layers - 1) * new + finished
    else:
        total = tensors["keys"].shape[0] if "keys" in tensors else 0
        projected, finished = 0 if "rows" in tensors else new, finished if total else 0
    queries = config.heads * config.head_size
    projecting = config.width * (queries + 2 * config.kv_heads * config.head_size)
    finishing = 2 * queries * total + queries * config.width + 3 * config.width * config.mlp
    return 2 * (projected * projecting + finished * finishing)


class Meter:
    """Takes the place of the back end's `run`, waits for each run, and puts it on the timeline."""

    def __init__(self, engines: Engines, timeline: Timeline) -> None:
        self._language, self._backend, self._timeline = (
            engines.bundle.config.language,
            engines.backend,
            timeline,
        )
        self._graphs = {id(engine): engines.graphs[name] for name, engine in engines.loaded.items()}
        self._run = self._backend.run
        self._backend.run = self.run  # type: ignore[method-assign]

    def run(self, *lanes: Sequence[Call]) -> None:
        if self._backend.on_gpu:
            # Taking the lanes apart would change what is measured. Each encoder also runs alone, for history.
            self._time(lanes)
        else:
            for _, calls in groupby(chain(*lanes), self._stage):
                self._time([list(calls)])

    def _time(self, lanes: Sequence[Sequence[Call]]) -> None:
        calls = list(chain(*lanes))
        name = " + ".join(dict.fromkeys(map(self._stage, calls)))
        with self._timeline.span(name, sum(map(self._operations, calls))):
            self._run(*lanes)
            self._backend.synchronize()

    def _stage(self, call: Call) -> str:
        name = self._graphs[id(call.engine)].name
        return f"{_DECODER} ({call.tensors['x'].shape[0]}-token pass)" if name.startswith(_DECODER) else name

    def _operations(self, call: Call) -> int:
        graph = self._graphs[id(call.engine)]
        is_decoder = graph.name.startswith(_DECODER)
        return decoder_operations(self._language, call.tensors) if is_decoder else graph.operations
