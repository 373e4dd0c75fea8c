import math
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from stereonav.benchmarks import reference_process
from stereonav.benchmarks.reference_process import MOST_RUNS, ReferenceJob, time_reference
from stereonav.benchmarks.timeline import Timeline
from stereonav.errors import StereoNavError
from tests.benchmarks import children

PATIENT = 300


@pytest.fixture
def job(subject):
    answer = subject.bundle.manifest.prompt.answer
    return ReferenceJob(subject.config, subject.prompt_ids(), answer, "fp32", True, False, 1)


def timed(job, seconds=PATIENT, repeats=True, patience=math.inf):
    before, deadline = psutil.Process().children(), time.perf_counter() + seconds
    result = time_reference(job, Timeline(), deadline, deadline if repeats else 0, patience)
    assert psutil.Process().children() == before
    return result


@pytest.mark.slow
def test_the_real_baseline_is_timed(job):
    result = timed(job)
    assert (result.times.runs, result.at_least_s, result.note) == (MOST_RUNS, None, "")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_seeded_weights_give_twelve_finite_tokens(job, dtype):
    import torch

    from stereonav.benchmarks.reference import answer_in_full
    from stereonav.benchmarks.weights import seeded_network

    network = seeded_network(job.config, getattr(torch, dtype), "cpu")
    assert {weight.dtype for weight in network.parameters()} == {getattr(torch, dtype)}
    frames = np.random.default_rng(0).integers(0, 256, (9, 2, 64, 64, 3), np.uint8)
    logits = answer_in_full(network, job.prompt, job.answer, frames)
    assert logits.shape == (12, 5) and 0.1 < logits.std() < 10


def test_weights_that_do_not_fit_are_not_made(job):
    import torch

    from stereonav.benchmarks.weights import seeded_network

    language = job.config.language.model_copy(update={"vocabulary": 1 << 34})
    with pytest.raises(StereoNavError, match="there is room for"):
        seeded_network(job.config.model_copy(update={"language": language}), torch.float32, "cpu")


def test_a_cpu_is_not_matched_against_a_gpu(job, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(StereoNavError, match="cannot use the GPU"):
        reference_process._prepare(replace(job, on_gpu=True))


def test_a_run_that_is_stopped_gives_a_lower_bound_and_no_median(job, monkeypatch):
    monkeypatch.setattr(reference_process, "_serve", children.endless)
    result = timed(job, patience=0.2)
    assert result.times is None and 0.2 <= result.at_least_s == result.seconds


def test_set_up_is_no_part_of_a_bound(job, monkeypatch):
    monkeypatch.setattr(reference_process, "_serve", children.never_ready)
    result = timed(job, seconds=0.2)
    assert result.seconds is None and "--budget" in result.note


def test_the_cold_run_counts_only_if_it_is_alone(job, monkeypatch):
    monkeypatch.setattr(reference_process, "_serve", children.cold_then_warm)
    assert timed(job).times.max_s == 1
    alone = timed(job, repeats=False)
    assert alone.times.median_s == 3 and "cold" in alone.note


def test_a_killed_child_is_reported(job, monkeypatch):
    monkeypatch.setattr(reference_process, "_serve", children.killed)
    result = timed(job)
    assert result.seconds is None and "memory" in result.note
