"""The navigator: one control loop for the G1, the simulator and the benchmarks. See docs/navigation.md."""

import math
from collections.abc import Iterable
from contextlib import ExitStack

from stereonav.errors import InputError
from stereonav.runtime.clocks import VirtualClock
from stereonav.runtime.events import ARRIVED, Broadcast, Ended, Started, Subscriber
from stereonav.runtime.guard.monitor import Guard, ObstacleMonitor
from stereonav.runtime.interfaces import Camera, Clock, Fault, Robot
from stereonav.runtime.navigator.frames import Frames, camera_crop
from stereonav.runtime.navigator.walk import Walk
from stereonav.runtime.poses import ORIGIN
from stereonav.runtime.settings import NavigationSettings
from stereonav.runtime.thinking.costs import Costs
from stereonav.runtime.thinking.scheduler import Scheduler, Thinking
from stereonav.runtime.thinking.worker import SimulatedWorker, ThreadedWorker, Worker

TICK_SECONDS = 0.02


class Navigator:
    """Walks a robot where the policy says. After a fault it stays stopped: make another to walk again.

    With `costs`, inference takes that long on a simulated GPU and a run is deterministic. Without, inference
    and the guard each have a thread. `policy_hung` tells whether a thread is still stuck in the policy.
    """

    def __init__(
        self,
        policy: Thinking,
        robot: Robot,
        camera: Camera,
        clock: Clock,
        *,
        settings: NavigationSettings | None = None,
        costs: Costs | None = None,
        guard: Guard | None = None,
        subscribers: Iterable[Subscriber] = (),
    ) -> None:
        if costs is None and isinstance(clock, VirtualClock):
            raise InputError("inference takes no time on a virtual clock; give its costs, such as ORIN_NX")
        # A camera that does not suit the model is refused before anyone is asked to confirm.
        camera_crop(policy, camera.calibration)
        self.policy, self.robot, self.camera, self.clock = policy, robot, camera, clock
        self.settings = settings or NavigationSettings()
        self.subscribers = list(subscribers)
        self.fault: Fault | None = None
        self.policy_hung = False
        self._costs = costs
        self._guard = guard

    def abort(self, cause: str, detail: str) -> None:
        """Ends the run at its next tick. Safe in a signal handler, and from any thread."""
        self.fault = self.fault or Fault(cause, detail)

    def run(self, instruction: str, target: tuple[float, float] | None) -> Ended:
        """`target` is metres forward and left of where the robot stands now; None withholds the marker.

        Faults are not raised but named in the result. However the run ends, the robot is stopped first.
        """
        if target is not None and not all(map(math.isfinite, target)):
            raise InputError(f"the target must be two finite numbers, not {target}")
        walk = None
        with ExitStack() as stack:
            events = Broadcast(self.subscribers)
            stack.callback(events.close)
            try:
                try:
                    walk = self._start(instruction, target, events, stack)
                    self._drive(walk)
                finally:
                    self.robot.stop()
            except Fault as fault:
                self.abort(fault.cause, fault.detail)
            except KeyboardInterrupt:
                self.abort("interrupted", "Ctrl-C")
            except BaseException as error:
                self.fault = Fault.of("navigator-crashed", error)
                raise
            finally:
                ended = self._ending(walk)
                events.publish(ended)
        return ended

    def _start(
        self, instruction: str, target: tuple[float, float] | None, events: Broadcast, stack: ExitStack
    ) -> Walk:
        self._require_no_fault()
        self.policy.reset(instruction)
        settings = self.settings
        worker = self._worker()
        stack.callback(self._dismiss, worker)
        monitor = None
        if self._guard:
            monitor = ObstacleMonitor(self._guard, self.camera, settings, threaded=self._costs is None)
            stack.callback(monitor.close)
        start, now = self.robot.state(), self.clock.now()
        frames = Frames(self.policy, self.camera, settings.frame_timeout, start.pose, target, now)
        events.publish(Started(0.0, instruction, target, start.pose, settings.stop_and_look))
        return Walk(start, now, settings, frames, worker, monitor, events)

    def _drive(self, walk: Walk) -> None:
        while not walk.arrived:
            now = self.clock.now()
            velocity = walk.steer(self.robot.state(), now)
            self._require_no_fault()
            self.robot.command(velocity)
            walk.look(now)
            self.clock.sleep(now + TICK_SECONDS - self.clock.now())

    def _ending(self, walk: Walk | None) -> Ended:
        cause, detail = (
            (self.fault.cause, self.fault.detail) if self.fault else (ARRIVED, "the model said stop")
        )
        if walk is None:
            return Ended(0.0, cause, detail, ORIGIN, steps=0, decisions=0, waited=0.0)
        return walk.ending(cause, detail, self.clock.now())

    def _require_no_fault(self) -> None:
        if self.fault:
            raise self.fault

    def _worker(self) -> Worker:
        scheduler = Scheduler(self.policy, self.settings.stop_and_look)
        if self._costs is None:
            return ThreadedWorker(scheduler, self.clock, self.settings.inference_timeout)
        return SimulatedWorker(scheduler, self.clock, self.settings.inference_timeout, self._costs)

    def _dismiss(self, worker: Worker) -> None:
        self.policy_hung = not worker.close()
