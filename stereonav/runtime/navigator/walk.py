"""One run's state, and what happens on each tick of the control loop. Nothing here waits or logs."""

from stereonav.actions import Action
from stereonav.runtime.guard.monitor import ObstacleMonitor
from stereonav.runtime.interfaces import Fault, RobotState, Velocity
from stereonav.runtime.navigator.behind import turning_round
from stereonav.runtime.navigator.follower import Follower
from stereonav.runtime.navigator.frames import Frames
from stereonav.runtime.navigator.plan import Plan
from stereonav.runtime.navigator.reporter import Reporter
from stereonav.runtime.settings import NavigationSettings
from stereonav.runtime.thinking.scheduler import Forecast
from stereonav.runtime.thinking.worker import Worker


class Walk:
    ARRIVAL = "the model said stop"

    def __init__(
        self,
        start: RobotState,
        started: float,
        settings: NavigationSettings,
        frames: Frames,
        worker: Worker,
        monitor: ObstacleMonitor | None,
        reporter: Reporter,
    ) -> None:
        self.reporter = reporter
        self.waited = 0.0
        self._ticked = started
        self._settings = settings
        self._frames = frames
        self._worker = worker
        self._monitor = monitor
        self._plan = Plan(settings)
        self._motion = Follower(start, settings)
        self._decided = -1
        frames.want(started)

    @property
    def steps(self) -> int:
        return self._plan.done

    @property
    def arrived(self) -> bool:
        """The model has said stop, and the last boundary has its frame like every other."""
        return self._plan.current is Action.STOP and self._frames.count > self._plan.done

    def steer(self, state: RobotState, now: float) -> Velocity:
        """The quick half of a tick. Raises `Fault` if the run must end."""
        plan = self._plan
        if not plan.moving and plan.current is not Action.STOP:
            self.waited += now - self._ticked
        self._ticked = now
        self.reporter.locate(state.pose)
        self._motion.measure(state)
        self._frames.require_fresh(now)
        if self._monitor:
            self._monitor.update()
        self._take_decision(now)
        if plan.moving and self._motion.done(plan.repeats):
            self._finish_action(now)
        if not plan.moving:
            self._begin_action(now)
        held = None
        if self._monitor:
            if plan.moving and plan.current is Action.FORWARD:
                held = self._monitor.holds(state.pose, now)
            self.reporter.hold(held, self._monitor.capture, now)
        return self._motion.velocity(plan.repeats) if plan.moving and not held else Velocity()

    def look(self, now: float) -> None:
        """The slow half, for after the velocity has been sent."""
        if taken := self._frames.take(now):
            self.reporter.frame(taken)
        plan, frames = self._plan, self._frames
        due = tuple(time + frames.delay for time in plan.boundaries(now, self._motion.left_to_do))
        agreement = tuple(plan.agreement[plan.done :])
        self._worker.update(Forecast(plan.done, due, agreement, frames.count, self._decided, plan.final))

    def _take_decision(self, now: float) -> None:
        if decision := self._worker.collect():
            followed = turning_round(decision, self._plan.actions, self.reporter.target)
            adopted = self._plan.adopt(followed) and followed is decision
            self._decided = decision.step
            self.reporter.decision(decision, adopted, self._frames.boundaries[decision.step], now)

    def _finish_action(self, now: float) -> None:
        plan = self._plan
        self.reporter.action(plan.done, plan.actions[plan.done], now)
        plan.finish(now)
        self._frames.want(now)

    def _begin_action(self, now: float) -> None:
        plan, settings = self._plan, self._settings
        action = plan.current
        if action is None or action is Action.STOP:
            return
        if plan.done >= settings.max_steps:
            raise Fault("step-limit", f"the model had not stopped after {plan.done} steps")
        if action is not Action.FORWARD and plan.turns >= settings.max_turns:
            raise Fault("endless-turning", f"the model turned {plan.turns} times without moving forward")
        if self._worker.scheduler.worth_a_pause(self._decided, plan.agreement[plan.done], now):
            return
        plan.begin(now)
        self._motion.begin(action)
        if self._monitor:
            self._monitor.next_step()
