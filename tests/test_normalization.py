"""The statistics of Gymnasium's normalising wrappers are kept as weights are."""

import numpy as np
import pytest
from helpers import configured, started

from dopamine_like.environments import normalization
from dopamine_like.experiment import snapshots


def test_pooled_statistics_are_those_of_all_that_was_seen():
    with started("cue_envs:normalised_level", 5) as batch:
        levels = [e.unwrapped.observe()[0] for e in batch._simulator._environments]
        batch.step([0] * 5)
        [[count], [mean], [variance]] = normalization.pooled([batch.normalization])["normalization"]
    assert set(levels) == {100, 110}
    assert (count, mean) == pytest.approx((10, np.mean(levels)), rel=1e-3)
    assert variance == pytest.approx(np.var(levels), abs=1)  # Each copy starts from a weak prior.


@pytest.mark.parametrize("processes", [0, 2])
def test_normalised_environments_resume_exactly_in_any_processes(processes):
    name, actions = "cue_envs:normalised_throughout", [0, 1, 0]
    with (
        started(name, 3) as original,
        configured(f"GymEnvironment.processes = {processes}"),
        started(name, 3, seed=1) as resumed,
    ):
        original._simulator.steps_between_seeds = resumed._simulator.steps_between_seeds = 20
        for time in range(33):
            original.step(actions)
            if time == 25:
                original._reseed(np.array([False, True, False]))
        snapshots.put_back(resumed.state(), snapshots.take(original.state()), "original")
        np.testing.assert_equal(resumed.normalization.current, original.normalization.current)
        assert resumed.resume() == 0
        for _ in range(20):
            np.testing.assert_equal(original.step(actions)[:3], resumed.step(actions)[:3])
            np.testing.assert_equal(original.observation, resumed.observation)


def test_frozen_statistics_hold_through_resets_and_steps():
    with started("cue_envs:normalised_level", 4) as batch:
        table = {"normalization": np.array([[50.0], [105.0], [25.0]])}
        snapshots.put_back(batch.normalization.frozen_state(), table, "table")
        batch._reseed(np.ones(4, bool))
        seen = [batch.step([0] * 4).final_observation for _ in range(30)]
    assert np.unique(seen) == pytest.approx([-1, 1])
