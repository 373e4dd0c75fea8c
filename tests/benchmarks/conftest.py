import pytest

from stereonav.benchmarks import ceiling
from stereonav.benchmarks.policy import BenchmarkPolicy


@pytest.fixture(autouse=True)
def small_ceiling(monkeypatch):
    monkeypatch.setattr(ceiling, "_ON_CPU", (256, 1))
    monkeypatch.setattr(ceiling, "_ON_GPU", (256, 2))


@pytest.fixture
def subject(tiny_bundle):
    with BenchmarkPolicy(tiny_bundle, "Go to the door.", backend="onnxruntime", precision="fp32") as policy:
        yield policy
