"""The motion process: the only one that ever sends the G1 a velocity other than zero."""

import math
import time

from stereonav.devices.g1.sdk import (
    GET_FSM_ID,
    REMOTE_TOPIC,
    WALKING_STATES,
    Network,
    Sensors,
    connect,
    fsm_id,
)
from stereonav.devices.host import child, velocity_pipe
from stereonav.devices.host.shared_state import TICK
from stereonav.devices.host.stopping import speak_for_navigator, stand_by, stop_robot
from stereonav.runtime.interfaces import Fault, RobotState, Velocity
from stereonav.runtime.safety import Supervisor
from stereonav.runtime.safety.signals import STOP_SIGNALS, signal_fault

VELOCITY_PERIOD = 0.035
STATE_PERIOD = 0.1
# Another program that sent a velocity this recently is still driving.
_OTHER_COMMANDER_SECONDS = 1.0


class Motion:
    def __init__(self, context: child.Context) -> None:
        self._context = context
        self._shared = context.shared
        self._settings = settings = context.settings.robot
        self._supervisor = Supervisor(context.settings.safety)
        network = Network(str(settings.interface))
        self._sensors = Sensors(network, settings)
        self._locomotion, self._fsm = connect(network, settings.connect_timeout)
        self._sensors.wait()
        self._driving = self._halted = False
        self._sent = Velocity()
        self._sent_at = self._asked_at = -math.inf

    def run(self) -> None:
        self._shared.publish(self._state())
        stand_by()
        self._beat()
        try:
            while True:
                self._tick()
                time.sleep(TICK)
        except Fault as fault:
            self._shared.report(fault)
        # Any other exception ends the process while it says "driving", and the watchdog stops the robot.
        if self._driving:
            stop_robot(self._context, self._locomotion)
        else:
            self._shared.beat("stopped")
        speak_for_navigator(self._context, self._silenced())

    def _silenced(self) -> bool:
        """A navigator that falls silent after a stop of its own is winding up, and knows the real cause."""
        fault = self._supervisor.fault
        return fault is not None and fault.cause == "silent-navigator" and not self._halted

    def _tick(self) -> None:
        # Read before the inputs are, so that a pause of this process cannot make them look old.
        now = time.monotonic()
        self._read_signals()
        self._read_orders()
        self._shared.require_all_well(self._settings.process_timeout if self._driving else None)
        self._sensors.poll()
        self._read_replies()
        state = self._state()
        self._shared.publish(state)
        velocity = self._supervisor.step(state, now)
        if self._supervisor.armed:
            self._require_link(now)
            if not self._driving:
                self._shared.require_beating("watchdog", self._settings.process_timeout)
                self._driving = True
        self._beat()
        self._talk(velocity, now)

    def _read_signals(self) -> None:
        """The navigator's signals come straight from its C-level handler, however busy its Python is."""
        for number in velocity_pipe.drain(self._context.files["signals"], 256):
            if number in STOP_SIGNALS:
                raise signal_fault(number)

    def _read_orders(self) -> None:
        for given, velocity in velocity_pipe.receive(self._context.files["orders"]):
            self._halted = velocity is None
            if velocity is None:
                self._supervisor.halt(given)
            else:
                self._supervisor.request(velocity, given)

    def _read_replies(self) -> None:
        for reply in self._locomotion.replies():
            if reply.code != 0 and self._supervisor.armed:
                raise Fault("failed-command", f"the robot answered call {reply.api} with code {reply.code}")
            if reply.api == GET_FSM_ID:
                self._fsm = fsm_id(reply)

    def _state(self) -> RobotState:
        sensors = self._sensors
        walking = self._fsm in WALKING_STATES
        return RobotState(sensors.odometry_at, sensors.pose, sensors.tilt, walking, sensors.remote_input)

    def _require_link(self, now: float) -> None:
        settings = self._settings
        if now - self._locomotion.waiting_since() > settings.reply_timeout:
            raise Fault("failed-command", f"the robot did not answer within {settings.reply_timeout:g} s")
        if now - self._sensors.remote_at > settings.remote_timeout:
            raise Fault("stale-remote", f"nothing on {REMOTE_TOPIC}, so the remote could not stop the robot")
        if now - self._locomotion.other_commander_at < _OTHER_COMMANDER_SECONDS:
            raise Fault("second-commander", "another program is sending the robot velocities; end it first")

    def _beat(self) -> None:
        self._shared.beat(
            "driving" if self._driving else "ready",
            service=self._locomotion.service,
            fsm=self._fsm,
            remote_on=self._sensors.remote_on,
        )

    def _talk(self, velocity: Velocity, now: float) -> None:
        """One request a tick at most: by DDS's default the robot keeps only the last that it has not read."""
        halting = velocity == Velocity() and self._sent != Velocity()
        asking = now - self._asked_at >= STATE_PERIOD
        # The one that is more overdue goes first, so that slow ticks starve neither.
        due = self._sent_at + VELOCITY_PERIOD <= min(now, self._asked_at + STATE_PERIOD)
        if self._driving and (halting or due):
            self._sent, self._sent_at = velocity, now
            if not self._locomotion.send(velocity, self._context.settings.safety.velocity_lifetime):
                raise Fault("failed-command", "a velocity could not be sent; check the robot's link")
        elif asking:
            self._asked_at = now
            self._locomotion.ask_state()


if __name__ == "__main__":
    child.run("motion", lambda context: Motion(context).run())
