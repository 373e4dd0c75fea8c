from contextlib import closing

import numpy as np
import pytest

from stereonav.bundle import Bundle
from stereonav.engines.backends import open_backend
from stereonav.engines.verify import MismatchError, usual_case, verify


def verify_with(toy, precision, **changes):
    """Verifies the decoder, with no manifest, after multiplying the named stored arrays."""
    graph = toy.graphs(precision)["decoder"]
    (toy.root / "manifest.json").unlink()
    with np.load(toy.root / graph.check_file) as stored:
        arrays = {name: values * changes.get(name, 1) for name, values in stored.items()}
    np.savez(toy.root / graph.check_file, **arrays)
    with closing(open_backend("onnxruntime")) as backend:
        return verify(backend, backend.load(toy.root, graph), toy.root, graph)


@pytest.mark.parametrize(("precision", "error"), [("fp32", 5e-4), ("fp16", 2e-2)])
def test_each_output_gets_its_relative_error(toy, precision, error):
    errors = verify_with(toy, precision, kv=1 + error)
    assert errors["kv"] == pytest.approx(error, rel=0.05)
    assert errors["y"] < error / 10


@pytest.mark.parametrize(
    ("precision", "factor"), [("fp32", 1.002), ("fp16", 1.04), ("fp32", np.nan), ("fp32", 0)]
)
def test_a_lost_scale_fails(toy, precision, factor):
    with pytest.raises(MismatchError, match="stored output kv"):
        verify_with(toy, precision, kv=factor)


def test_an_output_that_is_not_finite_fails(toy):
    with pytest.raises(MismatchError, match="NaN or infinity in its output y"):
        verify_with(toy, "fp32", past=np.inf)


def test_engines_are_timed_on_a_decision_and_not_on_the_cheapest_case(tiny_bundle):
    graph = Bundle(tiny_bundle).graphs("fp16")["decoder1"]
    inputs = usual_case(tiny_bundle, graph).inputs
    assert (len(inputs["x"]), len(inputs["keys"])) == (graph.axes["new"].usual, graph.axes["total"].usual)
