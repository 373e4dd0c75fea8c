"""Times the `reference` baseline in a process of its own, which can be stopped and gives its memory back."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from stereonav.benchmarks.results import Reference, Times
from stereonav.benchmarks.timeline import Span, Timeline
from stereonav.config import ModelConfig
from stereonav.errors import StereoNavError
from stereonav.processes import describe_status

MOST_RUNS = 10

_EXIT_SECONDS = 10.0


@dataclass(frozen=True)
class Job:
    """`prompt` and `answer` are token ids; `threads` is None for PyTorch's own choice."""

    config: ModelConfig
    prompt: list[int]
    answer: dict[str, int]
    dtype: str
    native: bool
    on_gpu: bool
    threads: int | None


def time_reference(
    job: Job, timeline: Timeline, deadline: float, repeat_until: float, patience: float
) -> Reference:
    """Stops a run at `deadline` or after `patience` seconds. Repeats it if it can end by `repeat_until`."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(job, sender), daemon=True)
    child.start()
    sender.close()
    runs: list[Span] = []
    result = Reference(dtype=job.dtype, native=job.native)
    try:
        _follow(receiver, result, runs, deadline, repeat_until, patience)
    except EOFError:
        child.join(_EXIT_SECONDS)
        result.note = f"its process died ({describe_status(child.exitcode)}); is there enough memory?"
    finally:
        child.kill()
        child.join()
        receiver.close()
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
    receiver: Connection,
    result: Reference,
    runs: list[Span],
    deadline: float,
    repeat_until: float,
    patience: float,
) -> None:
    """The child sends None when it is ready and then each run's span, or a line of text when it fails."""
    if not receiver.poll(max(deadline - time.perf_counter(), 0)):
        result.note = "the budget ran out while it was being set up; raise --budget"
        return
    while not isinstance(message := receiver.recv(), str):
        now = time.perf_counter()  # The child starts its next run as soon as it has sent this.
        if message is not None:
            runs.append(message)
            if len(runs) > MOST_RUNS or now + message.seconds > repeat_until:
                return
        if not receiver.poll(max(min(deadline - now, patience), 0)):
            runs.append(Span("stopped run", now, time.perf_counter()))
            return
    result.note = message


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _prepare(job: Job) -> Callable[[], object]:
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


def _serve(job: Job, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers for both.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.dup2(2, 1)  # Standard output may be the JSON's.
    with suppress(OSError):  # If memory runs out, this is the process to kill.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        run = _prepare(job)
        sender.send(None)
        while True:
            started = time.perf_counter()
            run()
            sender.send(Span("run", started, time.perf_counter()))
    except Exception as error:
        sender.send(str(error).strip().partition("\n")[0] or type(error).__name__)
