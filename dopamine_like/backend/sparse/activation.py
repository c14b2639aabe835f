"""What follows a convolution's sums: the bias, any layer norm, and the ReLU.

These are not linear, so each listed pixel gets its own value back, goes through them, and becomes
a difference again. The reference's pixels come first, so a pixel's place is also the index of the
reference's pixel there.
"""

from typing import Any, NamedTuple

import numpy as np

from dopamine_like.backend.sparse.compiler import floats, helper
from dopamine_like.backend.sparse.rows import LINE, load, store, total, where_positive, zeros
from dopamine_like.backend.sparse.screens import Pixels


class Norm(NamedTuple):
    """A layer norm over the channels. Empty arrays stand for none."""

    gain: np.ndarray
    shift: np.ndarray
    epsilon: float


@helper
def activate(sums: Pixels, bias: np.ndarray, norm: Norm) -> Pixels:
    """Returns the layer's output. It leaves each pixel's own sums, with bias, in `sums`."""
    starts, places, z = sums
    channels, line = len(bias), zeros(LINE)
    y = floats(z.size)
    for listed in range(len(places)):
        at, usual, is_reference = listed * channels, places[listed] * channels, listed < starts[1]
        for c in range(0, channels, LINE):
            base = load(bias, c, line) if is_reference else load(z, usual + c, line)
            store(z, at + c, load(z, at + c, line) + base)
        mean, scale = _moments(z, at, norm)
        for c in range(0, channels, LINE):
            value = load(z, at + c, line)
            if len(norm.gain):
                value = scale * (-mean + value) * load(norm.gain, c, line)
                value += load(norm.shift, c, line)
            value = where_positive(value, value)
            store(y, at + c, value if is_reference else value - load(y, usual + c, line))
    return Pixels(starts, places, y.reshape(z.shape))


@helper
def activate_backward(sums: Pixels, norm: Norm, slopes: Any, gradients: Any) -> None:
    """Turns the output's `slopes` into the sums', and adds to the bias's, gain's and shift's."""
    starts, places, z = sums
    channels, line = z.shape[1], zeros(LINE)
    passed_on = np.zeros((starts[1], channels), np.float32)
    # The reference goes last, since it collects from all the others.
    for listed in range(len(places) - 1, -1, -1):
        at, usual, is_reference = listed * channels, places[listed] * channels, listed < starts[1]
        for c in range(0, 0 if is_reference else channels, LINE):
            store(slopes, usual + c, load(slopes, usual + c, line) - load(slopes, at + c, line))
        if len(norm.gain):
            _norm_backward(z, at, norm, slopes, gradients)
        for c in range(0, channels, LINE):
            slope = load(slopes, at + c, line)
            if not len(norm.gain):
                slope = where_positive(load(z, at + c, line), slope)
            with_others = slope + load(passed_on, usual + c, line)
            if is_reference:
                store(slopes, at + c, with_others)
                store(gradients, c, load(gradients, c, line) + with_others)
            else:
                store(slopes, at + c, slope)
                store(passed_on, usual + c, with_others)


@helper
def _moments(z: np.ndarray, at: int, norm: Norm) -> tuple[np.float32, np.float32]:
    """Returns a pixel's mean, and the reciprocal of its deviation."""
    channels, sums, squares = len(norm.gain), zeros(LINE), zeros(LINE)
    if not channels:
        return np.float32(0), np.float32(1)
    for c in range(0, channels, LINE):
        sums += load(z, at + c, sums)
    mean = total(sums) / np.float32(channels)
    for c in range(0, channels, LINE):
        centred = -mean + load(z, at + c, sums)
        squares += centred * centred
    variance = total(squares) / np.float32(channels)
    return mean, np.float32(1) / np.sqrt(variance + np.float32(norm.epsilon))


@helper
def _norm_backward(
    z: np.ndarray, at: int, norm: Norm, slopes: np.ndarray, gradients: np.ndarray
) -> None:
    """Takes one pixel's slopes back through the ReLU and the norm."""
    channels, line = len(norm.gain), zeros(LINE)
    mean, scale = _moments(z, at, norm)
    sums = products = line
    for c in range(0, channels, LINE):
        normal, gain = scale * (-mean + load(z, at + c, line)), load(norm.gain, c, line)
        slope = where_positive(
            normal * gain + load(norm.shift, c, line), load(slopes, at + c, line)
        )
        store(gradients, channels + c, load(gradients, channels + c, line) + slope * normal)
        store(gradients, 2 * channels + c, load(gradients, 2 * channels + c, line) + slope)
        store(slopes, at + c, slope * gain)
        sums, products = sums + slope * gain, products + slope * gain * normal
    usual, along = total(sums) / np.float32(channels), total(products) / np.float32(channels)
    for c in range(0, channels, LINE):
        normal = scale * (-mean + load(z, at + c, line))
        store(slopes, at + c, scale * (-usual + load(slopes, at + c, line) - along * normal))
