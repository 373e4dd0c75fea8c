import json
import shutil

import pytest

from stereonav.cli import main
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes import find_episodes, open_episode
from stereonav.sim.expert import Expert
from tests.sim.brackets import Beeline, run_baseline

SHORT = ("--episodes", "2", "--max-steps", "2")


@pytest.fixture(scope="module")
def bundle(tiny_bundle, tmp_path_factory):
    return str(shutil.copytree(tiny_bundle, tmp_path_factory.mktemp("eval") / "bundle"))


@pytest.mark.parametrize("seed", range(2))
def test_through_the_navigator_the_expert_arrives_and_a_beeline_hits_a_crate(seed):
    expert, beeline = run_baseline(Expert, seed), run_baseline(Beeline, seed)
    assert (expert.sr, expert.collisions) == (1, 0)
    assert (beeline.sr, beeline.collisions) == (0, 1)


def test_json_is_one_object_and_the_same_every_time(bundle, capsys):
    results = []
    for _ in range(2):
        assert main(["eval", bundle, *SHORT, "--seed", "7", "--json"]) == 0
        results.append(json.loads(capsys.readouterr().out))
    result = results[0]
    assert result == results[1]
    assert (result["episodes"], [room["seed"] for room in result["rooms"]]) == (2, [7, 8])
    assert (result["sr"], result["spl"], result["osr"]) == (0, 0, 0)
    assert result["intervals"]["ne"][0] <= result["ne"] <= result["intervals"]["ne"][1]
    assert 0 < result["waiting"] <= 1


def test_two_precisions_are_compared_and_recorded_without_the_marker(bundle, tmp_path, capsys):
    options = ["--precision", "fp32", "--compare", "fp16", "--no-marker", "--record", str(tmp_path)]
    assert main(["eval", bundle, *SHORT, *options]) == 0
    assert "fp16 - fp32" in capsys.readouterr().out
    episodes = [open_episode(path) for path in find_episodes(tmp_path)]
    assert sorted(episode.log.header.precision for episode in episodes) == ["fp16", "fp16", "fp32", "fp32"]
    assert not any((eye == (255, 0, 0)).all(2).any() for episode in episodes for eye in episode.pair(0))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--seed", "-1"], "--seed"),
        (["--seed", str(1 << 32)], "--seed"),
        (["--precision", "fp32", "--compare", "fp32"], "both runs"),
    ],
)
def test_what_cannot_be_measured_is_refused(bundle, capsys, options, cause):
    assert main(["eval", bundle, *SHORT, *options]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("option", ["--height=-2", "--blur=nan", "--episodes=0", "--episodes=many"])
def test_options_out_of_range_are_named(capsys, option):
    with pytest.raises(SystemExit):
        main(["eval", "bundle", option])
    assert option.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (RuntimeError, 1)])
def test_an_interruption_or_a_crash_is_not_scored_as_a_failure(bundle, capsys, monkeypatch, error, status):
    def decide(self, step):
        raise error

    monkeypatch.setattr(Policy, "decide", decide)
    assert main(["eval", bundle, *SHORT]) == status
    assert capsys.readouterr().out == ""
