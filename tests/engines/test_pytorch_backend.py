"""The PyTorch back end behind the engines' interface."""

from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch

from stereonav.bundle import Bundle
from stereonav.engines.interface import Call
from stereonav.engines.pytorch import TorchBackend, captures
from stereonav.engines.verify import verify
from tests.engines import toy
from tests.engines.small_graphs import ON_CPU_AND_GPU


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Bundle(toy.write_bundle(tmp_path_factory.mktemp("toy")))


@pytest.fixture(params=ON_CPU_AND_GPU)
def backend(request):
    with closing(TorchBackend(request.param)) as opened:
        yield opened


def test_buffers_cast_copy_and_share_rows(backend):
    buffer = backend.allocate((4, 2), "float16")
    buffer.rows(1, 3).write(np.broadcast_to([0.5, 2], (2, 2)))
    before = buffer.read()
    buffer.write(np.ones((4, 2)))
    assert (before.dtype, before.tolist()) == (np.float16, [[0, 0], [0.5, 2], [0.5, 2], [0, 0]])
    with pytest.raises(IndexError):
        buffer.rows(2, 5)
    with pytest.raises(ValueError, match="does not fit"):
        buffer.write(np.ones(2))


def test_lanes_and_a_growing_cache_run_again_on_new_values(backend, bundle):
    first, second, decoder = (backend.load(bundle.root, graph) for graph in bundle.graphs("fp32").values())
    x, a, b, y, cache = (backend.allocate((rows, toy.WIDTH), "float32") for rows in (8, 8, 8, 8, 20))
    for seed, (past, new) in enumerate([(8, 3), (8, 3), (8, 3), (11, 3), (8, 5), (8, 3)]):
        values = np.random.default_rng(seed).normal(size=x.shape)
        x.write(values)
        backend.run(
            [Call(first, {"x": x, "y": a}), Call(second, {"x": a, "y": cache.rows(0, 8)})],
            [],
            [Call(second, {"x": x, "y": b})],
        )
        rows = {"x": b.rows(0, new), "past": cache.rows(0, past), "kv": cache.rows(past, past + new)}
        backend.run([Call(decoder, rows | {"y": y.rows(0, new)})])
        held = cache.read()
        chained = toy.reference("second", toy.reference("first", values)["y"])["y"]
        expected = toy.reference("decoder", toy.reference("second", values)["y"][:new], held[:past])
        np.testing.assert_allclose(held[:8], chained, atol=1e-5)
        np.testing.assert_allclose(held[past : past + new], expected["kv"], atol=1e-5)
        np.testing.assert_allclose(y.read()[:new], expected["y"], atol=1e-5)


def test_an_output_is_never_broadcast_into_its_buffer(backend, bundle):
    decoder = backend.load(bundle.root, bundle.graphs("fp32")["decoder"])
    x, past, y, kv = (backend.allocate((rows, toy.WIDTH), "float32") for rows in (1, 4, 4, 1))
    with pytest.raises(ValueError, match="gives y as"):
        backend.run([Call(decoder, {"x": x, "past": past, "y": y, "kv": kv})])


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("fp16", 2e-3)])
def test_graphs_reproduce_their_stored_outputs(backend, bundle, precision, limit):
    for graph in bundle.graphs(precision).values():
        assert max(verify(backend, backend.load(bundle.root, graph), bundle.root, graph).values()) < limit


class Cuda:
    """Stands in for torch.cuda's streams and graphs, and holds to CUDA's rules for a capture."""

    def __init__(self):
        self.current, self.recording, self.done, self.pools, self.streams = None, None, [], [], []
        cuda = self

        class Stream:
            def __init__(self):
                self.captured = self.unjoined = False
                cuda.streams.append(self)

            def wait_stream(self, other):
                self.captured |= other.captured
                other.unjoined = False

            def synchronize(self):
                assert cuda.recording is None

        class CUDAGraph:
            def capture_begin(self, pool, capture_error_mode):
                self.origin, self.work, self._pool = cuda.current, [], pool or object()
                cuda.recording, self.origin.captured = self, True
                cuda.pools.append(self._pool)

            def capture_end(self):
                assert cuda.current is self.origin
                assert not any(stream.unjoined for stream in cuda.streams if stream is not self.origin)
                cuda.recording = None
                for stream in cuda.streams:
                    stream.captured = False

            def pool(self):
                return self._pool

            def replay(self):
                assert cuda.current is self.origin
                cuda.done += [("replayed", *entry[1:]) for entry in self.work]

        self.Stream, self.CUDAGraph = Stream, CUDAGraph

    @contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def lane(self, name):
        def launch():
            assert self.current.captured == bool(self.recording)
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
            assert torch.backends.cuda.matmul.fp32_precision == "ieee"
            self.current.unjoined = True
            entry = "launched", name, self.streams.index(self.current)
            (self.recording.work if self.recording else self.done).append(entry)

        return launch


@pytest.fixture
def cuda(monkeypatch):
    stand_in = Cuda()
    for name in ("Stream", "CUDAGraph", "stream"):
        monkeypatch.setattr(torch.cuda, name, getattr(stand_in, name))
    return stand_in


def test_lanes_run_twice_on_their_own_streams_and_are_then_replayed(cuda):
    before = torch.backends.cudnn.conv.fp32_precision
    cache = captures.Captures()
    for _ in range(3):
        cache.run("key", [cuda.lane("a"), cuda.lane("b")])
    assert cuda.done == [
        *[("launched", "a", 0), ("launched", "b", 1)] * 2,
        ("replayed", "a", 0),
        ("replayed", "b", 1),
    ]
    assert torch.backends.cudnn.conv.fp32_precision == before


def test_the_least_recently_used_graph_goes_and_all_share_a_pool(cuda, monkeypatch):
    monkeypatch.setattr(captures, "_MOST_GRAPHS", 2)
    cache = captures.Captures()
    for key in "aabbaccab":
        cache.run(key, [cuda.lane(key)])
    assert [name for how, name, _ in cuda.done if how == "launched"] == list("aabbccb")
    assert len(set(cuda.pools)) == 1
