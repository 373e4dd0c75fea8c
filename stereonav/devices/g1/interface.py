"""Which network interface the G1 is on."""

import ipaddress
import socket

import psutil

from stereonav.errors import InputError

ROBOT_NETWORK = ipaddress.ip_network("192.168.123.0/24")


def find_interface(name: str | None) -> str:
    """`name` if there is such an interface; without a name, the one on the robot's network."""
    known = psutil.net_if_addrs()
    if name is not None and name in known:
        return name
    choices = f"name one of {', '.join(known)} with --interface"
    if name is not None:
        raise InputError(f"there is no network interface {name!r}; {choices}")
    found = {
        interface
        for interface, addresses in known.items()
        for address in addresses
        if address.family == socket.AF_INET and ipaddress.ip_address(address.address) in ROBOT_NETWORK
    }
    if len(found) != 1:
        raise InputError(f"{len(found)} network interfaces are on the robot's {ROBOT_NETWORK}; {choices}")
    return found.pop()
