import mmap
import os
import signal
import subprocess
import sys

import pytest

from stereonav.devices.host.mailbox import Mailbox, anonymous_file
from tests.devices.testbed import ROOT, wait_for

SIZE = 1 << 18
WRITER = f"""
import itertools, sys
from stereonav.devices.host.mailbox import Mailbox
mailbox = Mailbox(int(sys.argv[1]), {SIZE}, 2)
for count in itertools.count():
    mailbox.put(bytes([count % 251]) * {SIZE})
"""


@pytest.fixture
def file():
    file = anonymous_file("test")
    yield file
    os.close(file)


def test_the_ring_keeps_the_last_messages(file):
    writer, reader = Mailbox(file, 8, 3), Mailbox(file, 8, 3)
    assert reader.newest() is None
    for word in (b"one", b"two", b"three", b"four"):
        writer.put(word)
    assert [reader.get(number) for number in range(6)] == [None, None, b"two", b"three", b"four", None]
    assert reader.newest() == b"four"
    with pytest.raises(ValueError, match="does not fit"):
        writer.put(b"much too long")


def test_a_message_whose_bytes_have_not_all_arrived_is_passed_over(file):
    mailbox = Mailbox(file, 8, 3)
    mailbox.put(b"older")
    mailbox.put(b"newer")
    with mmap.mmap(file, 0) as memory:
        memory[memory.find(b"newer") + 2] = 0
    assert mailbox.newest() == b"older"


def test_nothing_is_torn_by_a_writer_that_races_freezes_and_dies(file):
    mailbox = Mailbox(file, SIZE, 2)

    def whole(message):
        return len(message) == SIZE and message.count(message[0]) == SIZE

    with subprocess.Popen([sys.executable, "-c", WRITER, str(file)], pass_fds=[file], cwd=ROOT) as writer:
        try:
            wait_for(lambda: mailbox.count > 2, "the writer")
            for _ in range(20):
                racing = [mailbox.get(mailbox.count - 1) for _ in range(20)]
                assert all(map(whole, filter(None, racing)))
                writer.send_signal(signal.SIGSTOP)
                os.waitpid(writer.pid, os.WUNTRACED)
                assert whole(mailbox.newest())
                writer.send_signal(signal.SIGCONT)
        finally:
            writer.kill()
    assert whole(mailbox.newest())
