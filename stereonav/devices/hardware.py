"""The robot and its camera together, with everything that stops them."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from stereonav.devices.g1.robot import G1, find_interface, sole_navigator
from stereonav.devices.host.process_group import ProcessGroup
from stereonav.devices.host.ssh import watching_ssh
from stereonav.devices.zed.camera import ZedCamera
from stereonav.runtime.interfaces import Camera, Fault, Robot
from stereonav.runtime.safety.signals import on_stop_signals
from stereonav.runtime.settings import Settings

log = logging.getLogger(__name__)


def with_interface(settings: Settings) -> Settings:
    robot = settings.robot.model_copy(update={"interface": find_interface(settings.robot.interface)})
    return settings.model_copy(update={"robot": robot})


@contextmanager
def open_devices(settings: Settings) -> Iterator[tuple[Robot, Camera]]:
    """For the main thread. Nothing is sent to the robot before the first `command`; leaving stops it.

    Before that command a stop signal raises wherever the main thread is, such as at a prompt. After it, the
    motion process stops the robot at once, and the robot's and the camera's methods raise the `Fault`.
    """
    settings = with_interface(settings)
    robot: G1 | None = None

    def stop(fault: Fault) -> None:
        processes.shared.report(fault)
        if not processes.closed and not (robot and robot.armed):
            raise KeyboardInterrupt if fault.cause == "interrupted" else fault

    with sole_navigator() as lock, ExitStack() as stack:
        processes = ProcessGroup(settings)
        # The handlers outlast the process group, so that a signal cannot cut its stop short.
        stack.enter_context(on_stop_signals(stop))
        stack.enter_context(processes)
        robot = G1(processes, lock)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(robot.signals, warn_on_full_buffer=False))
        camera = ZedCamera(processes)
        stack.enter_context(watching_ssh(settings.robot.ssh_timeout, processes.shared.report))
        facts = robot.wait_until_ready().facts
        camera.wait_until_ready()
        log.info(
            "G1 on %s; ZED at %d×%d",
            settings.robot.interface,
            camera.calibration.width,
            camera.calibration.height,
        )
        if not facts["remote_on"]:
            log.warning("The remote seems to be off. It is the quickest way to stop the robot: switch it on.")
        if settings.camera.svo:
            log.warning(
                "The pictures come from %s: the robot is blind to its surroundings.", settings.camera.svo
            )
        yield robot, camera
