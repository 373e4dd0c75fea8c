"""Times the `reference` baseline in a process of its own, which can be stopped and gives its memory back."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from stereonav.benchmarks.results import Reference, Times
from stereonav.benchmarks.timeline import Span, Timeline
from stereonav.config import ModelConfig
from stereonav.errors import StereoNavError
from stereonav.processes import Child, send

MOST_RUNS = 10


@dataclass(frozen=True)
class ReferenceJob:
    """`prompt` and `answer` are token ids; `threads` is None for PyTorch's own choice."""

    config: ModelConfig
    prompt: list[int]
    answer: dict[str, int]
    dtype: str
    native: bool
    on_gpu: bool
    threads: int | None


def time_reference(
    job: ReferenceJob, timeline: Timeline, deadline: float, repeat_until: float, patience: float
) -> Reference:
    """Stops a run at `deadline` or after `patience` seconds. Repeats it if it can end by `repeat_until`."""
    runs: list[Span] = []
    result = Reference(dtype=job.dtype, native=job.native)
    with Child(_serve, TypeAdapter(ReferenceJob).dump_json(job).decode(), expendable=True) as child:
        try:
            _follow(child, result, runs, deadline, repeat_until, patience)
        except EOFError:
            result.note = f"its process died ({child.describe_exit()}); is there enough memory?"
    for run in runs:
        timeline.add(run)
    if ended := [run.seconds for run in runs if run.name == "run"]:
        # The first run also sets PyTorch's kernels up, which a server does only once.
        result.times = Times.of(ended[1:] or ended)
        result.note = result.note or ("" if ended[1:] else "there was time only for a first, cold run")
    elif runs:
        result.at_least_s, result.note = runs[0].seconds, "it was stopped before its first run ended"
    return result


def _follow(
    child: Child,
    result: Reference,
    runs: list[Span],
    deadline: float,
    repeat_until: float,
    patience: float,
) -> None:
    """The child sends None when it is ready and then each run's times, or a line of text when it fails."""
    try:
        message = child.receive(deadline - time.perf_counter())
    except TimeoutError:
        result.note = "the budget ran out while it was being set up; raise --budget"
        return
    while not isinstance(message, str):
        now = time.perf_counter()  # The child starts its next run as soon as it has sent this.
        if message is not None:
            runs.append(Span("run", *message))
            if len(runs) > MOST_RUNS or now + runs[-1].seconds > repeat_until:
                return
        try:
            message = child.receive(min(deadline - now, patience))
        except TimeoutError:
            runs.append(Span("stopped run", now, time.perf_counter()))
            return
    result.note = message


def _prepare(job: ReferenceJob) -> Callable[[], object]:
    import torch

    from stereonav.benchmarks.reference import answer_in_full
    from stereonav.benchmarks.weights import seeded_network

    if job.on_gpu and not torch.cuda.is_available():
        raise StereoNavError(
            "this PyTorch cannot use the GPU, and its time on the CPU would be no fair match"
        )
    torch.set_num_threads(job.threads or torch.get_num_threads())
    # Made-up weights must not slow the baseline with values that trained ones would not give.
    torch.set_flush_denormal(True)
    dtype = {"bf16": torch.bfloat16, "fp32": torch.float32}[job.dtype]
    network = seeded_network(job.config, dtype, "cuda" if job.on_gpu else "cpu")
    size = job.config.camera.size
    frames = np.random.default_rng(0).integers(0, 256, (job.config.history + 1, 2, size, size, 3), np.uint8)
    return partial(answer_in_full, network, job.prompt, job.answer, frames)


def _serve(job: str) -> None:
    try:
        run = _prepare(TypeAdapter(ReferenceJob).validate_json(job))
        send(None)
        while True:
            started = time.perf_counter()
            run()
            send([started, time.perf_counter()])
    except Exception as error:
        send(str(error).strip().partition("\n")[0] or type(error).__name__)
