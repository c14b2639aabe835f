"""A built network, as the actor and the learner use it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from dopamine_like import backend
from dopamine_like.interfaces import Spec
from dopamine_like.networks import inputs, noisy, patches
from dopamine_like.networks.q_network import Parts

# The random inputs of one pass through the head: "noise" and "quantiles", as far as it takes any.
Draw = dict[str, Any]

# The reference costs about five samples, so a smaller batch is quicker on the dense kernels.
_LEAST_SPARSE_BATCH = 8


class QFunction:
    """Maps stacks of observations to features, and features to outputs [M, A, Z].

    Args:
        sparse: Use the sparse kernels if they can run this network.

    Attributes:
        penalties: What the torso's regularisers and `add_loss` gave in the last training pass.
    """

    def __init__(self, parts: Parts, spec: Spec, precision: str, sparse: bool = False) -> None:
        self.parts, self.spec, self.precision = parts, spec, precision
        layers = [part for part in (parts.torso, parts.core, parts.head) if part is not None]
        self.weights = [weight for layer in layers for weight in layer.weights]
        self.variables = [variable for layer in layers for variable in layer.variables]
        self.trainable_variables = [v for layer in layers for v in layer.trainable_variables]
        self.penalties: list[Any] = []
        has_kernels = any(len(weight.shape) > 2 for weight in self.weights)
        products = patches.as_products(parts.torso) if has_kernels else None
        self._torso, self.is_convolutional = products or parts.torso, has_kernels and not products
        frame = _frame_of_bytes(spec) if sparse and self.is_convolutional else None
        self._sparse = frame and backend.sparse_form(parts.torso, frame)
        self.is_sparse = bool(self._sparse)
        self._sparse_head = (
            self._sparse.head(parts.head) if self._sparse and not parts.core else None
        )
        self.is_noisy = bool(parts.noise_sizes)
        self.memory_shape = (2, parts.core.units if parts.core else 0)
        self.is_recurrent = parts.core is not None
        self._encode = backend.fuse(functools.partial(inputs.encode, spec=spec, dtype=precision))

    def features(self, stacks: Any, training: bool = False) -> Any:
        """Maps [M, S, ...] to [M, F] through the torso alone."""
        if self._sparse and _can_share(stacks):
            features = self._sparse.features(stacks, training)
        else:
            torso = functools.partial(self._torso, training=training)
            if self.is_convolutional and stacks.shape[0] == 1 and not self._adds_losses(training):
                # For one image, oneDNN on AVX2 falls back to a convolution 200 times slower.
                torso = backend.fuse(torso)
            features = torso(self._encode(stacks))
        if training:
            self.penalties = self.parts.torso.losses
        return features

    def lone_features(self, stacks: Any, training: bool = False) -> Any:
        """As `features`, for a pass that has no other beside it to keep the second core busy."""
        features = functools.partial(self.features, training=training)
        # A layer with state, such as a batch norm, must see the whole batch in training.
        has_state = training and len(self.variables) > len(self.trainable_variables)
        if has_state or self._adds_losses(training) or self._sparse or not self.is_convolutional:
            return features(stacks)
        return backend.in_lanes(features, stacks)

    def unroll(
        self, stacks: Any, first: Any, memory: Any, training: bool = False
    ) -> tuple[Any, Any]:
        """Maps [B, T, S, ...] to [B, T, F] through the torso and any core; also returns memory."""
        batch, time, *stack = stacks.shape
        states = ops.reshape(stacks, (batch * time, *stack))
        features = ops.reshape(self.features(states, training), (batch, time, -1))
        if self.parts.core is None:
            return features, memory
        product = self._sparse.product if self._sparse and _can_share(states) else ops.matmul
        return self.parts.core(features, first, memory, product=product)

    def outputs(self, features: Any, draw: Draw) -> Any:
        arguments = [features]
        if "quantiles" in draw:
            arguments.append(draw["quantiles"])
        if self.is_noisy:
            ends = np.cumsum(self.parts.noise_sizes).tolist()
            arguments += [draw["noise"][:, a:b] for a, b in zip([0, *ends], ends, strict=False)]
        if self._sparse_head and _can_share(features):
            return self._sparse_head(arguments)
        return self.parts.head(arguments)

    def draw(
        self, rng: np.random.Generator, passes: tuple[int, ...], rows: int, quantiles: int
    ) -> Draw:
        """Draws on the host, so that backends agree. `passes` gives the leading axes."""
        draw = {}
        if self.is_noisy:
            draw["noise"] = noisy.draw_noise(rng, (*passes, 1, sum(self.parts.noise_sizes)))
        if quantiles:
            draw["quantiles"] = rng.random((*passes, rows, quantiles), np.float32)
        return draw

    def follower_of(self, source: "QFunction") -> Callable[[], None]:
        """Returns a function that copies the weights of `source` into this network."""

        def copy() -> None:
            for mine, theirs in zip(self.weights, source.weights, strict=True):
                mine.assign(ops.copy(theirs.value))

        return backend.compile_function(copy, reads=source.variables, writes=self.weights)

    def _adds_losses(self, training: bool) -> bool:
        return training and _may_add_losses(self.parts.torso)


def _can_share(batch: Any) -> bool:
    return batch.shape[0] >= _LEAST_SPARSE_BATCH


def _may_add_losses(layer: Any) -> bool:
    """Any layer of the user's own may call `add_loss`."""
    is_known = type(layer).__module__.startswith(("keras.", "dopamine_like."))
    inner = getattr(layer, "layers", [])
    return bool(layer.activity_regularizer) or not is_known or any(map(_may_add_losses, inner))


def _frame_of_bytes(spec: Spec) -> tuple[np.ndarray, float] | None:
    """Says where a network puts each byte of a frame, if it only scales them."""
    part = spec.parts[0]
    if spec.packed or not part.is_pixels or np.ndim(part.scale) or np.any(part.offset):
        return None
    planes = np.arange(part.stop).reshape(-1, *part.shape[part.leading_axes :])
    return np.moveaxis(planes, 0, 2).reshape(part.grid_shape), part.scale
