"""Reading ONNX Runtime's profile, which in every version says where each node ran."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from stereonav.engines.interface import KernelTime

Event = dict[str, Any]

_NODE_SUFFIX = "_kernel_time"
# Arithmetic on shapes belongs on the CPU, and gives a few int64 values.
_SHAPE_BYTES = 128


def last_run(session: Any) -> list[Event]:
    """Ends the session's profiling."""
    file = Path(session.end_profiling())
    events = json.loads(file.read_bytes())
    file.unlink()
    start = max(event["ts"] for event in events if event["name"] == "model_run")
    return [event for event in events if event["ts"] >= start]


def _nodes(events: list[Event]) -> list[Event]:
    return [event for event in events if event["cat"] == "Node" and event["name"].endswith(_NODE_SUFFIX)]


def operators_on(provider: str, events: list[Event]) -> Counter[str]:
    """Those that made more than a shape."""
    return Counter(
        node["args"]["op_name"]
        for node in _nodes(events)
        if node["args"]["provider"] == provider and int(node["args"]["output_size"]) > _SHAPE_BYTES
    )


def kernel_times(events: list[Event]) -> list[KernelTime]:
    """Only a build with CUDA profiling times the kernels themselves; others time the host's part."""
    kernels = [KernelTime(event["name"], event["dur"] / 1e6) for event in events if event["cat"] == "Kernel"]
    return kernels or [
        KernelTime(f"{node['args']['op_name']} (timed on the host)", node["dur"] / 1e6)
        for node in _nodes(events)
    ]
