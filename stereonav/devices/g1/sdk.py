"""The G1's locomotion service and sensors, through Unitree's SDK. Nothing here blocks once it is connected.

The SDK's `Client` waits for each reply, swallows Ctrl-C while it does, and leaks on every time-out. So we
publish the same requests on the same channel ourselves, and poll for the replies.
"""

import json
import math
import re
import struct
import time
from typing import Any, NamedTuple

from stereonav.devices import sdks
from stereonav.devices.host.shared_state import TICK
from stereonav.errors import StereoNavError
from stereonav.runtime.interfaces import Pose, Velocity
from stereonav.runtime.settings import RobotSettings

DOMAIN = 0
SERVICES = ("sport", "loco")
# The only two calls that we make. No code here can change the robot's mode.
GET_FSM_ID = 7001
SET_VELOCITY = 7105
WALKING_STATES = (200, 500, 501)
REMOTE_TOPIC = "rt/lf/lowstate"

_PROBE_PERIOD = 0.1
_QUEUE = 32
_REMOTE = struct.Struct("<2xHfff4xf")  # The buttons and the four axes of the sticks.


class Reply(NamedTuple):
    api: int
    code: int
    data: str


class Network:
    """This process's membership of the robot's DDS domain; there can be one."""

    def __init__(self, interface: str) -> None:
        sdks.cyclone()
        sdks.unitree()
        from cyclonedds.domain import DomainParticipant
        from unitree_sdk2py.core import channel

        # The SDK traces to /tmp/cdds.LOG, and cannot start once another user has made that file.
        channel.ChannelConfigHasInterface = re.sub(
            r"<Tracing>.*</Tracing>", "", channel.ChannelConfigHasInterface, flags=re.DOTALL
        )
        try:
            channel.ChannelFactoryInitialize(DOMAIN, interface)
        except Exception:  # That is the type it raises.
            raise StereoNavError(
                f"DDS could not start on {interface}; check that it is up and has an IPv4 address"
            ) from None
        self.interface = interface
        self.participant = DomainParticipant(DOMAIN)


class Inbox:
    """The last `depth` samples of a topic. Polling spares Python a callback for each of 500 a second."""

    def __init__(self, network: Network, topic: str, kind: type, depth: int) -> None:
        from cyclonedds.qos import Policy, Qos
        from cyclonedds.sub import DataReader
        from cyclonedds.topic import Topic

        self._kind = kind
        self._depth = depth
        participant = network.participant
        self._reader: DataReader = DataReader(
            participant, Topic(participant, topic, kind), Qos(Policy.History.KeepLast(depth))
        )

    def take(self) -> list[Any]:
        # A writer that leaves sends a sample without data.
        return [sample for sample in self._reader.take(self._depth) if isinstance(sample, self._kind)]


class Locomotion:
    def __init__(self, network: Network, service: str) -> None:
        from unitree_sdk2py.core.channel import ChannelPublisher
        from unitree_sdk2py.core.channel_name import ChannelType, GetClientChannelName
        from unitree_sdk2py.idl.unitree_api.msg import dds_

        self.service = service
        self.other_commander_at = -math.inf
        self._messages = dds_
        self._unanswered: dict[int, tuple[int, float]] = {}
        self._answered: set[int] = set()
        self._replies = Inbox(
            network, GetClientChannelName(service, ChannelType.RECV), dds_.Response_, _QUEUE
        )
        self._requests = ChannelPublisher(GetClientChannelName(service, ChannelType.SEND), dds_.Request_)
        self._requests.Init()

    def ask_state(self) -> bool:
        return self._call(GET_FSM_ID, {})

    def send(self, velocity: Velocity, duration: float) -> bool:
        """False if it could not be sent. True says nothing about its arrival."""
        return self._call(SET_VELOCITY, {"velocity": list(velocity), "duration": duration})

    def replies(self) -> list[Reply]:
        """New replies to our requests. Every client hears all replies, which gives another commander away."""
        replies = []
        for response in self._replies.take():
            identity = response.header.identity
            if identity.id in self._unanswered:
                self._settle(identity.id, identity.api_id)
                replies.append(Reply(identity.api_id, response.header.status.code, response.data))
            elif identity.api_id == SET_VELOCITY and identity.id not in self._answered:
                self.other_commander_at = time.monotonic()
        return replies

    def waiting_since(self) -> float:
        return min((sent for _, sent in self._unanswered.values()), default=math.inf)

    def forget(self) -> None:
        """From now on only replies to later requests count."""
        self._unanswered.clear()

    def _settle(self, request: int, api: int) -> None:
        """One lost datagram is no failure: a reply also settles the earlier requests of its kind."""
        for other, (other_api, _) in list(self._unanswered.items()):
            if other_api == api and other <= request:
                del self._unanswered[other]
                self._answered.add(other)

    def _call(self, api: int, parameter: dict[str, object]) -> bool:
        m, request = self._messages, time.monotonic_ns()
        header = m.RequestHeader_(
            m.RequestIdentity_(request, api), m.RequestLease_(0), m.RequestPolicy_(0, False)
        )
        self._unanswered[request] = api, time.monotonic()
        return self._requests.Write(m.Request_(header, json.dumps(parameter, allow_nan=False), []))


