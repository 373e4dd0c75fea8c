"""Standard input as lines that can be waited for with a time limit, and looked through before their turn."""

import os
import select
import termios
import time
from collections import deque
from typing import IO

from stereonav.errors import InputError

_LONGEST_LINE = 1 << 16
_MOST_WAITING = 10_000


class Lines:
    """A byte that is not UTF-8 becomes U+FFFD. `ended` means that no more will join those `waiting`."""

    def __init__(self, stream: IO[str]) -> None:
        self.waiting: deque[str] = deque()
        self.ended = False
        self.terminal = stream.isatty()
        self._file = stream.fileno()
        self._partial = b""

    def poll(self, seconds: float) -> list[str]:
        """Waits at most that long for more lines, which are returned as well as queued."""
        if self.ended or len(self.waiting) > _MOST_WAITING:
            time.sleep(seconds)
            return []
        if not select.select([self._file], [], [], seconds)[0]:
            return []
        data = os.read(self._file, _LONGEST_LINE)
        self.ended = not data
        *whole, self._partial = (self._partial + data).replace(b"\r", b"\n").split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            raise InputError(
                f"standard input has a line of over {_LONGEST_LINE >> 10} kB; give one goal a line"
            )
        # A file may lack its last newline. On a terminal, a line that was never entered is no command.
        if self.ended and not self.terminal:
            whole.append(self._partial)
        lines = [line.decode("utf-8-sig", errors="replace").strip() for line in whole]
        self.waiting += lines
        return lines

    def discard(self) -> None:
        """Whatever has been typed or sent so far."""
        if self.terminal:
            termios.tcflush(self._file, termios.TCIFLUSH)
            self._partial = b""
        self.waiting.clear()
