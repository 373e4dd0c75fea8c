import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from stereonav import processes
from stereonav.errors import StereoNavError
from stereonav.processes import Child
from tests import children
from tests.devices.testbed import PATIENCE, running, wait_for


def test_a_call_finds_the_parents_modules_and_keeps_its_output_to_itself(tmp_path, monkeypatch, capfd):
    (tmp_path / "nearby.py").write_text("def echo(*words):\n    print('a banner')\n    return words\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert processes.call("nearby:echo", "Büro", 2, timeout=PATIENCE, advice="") == ["Büro", 2]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("function", "seconds", "message"),
    [
        (children.crash, PATIENCE, r"crashed \(Segmentation fault; last words\); mend it"),
        (children.hang, 0.2, "no answer in 0.2 s; mend it"),
        (children.throw, PATIENCE, "ImportError: libnvinfer.*; mend it"),
        (children.refuse, PATIENCE, "^no GPU$"),
    ],
)
def test_a_call_that_fails_is_explained_and_leaves_nothing(function, seconds, message):
    us = psutil.Process()
    before = us.children(), us.num_fds(), threading.active_count()
    with pytest.raises(StereoNavError, match=message):
        processes.call(function, timeout=seconds, advice="mend it")
    assert (us.children(), us.num_fds(), threading.active_count()) == before


def test_only_plain_data_reaches_a_child():
    with pytest.raises(TypeError, match="not JSON serializable"):
        Child(children.hang, object())


def test_a_child_outlives_the_thread_that_started_it():
    def start():
        child = Child(children.greet_and_hang)
        child.receive(PATIENCE)
        return child

    with ThreadPoolExecutor(1) as thread:
        child = thread.submit(start).result()
    with child:
        time.sleep(0.2)
        assert child.status is None
    assert child.status == -signal.SIGKILL


def test_a_child_that_hangs_in_native_code_ends_with_its_killed_parent():
    with Child(children.parent_of_a_hung_child) as parent:
        hung = psutil.Process(parent.receive(PATIENCE))
        assert Path(f"/proc/{hung.pid}/oom_score_adj").read_text() == "1000\n"
        os.kill(parent.pid, signal.SIGKILL)
        wait_for(lambda: not running(hung), "the child to end")
