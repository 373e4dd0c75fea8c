import errno
import json
import math
import os
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from stereonav.actions import Action
from stereonav.errors import InputError
from stereonav.runtime.episodes import find_episodes, open_episode
from stereonav.runtime.episodes.recorder import Recorder, Recordings, new_folder
from stereonav.runtime.events import ActionDone, Decided, Ended, FrameTaken, Held, Released, Sampled, Started
from stereonav.runtime.interfaces import Calibration, Capture, Pose, Velocity
from stereonav.runtime.settings import Settings

FORMAT_1 = Path(__file__).parent / "recording_format_1"
FORMAT_2 = Path(__file__).parent / "recording_format_2"
LENS = Calibration(12, 6, 7.0, 7.0, 6.0, 3.0, 0.12, 1.33)
INSTRUCTION = 'Pass the "café"\nand stop.'


def frame(step, size=8):
    return np.random.default_rng(step).integers(0, 256, (2, size, size, 3), np.uint8)


def events(steps=3, size=8):
    yield Started(0.0, INSTRUCTION, (3.0, -1.0), Pose(5.0, 6.0, 0.5), False)
    for step in range(steps):
        yield FrameTaken(step, step, frame(step, size), Pose(step / 4, 0, 0), (3 - step / 4, -1.0))
        if step % 2 == 0:
            decision = SimpleNamespace(
                step=step,
                history=list(range(step)),
                actions=[Action.FORWARD, Action.STOP],
                probabilities=np.array([[0, 1, 0, 0], [0.5, 0.25, 0.125, 0.125]], np.float32),
                seconds=0.25,
            )
            yield Decided(step + 0.5, decision, step == 0, 0.5)
        yield ActionDone(step + 1, step, Action.FORWARD, Pose((step + 1) / 4, 0, 0))
    yield Ended(steps, "tilt", "the body leans 31°", Pose(steps / 4, 0, 0), steps, 2, 0.5)


def record(folder, **options):
    recorder = Recorder(
        folder, bundle=Path("bundle"), backend="onnxruntime", precision="fp32", notice="Demo."
    )
    for event in events(**options):
        recorder(event)
    return recorder


def assert_is_the_run(folder):
    episode = open_episode(folder)
    log = episode.log
    assert (len(episode), episode.instruction, log.start.target) == (3, INSTRUCTION, (3, -1))
    assert (log.header.bundle, log.header.precision, log.header.notice) == ("bundle", "fp32", "Demo.")
    assert [(d.step, d.history, d.adopted) for d in episode.decisions] == [(0, [], True), (2, [0, 1], False)]
    assert episode.decisions[1].actions == ["move forward", "stop here"]
    assert episode.decisions[1].probabilities[1] == [0.5, 0.25, 0.125, 0.125]
    assert [taken.pose[0] for taken in log.frames] == [0, 0.25, 0.5]
    assert [done.action for done in log.actions] == ["move forward"] * 3
    assert (log.ending.cause, log.ending.detail, log.ending.waited) == ("tilt", "the body leans 31°", 0.5)
    return episode


def test_a_run_reads_back_without_loss(tmp_path):
    assert record(tmp_path).failure is None
    episode = assert_is_the_run(tmp_path)
    assert all(np.array_equal(episode.pair(step), frame(step)) for step in range(3))
    assert sorted(file.name for file in (tmp_path / "rgb_right").iterdir()) == [
        "000.png",
        "001.png",
        "002.png",
    ]


def test_format_1_opens_for_ever():
    """Never regenerate this folder: it stands for the recordings that users already have."""
    assert assert_is_the_run(FORMAT_1).pair(2)[0].shape == (8, 8, 3)


def record_a_hold(folder):
    recorder = Recorder(
        folder, bundle="bundle", precision="fp32", notice="Demo.", bundle_sha256="ab12", settings=Settings()
    )
    start, *middle, end = events()
    bgra = np.broadcast_to(np.array([1, 2, 3, 255], np.uint8), (6, 12, 4))
    for event in (
        replace(start, command="typed", shadow=True, calibration=LENS),
        *middle,
        Held(2.5, "obstacle", "something is 0.40 m ahead", Pose(0.6, 0, 0), Capture(bgra, 2 * bgra, 9, None)),
        Released(2.6),
        Held(2.7, "stale-guard", "no frame yet", Pose(0.7, 0, 0), None),
        Sampled(2.8, Pose(0.7, 0, 0), 0.54, Velocity(0.25, 0, -0.1)),
        replace(end, distance=2.5),
    ):
        recorder(event)
    return folder


@pytest.mark.parametrize("folder", [record_a_hold, lambda _: FORMAT_2], ids=["new", "stored"])
def test_format_2_explains_a_stop(tmp_path, folder):
    """Never regenerate the stored one either."""
    episode = assert_is_the_run(folder(tmp_path))
    log = episode.log
    assert (log.header.bundle_sha256, log.header.settings["safety"]["max_tilt_degrees"]) == ("ab12", 20)
    assert "options" not in log.header.settings["robot"]
    assert (log.start.command, log.start.shadow, log.start.calibration) == ("typed", True, LENS)
    assert [(hold.time, hold.cause) for hold in log.holds] == [(2.5, "obstacle"), (2.7, "stale-guard")]
    assert [eye[5, 11].tolist() for eye in episode.hold_pair(log.holds[0])] == [[3, 2, 1], [6, 4, 2]]
    assert episode.hold_pair(log.holds[1]) is None
    assert [release.time for release in log.releases] == [2.6]
    assert [(sample.tilt, sample.velocity) for sample in log.samples] == [(0.54, (0.25, 0, -0.1))]
    assert log.ending.distance == 2.5


