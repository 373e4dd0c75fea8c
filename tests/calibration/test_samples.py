import json

import numpy as np
import pytest

from stereonav.calibration.samples import Tour, Visit, choose_visits, count
from stereonav.errors import InputError
from stereonav.policy.policy import Policy
from stereonav.runtime.episodes import open_episode
from tests.calibration.footage import INSTRUCTION, write_episode


def test_one_episode_holds_out_its_last_third(footage):
    (seen,), (held_out,) = choose_visits(footage, INSTRUCTION, 96)
    assert (seen.steps, held_out.steps) == (list(range(9)), [9, 10, 11, 12])


def test_a_data_set_holds_out_whole_episodes_and_is_read_only_in_part(tmp_path):
    lines = [{"video": f"e{n}", "instructions": [f"Go to door {n}."], "actions": [-1] * 6} for n in range(9)]
    for line in lines:
        write_episode(tmp_path / line["video"], 6)
    (tmp_path / "summary.json").write_text("\n".join(map(json.dumps, lines)))
    seen, held_out = choose_visits(tmp_path, None, 24)
    assert (count(seen), count(held_out), len(seen), len(held_out)) == (16, 8, 4, 2)
    assert len({visit.episode.path for visit in seen + held_out}) == 6
    assert all(visit.instruction == f"Go to door {visit.episode.path.name[1]}." for visit in seen + held_out)
    assert seen[0].steps[0] == 0, "the sentence for no history has to be seen too"


@pytest.mark.parametrize("lengths", [(12,), (11, 1), (1, 11), (3, 3, 3, 3), (7, 7)])
def test_twelve_frames_are_enough_and_none_held_out_is_seen(tmp_path, lengths):
    for number, length in enumerate(lengths):
        write_episode(tmp_path / str(number), length)
    seen, held_out = choose_visits(tmp_path, INSTRUCTION, 96)
    assert count(seen) >= 8 and count(held_out) >= 4
    touched = {(visit.episode.path, step) for visit in seen for step in range(visit.steps[-1] + 1)}
    assert touched.isdisjoint((visit.episode.path, step) for visit in held_out for step in visit.steps)


def test_too_little_is_refused_with_the_amount_needed(tmp_path, footage):
    with pytest.raises(InputError, match=r"at least 12 frames.*has 5; add 7 more"):
        choose_visits(write_episode(tmp_path / "short", 5), INSTRUCTION, 96)
    with pytest.raises(InputError, match="--decisions is 11"):
        choose_visits(footage, INSTRUCTION, 11)


def test_a_missing_instruction_is_asked_for(footage):
    with pytest.raises(InputError, match="give --instruction"):
        choose_visits(footage, None, 96)


def test_a_tour_keeps_only_the_history_of_the_episode_it_goes_on_with(tiny_bundle, footage, tmp_path):
    first, second = open_episode(footage), open_episode(write_episode(tmp_path, 5))
    stops = [(first, 2), (first, 4), (second, 4), (second, 1)]
    visits = [Visit(episode, INSTRUCTION, [step]) for episode, step in stops]
    with Policy(tiny_bundle) as policy:
        kinds, prefetch = [], policy.prefetch
        policy.prefetch = lambda step: kinds.append(prefetch(step)) or kinds[-1]
        tour = Tour(policy)
        toured = [policy.decide() for visit in visits for _ in tour.ready_to_decide([visit], "")]
        assert kinds.count("semantic") == 2 + 1 + 4 + 1
        for visit, decision in zip(visits, toured, strict=True):
            next(Tour(policy).ready_to_decide([visit], ""))
            np.testing.assert_allclose(decision.probabilities, policy.decide().probabilities, atol=1e-5)
