"""Checks of the vendors' SDKs. They load native code, so they run in device processes only."""

import re
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType

from stereonav.errors import StereoNavError, one_line

CYCLONE = "0.10.2"
OLDEST_ZED = (4, 2)

_SEE = "as docs/robot.md describes"


def _load(name: str, advice: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:  # A missing native library surfaces as whatever the binding chooses to raise.
        raise StereoNavError(f"cannot import {name} ({one_line(error)}); {advice}") from None


def cyclone() -> str:
    """A peer of a later version crashes those that run 0.10.2, as the robot does, by merely joining."""
    advice = f"install cyclonedds=={CYCLONE} {_SEE}"
    try:
        version = metadata.version("cyclonedds")
    except metadata.PackageNotFoundError:
        raise StereoNavError(f"Cyclone DDS is not installed; {advice}") from None
    if version != CYCLONE:
        raise StereoNavError(f"Cyclone DDS {version} could crash the robot's own software; {advice}")
    _load("cyclonedds.core", advice)
    # The binding takes whichever library it finds first, whatever its version.
    for path, library in re.findall(
        r"(/\S*libddsc\S*\.so\.(\d+\.\d+\.\d+))", Path("/proc/self/maps").read_text()
    ):
        if library.split(".")[:2] != CYCLONE.split(".")[:2]:
            raise StereoNavError(f"{path} is not Cyclone DDS 0.10; set CYCLONEDDS_HOME {_SEE}")
    return f"Cyclone DDS {version}"


def unitree() -> str:
    sdk = _load("unitree_sdk2py", f"install it from Unitree's repository, not from PyPI, {_SEE}")
    return f"unitree_sdk2py in {Path(sdk.__path__[0]).parent}"


def zed() -> str:
    sl = _load("pyzed.sl", "install it with the ZED SDK's get_python_api.py; PyPI's pyzed is something else")
    version = sl.Camera.get_sdk_version()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_ZED:
        raise StereoNavError(f"ZED SDK {version} is too old; install 4.2 or 5.x {_SEE}")
    return f"ZED SDK {version}"
