"""What `stereonav navigate` does, in order: check, show, warm up, connect, ask, walk."""

import argparse
import logging
import math
import sys
import termios
from contextlib import ExitStack

from stereonav.cli.options import open_bundle
from stereonav.devices.hardware import open_devices
from stereonav.errors import InputError, StereoNavError
from stereonav.files import require_writable
from stereonav.policy.policy import Policy
from stereonav.runtime.clocks import RealClock
from stereonav.runtime.command import MAX_METRES, parse_command
from stereonav.runtime.episodes.recorder import new_folder, recorder_for
from stereonav.runtime.events import Ended
from stereonav.runtime.guard import ObstacleGuard
from stereonav.runtime.interfaces import Camera, Clock, Pose, Robot
from stereonav.runtime.navigator import Navigator
from stereonav.runtime.navigator.frames import camera_crop
from stereonav.runtime.navigator.progress import Progress
from stereonav.runtime.poses import compose
from stereonav.runtime.safety import SafeRobot, require_ready
from stereonav.runtime.safety.signals import on_stop_signals
from stereonav.runtime.settings import load_settings
from stereonav.runtime.thinking import ORIN_NX, Costs
from stereonav.sim.render import ZED_MINI, training_calibration
from stereonav.sim.rooms import make_room
from stereonav.sim.world import Simulation

log = logging.getLogger(__name__)

_ROOMS_TRIED = 200
_ROOM_AROUND_TARGET = 0.6


class Mission:
    """Whatever can be refused without loading the engines is refused on construction."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._real = arguments.robot == "g1"
        self._settings = load_settings(arguments.settings, interface=arguments.interface, svo=arguments.svo)
        self._bundle = open_bundle(arguments.bundle, arguments.command)
        self._instruction, self._target = _order(arguments.command, arguments.target)
        self._demo = self._bundle.config.demo
        if self._real and self._demo:
            raise InputError(
                f"{arguments.bundle} is the demo policy, which knows only the simulator and must not drive "
                "a real robot; use --robot sim, or export the released checkpoint"
            )
        if not self._real and (arguments.interface or arguments.svo):
            raise InputError("--interface and --svo are for --robot g1; leave them out for the simulator")
        log.info("Instruction: %s\nTarget: %s", self._instruction, _describe(self._target))
        if not arguments.yes and not (sys.stdin and sys.stdin.isatty()):
            raise InputError("there is no terminal to confirm on; pass --yes to walk without being asked")
        self._room = None if self._real else _room_for(self._target, arguments.seed)
        require_writable(arguments.record, "choose another with --record")

    def run(self) -> Ended:
        arguments = self._arguments
        navigator = None
        policy = Policy(
            self._bundle, self._instruction, backend=arguments.backend, precision=arguments.precision
        )
        try:
            policy.warm_up()
            with ExitStack() as stack:
                navigator = self._on_g1(policy, stack) if self._real else self._in_simulator(policy, stack)
                recorder = recorder_for(policy, new_folder(arguments.record))
                log.info("Recording in %s", recorder.folder)
                navigator.subscribers += [recorder, Progress()]
                return navigator.run(self._instruction, self._target)
        finally:
            # Freeing engines under a thread that is stuck in them could crash before the cause is told.
            if not (navigator and navigator.policy_hung):
                policy.close()

    def _on_g1(self, policy: Policy, stack: ExitStack) -> Navigator:
        robot, camera = stack.enter_context(open_devices(self._settings))
        if not self._settings.guard.enabled:
            log.warning("The obstacle guard is switched off in the settings.")
        return self._confirmed(policy, robot, camera, RealClock(), None, self._settings.guard.enabled)

    def _in_simulator(self, policy: Policy, stack: ExitStack) -> Navigator:
        assert self._room is not None
        lens = training_calibration(policy.config.camera) if self._demo else ZED_MINI
        world = Simulation(self._room, lens)
        log.info("Simulating room %d, with a Jetson Orin NX's estimated inference times", self._room)
        if self._demo:
            log.info("The demo policy's camera is too coarse for the obstacle guard, which is off")
        robot = SafeRobot(world.robot, world.clock, self._settings.safety)
        guarded = self._settings.guard.enabled and not self._demo
        navigator = self._confirmed(policy, robot, world.camera, world.clock, ORIN_NX, guarded)
        stack.enter_context(on_stop_signals(lambda fault: navigator.abort(fault.cause, fault.detail)))
        return navigator

    def _confirmed(
        self, policy: Policy, robot: Robot, camera: Camera, clock: Clock, costs: Costs | None, guarded: bool
    ) -> Navigator:
        settings = self._settings
        navigation = settings.navigation
        if self._arguments.stop_and_look:
            navigation = navigation.model_copy(update={"stop_and_look": True})
        guard = ObstacleGuard(camera.calibration, settings.guard) if guarded else None
        navigator = Navigator(policy, robot, camera, clock, settings=navigation, costs=costs, guard=guard)
        # The first pair of a size pays for the kernel's tables and buffers, which must not stall control.
        capture = camera.latest()
        policy.prepare(capture.left, capture.right, self._target, camera_crop(policy, camera.calibration))
        require_ready(robot.state(), clock.now(), settings.safety)
        if not self._arguments.yes:
            _ask(self._target, blind=self._real and settings.camera.svo is not None)
            require_ready(robot.state(), clock.now(), settings.safety)
        return navigator


def _order(text: str, target: list[float] | None) -> tuple[str, tuple[float, float]]:
    if target is None:
        command = parse_command(text)
        return command.instruction, command.target
    if not text.strip():
        raise InputError("the command is empty; say in words where the robot should go")
    if not math.hypot(*target) <= MAX_METRES:
        raise InputError(f"--target is in metres, and must be within {MAX_METRES:g} m of the robot")
    return text.strip(), (target[0], target[1])


def _describe(target: tuple[float, float]) -> str:
    forward, left = target
    return (
        f"{abs(forward):.2f} m {'behind' if forward < 0 else 'ahead'}, "
        f"{abs(left):.2f} m to the {'right' if left < 0 else 'left'}"
    )


def _room_for(target: tuple[float, float], first: int) -> int:
    """The first seed from `first` whose room has free floor at the target."""
    if first < 0:
        raise InputError("--seed cannot be negative")
    for seed in range(first, first + _ROOMS_TRIED):
        room = make_room(seed)
        x, y, _ = compose(room.start, Pose(*target, 0.0))
        if room.clearance(x, y) >= _ROOM_AROUND_TARGET:
            return seed
    raise InputError("the simulator's rooms are too small for that target; choose one within 8 m")


def _ask(target: tuple[float, float], blind: bool) -> None:
    # What was typed while the engines loaded is no answer to a question that had not been asked.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    how = " BLIND, on recorded pictures," if blind else ""
    question = f"Walk{how} to {_describe(target)} of where the robot stands now? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        raise StereoNavError("not confirmed, so the robot has not moved")