def connect(network: Network, timeout: float) -> tuple[Locomotion, int | None]:
    """The service that this firmware offers, and the robot's state, both found with a read-only call."""
    candidates = [Locomotion(network, service) for service in SERVICES]
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        for locomotion in candidates:
            locomotion.ask_state()
        time.sleep(_PROBE_PERIOD)
        for locomotion in candidates:
            for reply in locomotion.replies():
                if reply.code == 0:
                    return locomotion, fsm_id(reply)
    raise StereoNavError(
        f"no G1 answered on {network.interface} within {timeout:g} s; check the interface, and that "
        "the robot is on and not in debug mode"
    )


def fsm_id(reply: Reply) -> int | None:
    try:
        return int(json.loads(reply.data)["data"])
    except (ValueError, KeyError, TypeError):
        return None


def attitude(w: float, x: float, y: float, z: float) -> tuple[float, float]:
    """Yaw, and the angle between the body's axis and the vertical. NaN unless this is a rotation."""
    if not 0.9 < math.hypot(w, x, y, z) < 1.1:
        return math.nan, math.nan
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return yaw, 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))


def remote_in_use(data: bytes, deadband: float) -> bool:
    buttons, *axes = _REMOTE.unpack_from(data)
    return buttons != 0 or not all(abs(axis) <= deadband for axis in axes)


class Sensors:
    """The latest odometry and remote. The robot leaves its stamps at zero, so the times are of arrival."""

    def __init__(self, network: Network, settings: RobotSettings) -> None:
        # The G1 publishes its odometry in the Go2's type. Any other type fails silently.
        from unitree_sdk2py.idl.unitree_go.msg.dds_ import SportModeState_
        from unitree_sdk2py.idl.unitree_hg.msg.dds_ import LowState_

        self._settings = settings
        self._odometry = Inbox(network, settings.odometry_topic, SportModeState_, 1)
        self._remote = Inbox(network, REMOTE_TOPIC, LowState_, _QUEUE)
        self.odometry_at = self.remote_at = -math.inf
        self.pose = Pose(math.nan, math.nan, math.nan)
        self.tilt = math.nan
        self.remote_input = self.remote_on = False

    def poll(self) -> None:
        for sample in self._odometry.take():
            yaw, self.tilt = attitude(*sample.imu_state.quaternion)
            self.pose = Pose(sample.position[0], sample.position[1], yaw)
            self.odometry_at = time.monotonic()
        if remotes := [bytes(sample.wireless_remote) for sample in self._remote.take()]:
            self.remote_input = any(remote_in_use(data, self._settings.stick_deadband) for data in remotes)
            self.remote_on = any(remotes[-1])
            self.remote_at = time.monotonic()

    def wait(self) -> None:
        deadline = time.monotonic() + self._settings.connect_timeout
        while math.isinf(min(self.odometry_at, self.remote_at)):
            if time.monotonic() > deadline:
                topic = self._settings.odometry_topic if math.isinf(self.odometry_at) else REMOTE_TOPIC
                raise StereoNavError(f"the robot answers but publishes nothing on {topic}; see docs/robot.md")
            time.sleep(TICK)
            self.poll()
