import keras
import numpy as np
import pytest
from keras import ops

from dopamine_like import backend
from dopamine_like.losses import q_learning


def array(values):
    return ops.convert_to_tensor(values, "float32")


def gradient(function, values):
    variable = keras.Variable(np.float32(values))

    def differentiate():
        return backend.gradients(lambda: (ops.sum(function(1 * variable)), None), [variable])[0]

    return backend.compile_function(differentiate, writes=[variable])()[0].tolist()


NEXT_Q = [[1, 4, 2], [8, 0, 3]]


def test_q_learning_bootstraps_from_the_best_next_value():
    target = q_learning.td_target(array([1, 2]), array([0.5, 0]), array(NEXT_Q), array(NEXT_Q))
    assert np.array(target).tolist() == [3, 2]


def test_double_q_learning_chooses_with_one_network_and_values_with_the_other():
    online = array([[0, 1, 9], [0, 7, 1]])
    target = q_learning.td_target(array([1, 2]), array([0.5, 0.5]), array(NEXT_Q), online)
    assert np.array(target).tolist() == [2, 2]


def test_no_gradient_flows_through_the_target():
    def target(next_q):
        return q_learning.td_target(array([1, 2]), array([1, 1]), next_q, next_q)

    assert gradient(target, NEXT_Q) == [[0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("clip", "losses", "slopes"),
    [
        (1.0, [0, 0.125, 0.5, 1.5, 2.5], [0, 0.5, 1, 1, -1]),
        (2.0, [0, 0.125, 0.5, 2, 4], [0, 0.5, 1, 2, -2]),
        (None, [0, 0.125, 0.5, 2, 4.5], [0, 0.5, 1, 2, -3]),
    ],
)
def test_error_clipping_bounds_the_gradient_of_each_sample(clip, losses, slopes):
    errors = [0, 0.5, 1, 2, -3]
    assert np.array(q_learning.clipped_error_loss(array(errors), clip)).tolist() == losses
    assert gradient(lambda error: q_learning.clipped_error_loss(error, clip), errors) == slopes
