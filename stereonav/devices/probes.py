"""Read-only checks. Each returns one line, or raises `StereoNavError` with the cause and the fix."""

import subprocess
import sys
import time

from stereonav.devices.g1.robot import G1
from stereonav.devices.hardware import with_interface
from stereonav.devices.host.process_group import START_SECONDS, ProcessGroup, child_environment, describe_exit
from stereonav.devices.sdks import REFUSED
from stereonav.devices.zed.camera import ZedCamera
from stereonav.errors import InputError, StereoNavError
from stereonav.runtime.interfaces import Fault
from stereonav.runtime.safety import require_ready
from stereonav.runtime.settings import Settings


def _sdk(name: str) -> str:
    try:
        result = subprocess.run(
            [sys.executable, "-m", "stereonav.devices.sdks", name],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=START_SECONDS,
            cwd="/",
            env=child_environment(),
        )
    except subprocess.TimeoutExpired:
        raise StereoNavError(
            f"the {name} SDK hangs as it loads; reinstall it as docs/robot.md describes"
        ) from None
    if result.returncode not in (0, REFUSED):
        how = describe_exit(result.returncode, result.stderr)
        raise StereoNavError(
            f"the {name} SDK crashes as it loads ({how}); reinstall it as docs/robot.md describes"
        )
    line = result.stdout.strip().rpartition("\n")[2]
    if result.returncode == REFUSED:
        raise StereoNavError(line)
    return line


def cyclone() -> str:
    return _sdk("cyclone")


def unitree_sdk() -> str:
    return _sdk("unitree")


def zed_sdk() -> str:
    return _sdk("zed")


def camera(settings: Settings) -> str:
    with ProcessGroup(settings) as processes:
        zed = ZedCamera(processes)
        zed.wait_until_ready()
    c = zed.calibration
    return f"{c.width}×{c.height} per eye, fx {c.fx:.0f}, baseline {1000 * c.baseline:.0f} mm"


def robot(settings: Settings) -> str:
    """Joins the robot's DDS domain, but only on an interface that the user has named."""
    if settings.robot.interface is None:
        raise InputError("name the robot's network interface with --interface")
    with ProcessGroup(with_interface(settings)) as processes:
        g1 = G1(processes)
        facts = g1.wait_until_ready().facts
        line = f"G1 on {settings.robot.interface}, service {facts['service']!r}, state {facts['fsm']}"
        try:
            require_ready(g1.state(), time.monotonic(), settings.safety)
        except Fault as fault:
            raise StereoNavError(f"{line}, but {fault.detail}") from None
    return f"{line}, ready to walk; the remote is {'on' if facts['remote_on'] else 'OFF'}"