def test_a_goal_that_cannot_be_recorded_says_so_and_the_next_is_recorded(tmp_path, caplog):
    recordings = Recordings(parent := tmp_path / "runs", Recorder)
    parent.touch()
    for event in events():
        recordings(event)
    assert "cannot record in" in caplog.text
    parent.unlink()
    for event in (*events(), Ended(0.0, "cancelled", "", Pose(0, 0, 0), 0, 0, 0.0)):
        recordings(event)
    assert (open_episode(parent).path / "log.jsonl").read_text().count('"event": "end"') == 1


def test_another_run_is_never_overwritten(tmp_path):
    folders = [new_folder(tmp_path / "recordings") for _ in range(3)]
    for folder in folders:
        record(folder)
    assert find_episodes(tmp_path) == folders
    with pytest.raises(InputError, match="already holds an episode"):
        Recorder(folders[0])
    assert_is_the_run(folders[0])


def test_a_folder_that_cannot_be_made_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot record in"):
        Recorder(tmp_path / "file" / "run")


def test_a_fault_that_leaves_nan_reads_back(tmp_path):
    Recorder(tmp_path)(Ended(1.0, "odometry-jump", "", Pose(math.nan, 0, 0), 0, 0, 0.0))
    assert math.isnan(open_episode(tmp_path).log.ending.pose[0])


def test_a_log_cut_at_any_byte_opens(tmp_path):
    record(tmp_path)
    file = tmp_path / "log.jsonl"
    whole = file.read_bytes()
    lengths = []
    for size in range(whole.index(b"\n"), len(whole), 7):
        file.write_bytes(whole[:size])
        lengths.append(len(open_episode(tmp_path)))
    assert lengths == sorted(lengths)
    assert set(lengths) == {0, 1, 2, 3}


KILLED_AT_A_SYNC = """
import itertools, os, signal, sys
from tests.runtime.test_recording import Recorder, events

def run(folder, fatal):
    recorder, calls = Recorder(folder), itertools.count()
    os.fsync = lambda _: next(calls) == fatal and os.kill(os.getpid(), signal.SIGKILL)
    for event in events():
        if hasattr(event, "frame"):
            open(f"{folder}/begun", "w").write(str(event.step + 1))
        recorder(event)

for fatal in range(1, 15):
    if not os.fork():
        run(f"{sys.argv[1]}/{fatal}", fatal)
        os._exit(0)
    assert os.WTERMSIG(os.wait()[1]) == signal.SIGKILL
"""


def test_a_kill_at_any_write_loses_at_most_the_last_step(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_AT_A_SYNC, tmp_path], check=True, cwd=FORMAT_1.parents[2])
    folders = find_episodes(tmp_path)
    assert len(folders) == 14
    for folder in folders:
        episode = open_episode(folder)
        assert len(episode) >= int((folder / "begun").read_text()) - 1
        assert all(np.array_equal(episode.pair(step), frame(step)) for step in range(len(episode)))
        assert episode.log.ending is None


def test_a_full_disk_is_reported_and_what_was_saved_opens(tmp_path, monkeypatch, caplog):
    def sync(_):
        if (tmp_path / "rgb_left/002.png").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    failure = record(tmp_path, steps=5).failure
    assert "after 2 frames: the disk is full" in failure
    assert caplog.messages == [failure, failure]
    assert len(open_episode(tmp_path)) == 2


def test_a_write_that_the_kernel_cuts_short(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    recorder = Recorder(tmp_path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for event in events(steps=9):
            recorder(event)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "log.jsonl").stat().st_size == 1000
    assert f"after {len(open_episode(tmp_path))} frames: File too large" in recorder.failure


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 3', "has format 3 .* upgrade"),
        ('"event": "start"', "", "line 2: not JSON"),
        ('"step": 0', '"step": "x"', "line 3: frame.step"),
        ('"time": 1.0, "step": 1', '"time": 1.0, "step": 2', "line 6: frame 2 where frame 1 is due"),
    ],
)
def test_a_damaged_or_newer_log_is_named(tmp_path, old, new, message):
    file = shutil.copytree(FORMAT_1, tmp_path / "run") / "log.jsonl"
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        open_episode(tmp_path)


def test_a_log_from_windows_with_a_later_release_s_field(tmp_path):
    file = shutil.copytree(FORMAT_1, tmp_path / "run") / "log.jsonl"
    lines = [json.dumps(json.loads(line) | {"battery": 0.5}) for line in file.read_text().splitlines()]
    file.write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert_is_the_run(tmp_path)


def test_a_recording_that_has_lost_its_last_frame_says_so(tmp_path):
    for file in list(shutil.copytree(FORMAT_1, tmp_path / "run").glob("*/002.png")):
        file.unlink()
    with pytest.raises(InputError, match=r"frame 002 is missing .* copy the recording again"):
        open_episode(tmp_path)
