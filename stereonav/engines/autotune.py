"""Whether INT8 pays depends on the device and on the graph, so the two engines are timed side by side."""

from contextlib import closing
from statistics import median
from time import perf_counter

from stereonav.bundle import Bundle, Graph
from stereonav.engines import backends
from stereonav.engines.interface import Backend, Call
from stereonav.engines.receipts import Autotune
from stereonav.engines.verify import filled, usual_case

# The first runs allocate and are captured, and the GPU's clock takes a moment to rise.
_WARM_UP, _ROUNDS = 3, 9


def _seconds(backend: Backend, call: Call) -> float:
    started = perf_counter()
    backend.run([call])
    backend.synchronize()
    return perf_counter() - started


def autotune(bundle: Bundle, backend_name: str, graph: Graph, rival: Graph) -> Autotune:
    """On the inputs of a real decision, taking turns so that heat and other programs slow both alike."""
    with closing(backends.open_backend(backend_name)) as backend:
        engines = [backend.load(bundle.root, each) for each in (graph, rival)]
        buffers = filled(backend, graph, usual_case(bundle.root, graph).inputs)
        calls = [Call(engine, buffers) for engine in engines]
        rounds = [[_seconds(backend, call) for call in calls] for _ in range(_WARM_UP + _ROUNDS)]
    int8, floats = map(median, zip(*rounds[_WARM_UP:], strict=True))
    return Autotune(int8=int8, floats=floats)
