"""Run StereoNav on a robot's own computer."""

import os
from importlib import import_module
from typing import Any

# ONNX Runtime reports to its maker unless this is set before it loads, whichever library imports it first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use, so that `stereonav --help` and the device processes start quickly.
_HOMES = {
    "Action": "actions",
    "Decision": "policy.decision",
    "Policy": "policy.policy",
    "StereoNavError": "errors",
    "connect": "connection",
    "parse_command": "runtime.command",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stereonav' has no attribute {name!r}")
    return getattr(import_module(f"stereonav.{_HOMES[name]}"), name)
