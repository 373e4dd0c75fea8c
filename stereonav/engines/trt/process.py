"""Runs TensorRT's builder in a process for each engine.

The builder takes about three times a graph's weights in memory and does not give it all back. It can
also crash or be killed, and then the parent is still there to say so.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel
from tqdm import tqdm

from stereonav.bundle import Graph
from stereonav.engines import receipts
from stereonav.engines.backends import TENSORRT
from stereonav.errors import StereoNavError
from stereonav.files import replacing
from stereonav.processes import Child, describe_status

TIMING_CACHE = "timing.cache"


class BuildJob(BaseModel):
    root: Path
    graph: Graph
    identity: dict[str, str]
    capability: tuple[int, int]
    plan: Path
    timing_cache: Path
    new_timing_cache: Path


class Report(BaseModel):
    phase: str = ""
    done: int = 0
    steps: int = 0
    error: str | None = None
    notes: list[str] = []


@contextmanager
def compiled(
    root: Path,
    graph: Graph,
    identity: dict[str, str],
    capability: tuple[int, int] = (0, 0),
    notes: list[str] | None = None,
) -> Iterator[Path]:
    """Yields the draft of a plan, which is deleted unless the block moves it. Adds the builder's `notes`.

    The build's timings join the cache only if the block ends well, so that the choices behind an
    engine that was refused are not made again from the cache.
    """
    receipt = receipts.path(root, TENSORRT, graph)
    receipt.parent.mkdir(parents=True, exist_ok=True)
    plan = receipt.with_name(f".{graph.name}.{os.getpid()}.partial")
    cache = receipts.folder(root, TENSORRT) / TIMING_CACHE
    try:
        with replacing(cache) as draft:
            job = BuildJob(
                root=root,
                graph=graph,
                identity=identity,
                capability=capability,
                plan=plan,
                timing_cache=cache,
                new_timing_cache=draft,
            )
            remarks = _run(job, receipt.with_suffix(".log"))
            if notes is not None:
                notes += remarks
            yield plan
    finally:
        plan.unlink(missing_ok=True)


def _run(job: BuildJob, log_file: Path) -> list[str]:
    builder = "stereonav.engines.trt.builder:main"
    with Child(builder, job.model_dump_json(), log=log_file, expendable=True) as child:
        last = _follow(child, job.graph.name)
    if last.error or child.status:
        raise StereoNavError(last.error or _cause_of_death(job.graph.name, child.status, log_file))
    return last.notes


def _follow(child: Child, name: str) -> Report:
    """Shows progress until the builder ends, and returns its last report, which has the outcome."""
    report = Report()
    layout = "{desc}: {n}/{total} [{elapsed}{postfix}]"
    with tqdm(desc=name, total=1, bar_format=layout, miniters=0, leave=False, disable=None) as bar:
        while True:
            try:
                report = Report.model_validate(child.receive())
            except EOFError:
                return report
            bar.total = report.steps
            bar.set_postfix_str(report.phase, refresh=False)
            bar.update(report.done - bar.n)


def _cause_of_death(name: str, status: int | None, log_file: Path) -> str:
    if status == -signal.SIGKILL:
        return (
            f"TensorRT's builder was killed while building {name}, most likely for lack of memory; "
            "close other programs or add swap, and run the same command to go on from there"
        )
    return f"TensorRT's builder crashed while building {name} ({describe_status(status)}); see {log_file}"
