"""Where a decision's and a prefill's time goes on a GPU, kernel by kernel."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import cast

import numpy as np

from stereonav.benchmarks.policy import BenchmarkPolicy
from stereonav.benchmarks.results import GraphProfile, KernelTotal
from stereonav.engines.interface import BuiltInBackend, Call, KernelTime
from stereonav.engines.loading import Engines
from stereonav.errors import StereoNavError


def _totals(launches: Iterable[KernelTime]) -> list[KernelTotal]:
    by_name = defaultdict(list)
    for launch in launches:
        by_name[launch.name].append(launch.seconds)
    totals = [KernelTotal(name=name, launches=len(each), seconds=sum(each)) for name, each in by_name.items()]
    return sorted(totals, key=lambda total: -total.seconds)


@contextmanager
def _profiling(engines: Engines, work: str, profiles: list[GraphProfile]) -> Iterator[None]:
    """Takes the place of the back end's `run`. Lanes go in turn, so that no kernel slows another."""
    backend = cast(BuiltInBackend, engines.backend)
    names = {id(engine): name for name, engine in engines.loaded.items()}
    launches: dict[str, list[KernelTime]] = defaultdict(list)

    def run(*lanes: Sequence[Call]) -> None:
        for call in chain(*lanes):
            launches[names[id(call.engine)]] += backend.profile(call)

    usual = backend.run
    backend.run = run  # type: ignore[method-assign]
    try:
        yield
    finally:
        backend.run = usual  # type: ignore[method-assign]
    for name, each in launches.items():
        precision = engines.graphs[name].precision
        profiles.append(GraphProfile(work=work, graph=name, precision=precision, kernels=_totals(each)))


def profile_kernels(policy: BenchmarkPolicy) -> list[GraphProfile]:
    """The last prefill of a full history and the decision after it, on a policy that has seen no frame."""
    step, profiles = policy.config.history, list[GraphProfile]()
    side = policy.config.camera.size
    for frame in np.random.default_rng(0).integers(0, 256, (step + 1, 2, side, side, 3), np.uint8):
        policy.add(frame)
    while len(policy.pending(step)) > 1:
        policy.prefetch(step)
    with _profiling(policy.runner.engines, "prefill", profiles):
        policy.prefetch(step)
    with _profiling(policy.runner.engines, "decision", profiles):
        policy.decide(step)
    if not any(profile.kernels for profile in profiles):
        raise StereoNavError("the profiler saw no kernel; it may lack permission, or another may be running")
    return profiles
