"""The cases of a decoder graph: a right engine passes them all, and one that skips history is far off."""

from contextlib import closing

import numpy as np
import pytest

from stereonav.bundle import MASKED, Bundle, Check
from stereonav.engines import backends
from stereonav.engines.cases import cases, make_check
from stereonav.engines.verify import compute, relative_error
from tests.export.test_stored_bundles import stored_int8

pytestmark = pytest.mark.filterwarnings("ignore:Python 3.14 will:DeprecationWarning")

INT8_LIMIT = 0.1


@pytest.fixture(scope="module")
def backend():
    with closing(backends.open_backend("onnxruntime")) as backend:
        yield backend


def opened(backend, root, name, precision="fp32"):
    graph = Bundle(root).graphs(precision, on_gpu=False)[name]
    engine = backend.load(root, graph)
    return graph, Check.load(root, graph), lambda inputs: compute(backend, engine, graph, inputs)


def worst(case, outputs):
    return max(relative_error(*pair) for pair in case.pairs(outputs).values())


@pytest.mark.parametrize("name", ["decoder0", "decoder1", "decoder3"])
def test_every_run_has_a_case_that_a_right_engine_passes(backend, tiny_bundle, name):
    graph, check, run = opened(backend, tiny_bundle, name)
    every = list(cases(graph, check, every_shape=True))
    lengths = [graph.lengths(case.inputs) for case in every]
    assert len(lengths) == len(graph.runs) and all(each in lengths for each in graph.runs)
    assert max(worst(case, run(case.inputs)) for case in every) < 1e-5
    for key, values in run(check.inputs).items():
        assert relative_error(Check.sample(values), check.expected[key]) < 1e-5


def hiding(inputs, keys):
    mask = inputs["mask"].reshape(-1, len(inputs["keys"])).copy()
    mask[:, keys] = MASKED
    return inputs | {"mask": mask.reshape(inputs["mask"].shape)}


FAULTS = {
    "no history": lambda inputs: hiding(inputs, slice(len(inputs["keys"]) - len(inputs["x"]))),
    "the first half": lambda inputs: hiding(inputs, slice(len(inputs["keys"]) // 2, None)),
    "all but the first eighth": lambda inputs: hiding(inputs, slice(len(inputs["keys"]) // 8)),
    "no mask": lambda inputs: inputs | {"mask": 0 * inputs["mask"]},
    "no scores": lambda inputs: inputs | {"keys": 0 * inputs["keys"]},
}


@pytest.mark.parametrize("name", ["decoder1", "decoder3"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_attention_is_far_off_though_it_is_nearly_uniform_beside_a_large_stream(
    backend, tiny_bundle, name, fault
):
    graph, check, run = opened(backend, tiny_bundle, name)
    random, real = np.random.default_rng(0), list(cases(graph, check, False))[1].inputs
    real |= {"x": 1e3 * real["x"], "queries": 0.02 * real["queries"], "mask": 0 * real["mask"]}
    real |= {key: random.normal(1, 1, real[key].shape) for key in ("keys", "values")}
    # The mistake hardly shows on the real run.
    assert relative_error(*(run(each)["attended"] for each in (FAULTS["the first half"](real), real))) < 0.1
    for case in cases(graph, make_check(real, run(real)), False):
        assert worst(case, run(case.inputs)) < 1e-2
        assert worst(case, run(FAULTS[fault](case.inputs))) > 4 * INT8_LIMIT, case.label


def test_one_wrong_entry_of_the_mask_is_far_off(backend, tiny_bundle):
    graph, check, run = opened(backend, tiny_bundle, "decoder0")
    case = next(cases(graph, check, False))
    outputs = run(case.inputs)
    outputs["mask"][0, 0] = MASKED - outputs["mask"][0, 0]
    assert worst(case, outputs) >= 1


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_decoder_of_format_2_is_run_on_a_history_too(backend, tmp_path, precision):
    root = stored_int8(tmp_path)
    for name in ("decoder0", "decoder1"):
        graph, check, run = opened(backend, root, name, precision)
        limit = graph.quantised.limit if graph.quantised else 1e-5
        for case in cases(graph, check, False):
            assert worst(case, run(case.inputs)) < limit
        assert case.label == "after a prefill"
        assert worst(case, run(case.inputs | {"past": case.inputs["past"][:0]})) > 2 * INT8_LIMIT
