"""The one way in which a child process is started.

A child runs one function in a fresh interpreter, which finds modules where its parent does. It has a session
of its own and writes to a file, so nothing that befalls the terminal reaches it, and the kernel kills it when
its parent ends. Arguments and messages are JSON: nothing is ever unpickled.
"""

import ctypes
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

from stereonav.errors import StereoNavError, one_line

# A module's function, or "module:function" for one that the parent must not import.
Function = Callable[..., object] | str

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from stereonav.processes import _main; _main()"
_PR_SET_PDEATHSIG = 1
_TAIL_BYTES = 300
_EXIT_SECONDS = 10.0

_to_parent: Connection


def _reference(function: Function) -> str:
    return function if isinstance(function, str) else f"{function.__module__}:{function.__qualname__}"


def describe_status(status: int | None) -> str:
    if status is None:
        return "still exiting"
    return f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"


class Child:
    """Runs `function(*arguments)`. Any thread may start, use and close it; closing kills it.

    `name` is what `ps` shows, `files` are descriptors to inherit, and `log` keeps the output. If memory runs
    out, an `expendable` child is the process that the kernel kills.
    """

    def __init__(
        self,
        function: Function,
        *arguments: object,
        name: str | None = None,
        files: Iterable[int] = (),
        log: Path | None = None,
        environment: Mapping[str, str] | None = None,
        expendable: bool = False,
    ) -> None:
        reference = _reference(function)
        self._closing = threading.Lock()
        with ExitStack() as ours, ExitStack() as theirs:
            self._output = ours.enter_context(log.open("w+b") if log else tempfile.TemporaryFile())  # noqa: SIM115
            receiver, sender = Pipe(duplex=False)
            self._messages = ours.enter_context(receiver)
            channel = theirs.enter_context(sender).fileno()
            # Not on the command line, which every user can read.
            job = theirs.enter_context(tempfile.TemporaryFile("w+"))
            json.dump([reference, arguments, os.getpid(), channel, expendable], job)
            job.seek(0)
            self._start(
                [sys.executable, "-c", _PROGRAM, name or reference, *map(str, sys.path)],
                stdin=job,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[channel, *files],
                start_new_session=True,
                env=environment,
            )
            self._resources = ours.pop_all()

    def _start(self, command: list[str], **options: Any) -> None:
        """The kernel ties a child to the thread that started it, so each has one that lives as long."""
        started: Future[subprocess.Popen] = Future()

        def keep() -> None:
            try:
                started.set_result(subprocess.Popen(command, **options))
            except Exception as error:
                started.set_exception(error)
            else:
                started.result().wait()

        self._keeper = threading.Thread(target=keep, name="child", daemon=True)
        self._keeper.start()
        self._process = started.result()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self.wait()
        with self._closing:
            self._resources.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def status(self) -> int | None:
        """None while it runs; negative for the signal that ended it."""
        return self._process.returncode

    def wait(self, timeout: float | None = None) -> None:
        self._keeper.join(timeout)

    def receive(self, timeout: float | None = None) -> Any:
        """What the child next gave to `send`. Raises `TimeoutError`, or `EOFError` once it has ended."""
        if not self._messages.poll(timeout if timeout is None else max(timeout, 0)):
            raise TimeoutError
        try:
            return json.loads(self._messages.recv_bytes())
        except EOFError:
            self.wait(_EXIT_SECONDS)
            raise

    def describe_exit(self) -> str:
        """How it ended, and the last line that it wrote."""
        how = describe_status(self.status)
        with self._closing:
            if self._output.closed:
                return how
            file = self._output.fileno()
            tail = os.pread(file, _TAIL_BYTES, max(os.fstat(file).st_size - _TAIL_BYTES, 0))
        return "; ".join([how, *tail.decode(errors="replace").strip().splitlines()[-1:]])


def call(
    function: Function,
    *arguments: object,
    timeout: float,
    advice: str,
    environment: Mapping[str, str] | None = None,
) -> Any:
    """What `function` returns in a child. `advice` is the next step if it crashes, hangs or has a bug."""
    reference = _reference(function)
    with Child(_answer, reference, arguments, advice, name=reference, environment=environment) as child:
        try:
            passed, answer = child.receive(timeout)
        except TimeoutError:
            raise StereoNavError(f"it gave no answer in {timeout:g} s; {advice}") from None
        except EOFError:
            raise StereoNavError(f"it crashed ({child.describe_exit()}); {advice}") from None
    if not passed:
        raise StereoNavError(answer)
    return answer


def send(message: object) -> None:
    """In a child: passes `message` to the parent's `receive`."""
    _to_parent.send_bytes(json.dumps(message).encode())


def when_orphaned(number: signal.Signals) -> None:
    """In a child: the signal to get when the parent ends. It arrives even inside a hung native call."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def _answer(reference: str, arguments: list[object], advice: str) -> None:
    try:
        send([True, pkgutil.resolve_name(reference)(*arguments)])
    except StereoNavError as error:
        send([False, str(error)])
    except Exception as error:
        send([False, f"{type(error).__name__}: {one_line(error)}; {advice}"])


def _main() -> NoReturn:
    global _to_parent
    status = 1
    try:
        when_orphaned(signal.SIGKILL)
        reference, arguments, parent, channel, expendable = json.load(sys.stdin)
        _to_parent = Connection(channel, readable=False)
        os.set_inheritable(channel, False)
        if expendable:
            with suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")
        # It may have ended before the kernel was asked.
        if os.getppid() == parent:
            pkgutil.resolve_name(reference)(*arguments)
            status = 0
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        # Native libraries' threads can crash or hang an interpreter that is shutting down.
        os._exit(status)
