import errno
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from stereonav.actions import Action
from stereonav.cli import main
from stereonav.errors import NonFiniteError
from stereonav.policy.decision import Decision
from stereonav.server import archive
from stereonav.server.protocol import write_reply
from stereonav.server.web import listen
from tests.server.client import request_for, saved, serving
from tests.server.conftest import KEPT, random_frames

DEPTH = {"output_depth": True}


def words(decision):
    return ",".join(action.text for action in decision.actions)


def assert_same(reply, decision, entry=0):
    """Depth passes through the language model, so it shows a wrong history that leaves the plan alone."""
    assert reply["action"][entry] == words(decision)
    np.testing.assert_allclose(reply["depth"][entry].numpy(), decision.depth, rtol=1e-5)


def test_health(client):
    status, body = client.send("GET", "/health")
    assert (status, json.loads(body)) == (200, {"status": "ok", "device": "onnxruntime fp32"})


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_episode_gets_the_policys_decisions(client, alone, dtype):
    frames = random_frames(0, 17)
    for step in range(0, len(frames), 4):
        request, expected = request_for("Go.", frames[: step + 1], dtype), alone("Go.", frames[: step + 1])
        nothing = dict.fromkeys(("depth", "left_point", "right_point"))
        assert client.ask(request) == {"action": [words(expected)], **nothing}
        reply = client.ask(request | DEPTH)
        assert (reply["depth"].shape, reply["depth"].dtype) == ((1, 64, 64), torch.float32)
        assert_same(reply, expected)


def test_the_comparison_would_notice_another_history_or_iteration_count(client, alone):
    frames = random_frames(1, 4)
    reply = client.ask(request_for("Go.", frames) | DEPTH)
    for other in (alone("Go.", frames, history=[1, 0, 2]), alone("Go.", frames, iterations=7)):
        with pytest.raises(AssertionError):
            assert_same(reply, other)


def test_padding_is_told_by_the_right_eye_wherever_it_stands(client, alone):
    frames = random_frames(2, 5)
    frames[1][1], frames[2][0], frames[4][1] = 0, 0, 0
    assert_same(client.ask(request_for("Go.", frames) | DEPTH), alone("Go.", frames, history=[0, 2, 3]))


def test_a_robot_that_stands_still_sends_one_frame_many_times(client, alone):
    frames = random_frames(3, 1) * 6
    for count in (6, 1, 3):
        assert_same(client.ask(request_for("Go.", frames[:count]) | DEPTH), alone("Go.", frames[:count]))


def test_a_batch_is_answered_entry_by_entry(client, alone):
    episodes = [("Go.", random_frames(4, 3)), ("Turn round.", random_frames(5, 10))]
    first, second = (request_for(*episode) for episode in episodes)
    both = {key: torch.cat([first[key], second[key]]) for key in first if torch.is_tensor(first[key])}
    reply = client.ask(first | both | DEPTH | {"instruction": ["Go.", "Turn round."]})
    for entry, episode in enumerate(episodes):
        assert_same(reply, alone(*episode), entry)


def test_clients_at_once_do_not_mix(client, alone):
    # Two of them see the same frames, as two of R2R's instructions for one path do.
    episodes = [(f"Go to room {number}.", random_frames(10 + number // 2 * 2, 13)) for number in range(4)]
    steps = range(1, 14, 4)

    def walk(episode):
        return [client.ask(request_for(episode[0], episode[1][:count]) | DEPTH) for count in steps]

    with ThreadPoolExecutor(len(episodes)) as clients:
        walks = list(clients.map(walk, episodes))
    for (instruction, frames), replies in zip(episodes, walks, strict=True):
        for count, reply in zip(steps, replies, strict=True):
            assert_same(reply, alone(instruction, frames[:count]))


def test_a_frame_is_encoded_once_and_few_are_kept(client, served, monkeypatch):
    encoded, read = [], served.runner.frames.get
    monkeypatch.setattr(served.runner.frames, "get", lambda slot: encoded.append(slot) or read(slot))
    frames = random_frames(20, 13)
    counts = []
    for instruction, count in (("Go.", 1), ("Go.", 5), ("Go.", 9), ("Stop.", 9), ("Go.", 13)):
        client.ask(request_for(instruction, frames[:count]))
        counts.append(len(encoded))
    assert counts == [1, 5, 9, 9, 12]
    client.ask(request_for("Go.", random_frames(21, 9)))
    assert (len(encoded), served._count) == (21, KEPT)


@pytest.mark.parametrize(
    ("method", "error", "reason"),
    [
        ("add", OSError(errno.ENOSPC, "No space"), "No space; free some space there, and in TMPDIR"),
        ("decide", NonFiniteError("NaN"), "NaN"),
    ],
)
def test_the_server_lives_through_a_failure_and_reuses_nothing_wrong(
    client, served, alone, monkeypatch, method, error, reason
):
    old, new = random_frames(30, 9), random_frames(len(method), 9)
    client.ask(request_for("Go.", old))
    real = getattr(served, method)

    def fail(*arguments, **options):
        real(*arguments, **options)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(served, method, fail)
        status, body = client.send("POST", "/inference", saved(request_for("Go.", new)))
    assert (status, json.loads(body)) == (500, {"error": reason})
    for frames in (old, new):
        assert_same(client.ask(request_for("Go.", frames) | DEPTH), alone("Go.", frames))


def test_a_port_in_use_is_named_before_the_engines_load(tiny_bundle, capsys):
    with listen("127.0.0.1", 0) as taken:
        assert main(["serve", str(tiny_bundle), "--port", str(taken.getsockname()[1])]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "already in use" in line and "--port" in line


def test_a_baseline_in_millimetres_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(["serve", "bundle", "--baseline", "63"])
    assert "in metres" in capsys.readouterr().err


@pytest.mark.slow
def test_the_command(tiny_bundle, alone):
    frames = random_frames(40, 5)
    with serving(
        tiny_bundle, "--backend", "onnxruntime", "--precision", "fp32", "--baseline", "0.063"
    ) as client:
        assert_same(client.ask(request_for("Go.", frames) | DEPTH), alone("Go.", frames, baseline=0.063))


def test_a_plan_is_joined_by_bare_commas():
    plan = Decision(0, [], [Action.FORWARD, Action.RIGHT, Action.LEFT, Action.STOP], np.eye(4))
    assert archive.load(write_reply([plan]))["action"] == ["move forward,turn right,turn left,stop here"]
