"""Makes layers that share a network's initialisation and precision."""

import dataclasses
import math
from typing import Any, Literal

import keras

Initializer = Literal["fan_in_uniform", "glorot_uniform", "he_uniform"]


@dataclasses.dataclass(frozen=True)
class Layers:
    """Applies new layers to symbolic tensors.

    Attributes:
        initializer: 'fan_in_uniform' is DeepMind's: weights and biases from U(±1/√fan_in).
            The others are Keras's, with zero biases.
        precision: That of hidden layers. Their weights stay float32.
    """

    initializer: Initializer
    precision: str

    def convolution(self, x: Any, filters: int, size: int, stride: int, padding: str) -> Any:
        return keras.layers.Conv2D(
            filters,
            size,
            stride,
            padding,
            data_format="channels_last",
            activation="relu",
            dtype=self._hidden_dtype,
            **self._initializers(fan_in=size * size * x.shape[-1]),
        )(x)

    def crop(self, x: Any, margins: tuple[tuple[int, int], tuple[int, int]]) -> Any:
        return keras.layers.Cropping2D(margins, "channels_last", dtype=self._hidden_dtype)(x)

    def rescale(self, x: Any, gain: float, centre: float) -> Any:
        return keras.layers.Rescaling(gain, -gain * centre, dtype=self._hidden_dtype)(x)

    def flatten(self, x: Any) -> Any:
        return keras.layers.Flatten("channels_last", dtype=self._hidden_dtype)(x)

    def hidden(self, x: Any, units: int) -> Any:
        return self._dense(x, units, "relu", self._hidden_dtype)

    def output(self, x: Any, units: int) -> Any:
        return self._dense(x, units, None, "float32")

    @property
    def _hidden_dtype(self) -> str:
        return "mixed_bfloat16" if self.precision == "bfloat16" else "float32"

    def _dense(self, x: Any, units: int, activation: str | None, dtype: str) -> Any:
        initializers = self._initializers(fan_in=x.shape[-1])
        return keras.layers.Dense(units, activation, dtype=dtype, **initializers)(x)

    def _initializers(self, fan_in: int) -> dict[str, Any]:
        if self.initializer != "fan_in_uniform":
            return {"kernel_initializer": self.initializer}
        bound = 1 / math.sqrt(fan_in)
        # One initializer object would give both the same numbers.
        return {
            "kernel_initializer": keras.initializers.RandomUniform(-bound, bound),
            "bias_initializer": keras.initializers.RandomUniform(-bound, bound),
        }
