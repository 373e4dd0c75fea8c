"""The device processes, as their parent sees them."""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from stereonav.devices.host.mailbox import anonymous_file
from stereonav.devices.host.shared_state import FILES, TICK, Heartbeat, Role, SharedState
from stereonav.errors import StereoNavError
from stereonav.runtime.interfaces import Fault
from stereonav.runtime.settings import Settings

log = logging.getLogger(__name__)

# For the interpreter and the imports, on top of a device's own time-out.
START_SECONDS = 30.0
# Longer than the robot is given to confirm a stop.
_EXIT_SECONDS = 5.0
_TAIL_BYTES = 300


def child_environment() -> dict[str, str]:
    """Ours, less ROS 2: its build of Cyclone DDS would be loaded in place of the one that the SDK needs."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    for name in ("LD_LIBRARY_PATH", "CYCLONEDDS_HOME"):
        folders = environment.pop(name, "").split(os.pathsep)
        if kept := [folder for folder in folders if folder and not folder.startswith("/opt/ros/")]:
            environment[name] = os.pathsep.join(kept)
    environment.pop("CYCLONEDDS_URI", None)
    return environment


def describe_exit(status: int | None, output: str) -> str:
    if status is None:
        how = "still exiting"
    else:
        how = f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
    return "; ".join([how, *output.strip().splitlines()[-1:]])


class _Child(NamedTuple):
    process: subprocess.Popen
    output: IO[bytes]

    def last_words(self) -> str:
        file = self.output.fileno()
        tail = os.pread(file, _TAIL_BYTES, max(os.fstat(file).st_size - _TAIL_BYTES, 0))
        return describe_exit(self.process.poll(), tail.decode(errors="replace"))


class ProcessGroup:
    """A context manager, to be left in the thread that started the processes: they end with that thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closed = False
        self._children: dict[Role, _Child] = {}
        self._resources = ExitStack()
        self._files = {name: self.own(anonymous_file(name)) for name in FILES}
        self._files["terminal"] = self.own(os.dup(2))
        self.shared = SharedState("navigator", self._files)
        self._resources.callback(self.shared.close)
        self.shared.beat("ready")

    def __enter__(self) -> "ProcessGroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.closed = True
        self.shared.report(Fault("closed", "the devices have been closed"))
        with self._resources:
            for child in self._children.values():
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(_EXIT_SECONDS)
                child.process.kill()
                child.process.wait()
            self._warn_unless_stopped()

    def own(self, file: int) -> int:
        self._resources.callback(os.close, file)
        return file

    def pipe(self) -> tuple[int, int]:
        """The ends to read and to write. Neither ever blocks."""
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        return self.own(reader), self.own(writer)

    def start(self, role: Role, module: str, **files: int) -> None:
        files |= self._files
        output = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # In a session of its own and with output to a file, nothing that befalls the terminal can reach it.
        process = subprocess.Popen(
            [sys.executable, "-m", module, self.settings.model_dump_json(), json.dumps(files)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=list(files.values()),
            start_new_session=True,
            cwd="/",
            env=child_environment(),
        )
        self._children[role] = _Child(process, output)

    def wait_until_ready(self, role: Role, timeout: float, advice: str) -> Heartbeat:
        child = self._children[role]
        deadline = time.monotonic() + timeout
        while True:
            ended = child.process.poll() is not None
            if fault := self.shared.fault():
                raise StereoNavError(fault.detail)
            if ended:
                raise StereoNavError(
                    f"the {role} process ended as it started ({child.last_words()}); {advice}"
                )
            if heartbeat := self.shared.heartbeat(role):
                return heartbeat
            if time.monotonic() > deadline:
                child.process.kill()
                raise StereoNavError(f"the {role} process was not ready after {timeout:g} s; {advice}")
            time.sleep(TICK)

    def require_all_well(self, driving: bool = False) -> None:
        try:
            self.shared.require_all_well(self.settings.robot.process_timeout if driving else None)
        except Fault as fault:
            for role, child in self._children.items():
                if fault.cause == f"{role}-died":
                    raise Fault(fault.cause, f"{fault.detail} ({child.last_words()})") from None
            raise

    def _warn_unless_stopped(self) -> None:
        phases = {heartbeat.phase for role in self._children if (heartbeat := self.shared.heartbeat(role))}
        if phases & {"driving", "unconfirmed"} and "stopped" not in phases:
            log.error("THE ROBOT DID NOT CONFIRM THE STOP. If it still moves, stop it with the remote.")
