"""What can be checked of the SDKs without opening DDS."""

import math
import socket
import struct
from types import SimpleNamespace

import psutil
import pytest

from stereonav.devices import probes, registry
from stereonav.devices.g1.base import remote_in_use
from stereonav.devices.g1.interface import find_interface
from stereonav.devices.g1.locomotion import Requests
from stereonav.devices.g1.odometry import attitude
from stereonav.errors import InputError, StereoNavError
from stereonav.runtime.settings import Settings


def test_another_cyclone_is_refused(tmp_path, monkeypatch):
    record = tmp_path / "cyclonedds-11.0.1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: cyclonedds\nVersion: 11.0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(StereoNavError, match=r"11\.0\.1 could crash.*cyclonedds==0\.10\.2"):
        probes.cyclone()


def test_the_zed_sdk_gives_its_version(zed):
    assert probes.zed_sdk() == "ZED SDK 5.0.5"


def test_pypis_pyzed_is_not_taken_for_the_sdk(tmp_path, monkeypatch):
    (tmp_path / "pyzed.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(StereoNavError, match=r"get_python_api\.py"):
        probes.zed_sdk()


def test_the_robot_is_probed_only_on_a_named_interface():
    with pytest.raises(InputError, match="--interface"):
        probes.robot(Settings())


def test_ros_libraries_are_kept_from_the_device_processes(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/ros/humble/lib:/usr/local/cuda/lib64")
    monkeypatch.setenv("CYCLONEDDS_HOME", "/opt/ros/humble")
    monkeypatch.setenv("CYCLONEDDS_URI", "<CycloneDDS/>")
    environment = registry.environment("g1")
    assert environment["LD_LIBRARY_PATH"] == "/usr/local/cuda/lib64"
    assert not {"CYCLONEDDS_HOME", "CYCLONEDDS_URI"} & set(environment)
    assert registry.environment("rover.py:Rover")["CYCLONEDDS_HOME"] == "/opt/ros/humble"


@pytest.mark.parametrize("answered", [True, False])
def test_requests_are_not_remembered_for_ever(answered):
    def size_after(count):
        for _ in range(count):
            request = requests.add()
            if answered:
                requests.settle(request)
        assert request in requests
        return sum(map(len, vars(requests).values()))

    requests = Requests()
    assert size_after(2000) == size_after(2000)


def test_a_reply_settles_the_earlier_requests_only():
    requests = Requests()
    _, second, third = (requests.add() for _ in range(3))
    requests.settle(second)
    assert requests.waiting_since == third / 1e9


def test_the_interface_is_the_named_one_or_the_one_on_the_robots_network(monkeypatch):
    def plug(**addresses):
        known = {name: [SimpleNamespace(family=socket.AF_INET, address=ip)] for name, ip in addresses.items()}
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: known)

    plug(wlan0="10.0.0.5", enP8p1s0="192.168.123.164")
    assert (find_interface(None), find_interface("wlan0")) == ("enP8p1s0", "wlan0")
    with pytest.raises(InputError, match="no network interface 'eth0'; name one of wlan0, enP8p1s0"):
        find_interface("eth0")
    plug(eth0="10.0.0.5")
    with pytest.raises(InputError, match="--interface"):
        find_interface(None)


def test_a_quaternion_gives_yaw_and_tilt():
    assert attitude(math.cos(1), 0, 0, math.sin(1)) == pytest.approx((2, 0))
    assert attitude(math.cos(0.1), 0, -math.sin(0.1), 0) == pytest.approx((0, 0.2))
    assert all(map(math.isnan, attitude(0, 0, 0, 0)))


def remote(offset, layout, value):
    data = bytearray(b"UQ" + bytes(38))
    struct.pack_into(layout, data, offset, value)
    return remote_in_use(bytes(data), 0.05)


def test_every_button_and_axis_of_the_remote_counts():
    assert all(remote(2, "<H", 1 << bit) for bit in range(16))
    assert all(remote(offset, "<f", value) for offset in (4, 8, 12, 20) for value in (0.1, -0.1, math.nan))
    assert not any(remote(offset, "<f", 0.02) for offset in (4, 8, 12, 20))
