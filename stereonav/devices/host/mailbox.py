"""Messages from one writer to any number of readers, through shared memory and without a lock."""

import mmap
import os
import struct
import zlib

_NEWEST = struct.Struct("Q")
_HEADER = struct.Struct("QII")  # The message's number, length and checksum.
_ATTEMPTS = 4


def anonymous_file(name: str) -> int:
    """Memory that children can inherit, and that the kernel frees with the last of them, however they end."""
    return os.memfd_create(f"stereonav-{name}")


class Mailbox:
    """A ring of messages, numbered from 1. A process may be killed or frozen anywhere in here.

    Python has no memory barriers and an Arm core reorders stores, so a counter alone could pass a torn
    message. The reader checks its own copy against a checksum instead.
    """

    def __init__(self, file: int, size: int, slots: int) -> None:
        self._size = size
        self._slots = slots
        length = _NEWEST.size + slots * (_HEADER.size + size)
        # Never shorter: a reader that still has the file mapped would crash.
        os.ftruncate(file, max(length, os.fstat(file).st_size))
        self._memory = mmap.mmap(file, length)

    @property
    def count(self) -> int:
        return _NEWEST.unpack(self._memory[: _NEWEST.size])[0]

    def put(self, message: bytes | memoryview) -> int:
        if len(message) > self._size:
            raise ValueError(f"a message of {len(message)} bytes does not fit a slot of {self._size}")
        number = self.count + 1
        header, body = self._offsets(number)
        self._memory[body : body + len(message)] = message
        self._memory[header:body] = _HEADER.pack(number, len(message), zlib.crc32(message))
        self._memory[: _NEWEST.size] = _NEWEST.pack(number)
        return number

    def get(self, number: int) -> bytearray | None:
        """A private copy, or None if that message is not written yet or has been written over."""
        header, body = self._offsets(number)
        stored, length, checksum = _HEADER.unpack(self._memory[header:body])
        if number < 1 or stored != number or length > self._size:
            return None
        message = bytearray(memoryview(self._memory)[body : body + length])
        return message if zlib.crc32(message) == checksum else None

    def newest(self) -> bytearray | None:
        for _ in range(_ATTEMPTS):
            count = self.count
            if count == 0:
                break
            if (message := self.get(count) or self.get(count - 1)) is not None:
                return message
        return None

    def _offsets(self, number: int) -> tuple[int, int]:
        header = _NEWEST.size + number % self._slots * (_HEADER.size + self._size)
        return header, header + _HEADER.size
