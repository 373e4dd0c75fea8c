"""Which checks there are, in which order, and what their failures weigh."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from stereonav.devices import probes, registry
from stereonav.doctor import native, system
from stereonav.doctor.system import Caution, NotApplicable
from stereonav.errors import StereoNavError, one_line
from stereonav.runtime.settings import Settings

Status = Literal["ok", "warning", "failed", "skipped"]

_JETPACK_FIX = "reinstall it: on a Jetson, sudo apt install --reinstall nvidia-jetpack"


class Check(NamedTuple):
    name: str
    run: Callable[[], str]
    needs: tuple[str, ...] = ()


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str


def checks(settings: Settings, root: Path) -> list[Check]:
    apart = partial(partial, native.isolated)
    zed, g1 = [], []
    if registry.uses(settings, "zed"):
        zed = [Check("ZED SDK", probes.zed_sdk)]
    if registry.uses(settings, "g1"):
        g1 = [
            Check("Cyclone DDS", probes.cyclone),
            Check("Unitree SDK", probes.unitree_sdk, ("Cyclone DDS",)),
        ]
    return [
        Check("JetPack", partial(system.jetpack, root)),
        Check("Power mode", partial(system.power_mode, root)),
        Check("Memory", partial(system.memory, root)),
        Check("CUDA", apart(native.cuda, _JETPACK_FIX)),
        Check("TensorRT", apart(native.tensorrt, _JETPACK_FIX), ("CUDA",)),
        Check("GPU kernel", apart(native.gpu_kernel, "pip install --upgrade numba-cuda"), ("CUDA",)),
        Check("OpenCV", apart(native.opencv, "pip install --force-reinstall opencv-python-headless")),
        *zed,
        Check("Camera", partial(probes.camera, settings), tuple(check.name for check in zed)),
        *g1,
        # The wrong Cyclone could crash the robot's own software, so it must never get as far as joining.
        Check("Robot", partial(_robot, settings), tuple(check.name for check in g1)),
    ]


def examine(settings: Settings, root: Path = Path("/")) -> Iterator[Finding]:
    """A workstation needs no GPU, camera or robot, so there a failure is only a warning."""
    drives = system.is_jetson(root) or settings.robot.interface is not None or settings.robot.type != "g1"
    passed = set()
    for check in checks(settings, root):
        if missing := [name for name in check.needs if name not in passed]:
            yield Finding(check.name, "skipped", f"it needs {missing[0]}")
            continue
        status, detail = _outcome(check, "failed" if drives else "warning")
        if status == "ok":
            passed.add(check.name)
        yield Finding(check.name, status, one_line(detail))


def _outcome(check: Check, failure: Status) -> tuple[Status, str]:
    try:
        return "ok", check.run()
    except NotApplicable as reason:
        return "skipped", str(reason)
    except Caution as caution:
        return "warning", str(caution)
    except (StereoNavError, OSError) as error:
        return failure, str(error)


def _robot(settings: Settings) -> str:
    if registry.uses(settings, "g1") and settings.robot.interface is None:
        raise NotApplicable("to check it, name its network interface, as in --interface eth0")
    return probes.robot(settings)
