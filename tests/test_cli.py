import json
import os
import shutil
import subprocess
import sys

import pytest

from stereonav.cli import COMMANDS, main
from stereonav.runtime.episodes.recorder import Recorder
from tests.reference import reference


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    root = tmp_path_factory.mktemp("episode")
    reference.write_episode(root)
    return str(root)


def test_build_then_replay_needs_no_torch(tiny_bundle, episode, tmp_path):
    bundle = str(shutil.copytree(tiny_bundle, tmp_path / "bundle"))
    script = "import sys; from stereonav.cli import main; sys.exit(main() or 'torch' in sys.modules)"

    def run(*arguments):
        command = [sys.executable, "-c", script, *arguments, "--backend", "onnxruntime"]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    run("build", bundle)
    done = run("replay", bundle, episode, "--instruction", "Go.", "--json")
    decisions = [json.loads(line) for line in done.stdout.splitlines()]
    assert [decision["step"] for decision in decisions] == [0, 4, 8, 12]
    assert list(decisions[3]) == ["step", "history", "actions", "probabilities"]
    assert decisions[3]["history"] == [0, 1, 3, 4, 6, 7, 9, 10]
    assert "onnxruntime in fp" in done.stderr


def test_replay_every_n_frames_in_words(tiny_bundle, episode, capsys):
    assert main(["replay", str(tiny_bundle), episode, "--instruction", "Go.", "--every", "6"]) == 0
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "step 0",
        "step 6",
        "step 12",
    ]


def test_a_recording_without_frames_does_not_replay_as_a_success(tiny_bundle, tmp_path, capsys):
    assert main(["replay", str(tiny_bundle), str(Recorder(tmp_path).folder), "--instruction", "Go."]) == 1
    assert "ended before its first frame" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "--instruction"), (["--instruction", "go " * 999], "too long")]
)
def test_an_error_is_one_line(tiny_bundle, episode, capsys, arguments, message):
    assert main(["replay", str(tiny_bundle), episode, *arguments]) == 1
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and message in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay {episode} {bundle}", "swap the two arguments"),
        ("calibrate {episode} {bundle}", "swap the two arguments"),
        ("navigate " + "Go" * 200 + " {bundle} --robot sim", "swap the two arguments"),
        ("build {bundle}/manifest.json", "but {bundle} is; name that folder"),
        ("eval {bundle.parent}", "but {bundle} is; name that folder"),
        ("bench {episode}/nothing", "does not exist; name a bundle"),
        ("build {episode}", "has no manifest.json"),
        ("eval {bundle} --record {bundle}/manifest.json", "not a folder); choose another with --record"),
    ],
    ids=lambda text: text[:30],
)
def test_a_slip_in_a_path_is_named(tiny_bundle, episode, capsys, line, message):
    places = {"bundle": tiny_bundle, "episode": episode}
    assert main([word.format(**places) for word in line.split()]) == 1
    assert message.format(**places) in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("replay bundle", "required: episode; see `stereonav replay --help`"),
        ("navigate bundle Go to the door --robot sim", "in quotes); see `stereonav navigate --help`"),
        ("build bundle --precision FP16 --fast", "unexpected '--fast'; see `stereonav build --help`"),
        ("walk", "see `stereonav --help`"),
    ],
)
def test_a_usage_error_is_one_line(capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    [said] = capsys.readouterr().err.splitlines()
    assert said.endswith(message)


@pytest.mark.parametrize(
    ("arguments", "text"), [([], "stereonav demo"), (["--version"], "stereonav-edge 0.")]
)
def test_no_command_is_needed_to_ask(capsys, arguments, text):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    assert text in capsys.readouterr().out


def test_a_missing_extra_is_installed_by_this_python(tiny_bundle, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "flask", None)
    monkeypatch.delitem(sys.modules, "stereonav.server.web", raising=False)
    assert main(["serve", str(tiny_bundle)]) == 1
    assert capsys.readouterr().err.endswith(" -m pip install 'stereonav-edge[serve]'\n")


def test_any_other_file_error_has_a_next_step(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("stereonav.cli.build.open_bundle", lambda path: path.read_bytes())
    assert main(["build", str(tmp_path)]) == 1
    assert capsys.readouterr().err == f"stereonav: {tmp_path}: Is a directory; check the path\n"


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_named(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    full = "stereonav: No space left on device; free some space there, and in TMPDIR\n"
    for handle, expected in ((writer, ""), (os.open("/dev/full", os.O_WRONLY), full)):
        command = [sys.executable, "-m", "stereonav", "--help"]
        done = subprocess.run(command, stdout=handle, stderr=subprocess.PIPE, text=True)
        os.close(handle)
        assert (done.returncode, done.stderr) == (1, expected)


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from stereonav.cli import _parser; print(_parser().format_help());"
        "assert not {'numpy', 'pydantic', 'torch', 'numba'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert all(command in done.stdout for command in COMMANDS)
