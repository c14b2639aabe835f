"""The rules that learn without replay, against numbers worked by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from test_losses import array, gradient

from dopamine_like.losses import rollouts

# Q at three states in a row, [T + 1, A, 1]. Actions 0, 1 and then 0 are taken.
Q = np.float32([[1, 2], [4, 8], [16, 32]])[:, :, None]


def rollout(goes_on=(1, 0), discount=(0.5, 0.5), illegal=None):
    illegal = None if illegal is None else ops.convert_to_tensor(np.array(illegal, bool))
    actions = ops.convert_to_tensor(np.int32([0, 1, 0]))
    return rollouts.Rollout(actions, array([1, 3]), array(discount), array(goes_on), illegal)


@pytest.mark.parametrize(
    ("rule", "changes", "targets"),
    [
        (rollouts.OneStepQ, {}, [1 + 8 / 2, 3 + 32 / 2]),
        (rollouts.OneStepSarsa, {}, [1 + 8 / 2, 3 + 16 / 2]),
        (rollouts.NStepQ, {}, [1 + 19 / 2, 3 + 32 / 2]),
        (rollouts.NStepQ, {"discount": (0.5, 0)}, [1 + 3 / 2, 3]),
        (rollouts.NStepQ, {"goes_on": (0, 0)}, [1 + 8 / 2, 3 + 32 / 2]),
        (rollouts.OneStepQ, {"illegal": [[0, 0], [0, 0], [0, 1]]}, [1 + 8 / 2, 3 + 16 / 2]),
    ],
)
def test_each_value_moves_towards_its_target_and_no_target_moves(rule, changes, targets):
    found = gradient(lambda q: rule().loss(q[:-1], q[1:], rollout(**changes))[0], Q)
    assert np.squeeze(found).tolist() == [[1 - targets[0], 0], [0, 8 - targets[1]], [0, 0]]


def actor_critic_gradient(rule, outputs, **changes):
    """Each row of `outputs` is two logits and V."""
    outputs = np.float32(outputs)[:, :, None]
    return np.squeeze(gradient(lambda x: rule.loss(x[:-1], x[1:], rollout(**changes))[0], outputs))


def test_the_policy_gradient_is_by_n_step_advantages_and_leaves_the_critic_alone():
    found = actor_critic_gradient(rollouts.ActorCritic(0, 0), [[0, 0, 1], [0, 0, 2], [0, 0, 8]])
    first, second = 1 + 7 / 2 - 1, 3 + 8 / 2 - 2
    expected = [[-first / 2, first / 2, 0], [second / 2, -second / 2, 0], [0, 0, 0]]
    assert found == pytest.approx(np.array(expected))


def test_the_critic_has_its_cost():
    found = actor_critic_gradient(rollouts.ActorCritic(0, 0.25), [[0, 0, 1], [0, 0, 2], [0, 0, 8]])
    assert found[:, 2] == pytest.approx([-3.5 / 2, -5 / 2, 0])


def test_with_no_advantage_a_step_raises_the_entropy():
    found = actor_critic_gradient(rollouts.ActorCritic(1, 0), [[2, 0, 4.5], [0, 0, 7], [0, 0, 8]])
    likelier = 1 / (1 + math.exp(-2))
    slope = 2 * likelier * (1 - likelier)
    assert found[0] == pytest.approx([slope, -slope, 0], abs=1e-6)


def test_an_illegal_action_has_no_share_in_the_policy():
    outputs, illegal = [[0, 5, 1], [0, 0, 2], [0, 0, 8]], [[0, 1], [0, 0], [0, 0]]
    assert not actor_critic_gradient(rollouts.ActorCritic(1, 0), outputs, illegal=illegal)[0].any()


@given(
    st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=1, max_size=6), st.floats(0, 1)
)
def test_the_lambda_return_is_the_weighted_mean_of_the_n_step_returns(steps, decay):
    (rewards, values), count = np.array(steps).T, len(steps)
    n_step = np.cumsum(rewards * 0.9 ** np.arange(count)) + 0.9 ** np.arange(1, count + 1) * values
    shares = decay ** np.arange(count) * np.append(np.full(count - 1, 1 - decay), 1)
    found = rollouts.lambda_returns(rewards, np.full(count, 0.9), values, np.full(count, decay))
    assert found[0] == pytest.approx(shares.dot(n_step), abs=1e-9)
