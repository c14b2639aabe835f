import keras
import numpy as np
import pytest
from helpers import configured

from dopamine_like.agents import DQNAgent
from dopamine_like.backend import hardware
from dopamine_like.errors import UserError
from dopamine_like.interfaces import Spec
from dopamine_like.networks import heads, inputs

SCREEN = Spec((84, 84), "uint8", 6)
VECTOR = Spec((4,), "float32", 2)


def model(*bindings, spec=SCREEN, preset="nature_dqn", seed=0):
    with configured(*bindings, gin_files=[preset]):
        return DQNAgent(spec, seed).online.model


@pytest.mark.parametrize(
    ("preset", "size"), [("nature_dqn", 1_684_128), ("dopamine_dqn", 4_043_424)]
)
def test_networks_have_the_published_number_of_weights(preset, size):
    assert model(preset=preset).count_params() == size + 513 * 6


def test_nature_draws_weights_and_biases_within_one_over_root_fan_in():
    found = model().get_weights()
    for kernel, bias, fan_in in zip(
        found[::2], found[1::2], [256, 512, 576, 3136, 512], strict=True
    ):
        bound = 1 / np.sqrt(fan_in)
        assert kernel.std() == pytest.approx(bound / np.sqrt(3), rel=0.03)
        assert 0.99 * bound < np.abs(kernel).max() <= bound * 1.000001
        assert 0.4 * bound < np.abs(bias).max() <= bound * 1.000001
        assert not np.array_equal(bias, kernel.ravel()[: len(bias)])


def test_the_seed_alone_fixes_the_weights():
    first, again, other = (model(spec=VECTOR, seed=seed).get_weights() for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[0], other[0])


def test_dueling_subtracts_each_states_own_mean_advantage():
    q = heads.combine_streams(np.float32([[0], [1]]), np.float32([[0, 2], [10, 30]]))
    assert np.array(q).tolist() == [[-1, 1], [-9, 11]]


def test_pixels_are_scaled_and_the_stack_becomes_the_channels():
    stacks = np.random.default_rng(0).integers(256, size=(2, 4, 5, 3), dtype=np.uint8)
    encoded = inputs.encode(stacks, Spec((5, 3), "uint8", 2), "float32")
    np.testing.assert_allclose(encoded, stacks.transpose(0, 2, 3, 1) / 255, rtol=1e-6)
    with pytest.raises(ValueError, match="shape"):
        inputs.encode(stacks.transpose(0, 2, 3, 1), Spec((5, 3), "uint8", 2), "float32")


def test_vectors_are_not_scaled():
    encoded = inputs.encode(np.uint8([[[1, 200], [3, 4]]]), Spec((2,), "uint8", 2), "float32")
    assert np.array(encoded).tolist() == [[1, 200, 3, 4]]


@pytest.mark.parametrize(
    ("spec", "native", "hidden"),
    [(SCREEN, True, "bfloat16"), (SCREEN, False, "float32"), (VECTOR, True, "float32")],
)
def test_auto_precision_is_bfloat16_only_for_pixels_on_native_hardware(
    monkeypatch, spec, native, hidden
):
    card = hardware.Accelerator("card", 10**9, has_bfloat16=native)
    monkeypatch.setattr("dopamine_like.backend.accelerator", lambda: card)
    *layers, output = [layer for layer in model(spec=spec).layers if layer.weights]
    assert {layer.compute_dtype for layer in layers} == {hidden}
    assert output.compute_dtype == "float32"
    assert {weight.dtype for layer in layers for weight in layer.weights} == {"float32"}


def test_a_network_with_the_wrong_output_is_refused():
    def network(input_shape, num_actions, precision):
        return keras.Sequential([keras.layers.Dense(num_actions + 1)])

    with pytest.raises(UserError, match="one for each action"):
        DQNAgent(VECTOR, 0, network=network)
