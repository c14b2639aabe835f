"""A chain of convolutions, forward and backward, each as one call.

Python between the layers would cost a quarter as much as the layers do.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from dopamine_like.backend.sparse import activation, convolution, screens
from dopamine_like.backend.sparse.compiler import floats, helper, kernel


class Stage(NamedTuple):
    """A convolution, any layer norm, and a ReLU.

    All stages' weights lie in one flat array: kernel, bias, and any norm's gain and shift.
    """

    wiring: convolution.Wiring
    rows: np.ndarray  # [taps, inputs]; where each row of the kernel begins in that array
    bias: int  # Where the bias begins.
    filters: int
    has_norm: bool
    norm_epsilon: float


@kernel
def typed_list(stages: tuple[Stage, ...]) -> Any:
    """One kernel serves lists of any length. Python's way to make one compiles in each process."""
    return List(stages)


@kernel
def forward(stacks: Any, cells: screens.Cells, stages: Any, weights: Any, features: Any) -> Any:
    """Fills `features` [B, F] from bytes [B, S, frame]. Returns what `backward` needs."""
    pixels, history = screens.list_differences(stacks, cells), List()
    for stage in stages:
        sums, pairs = convolution.convolve(pixels, stage.wiring, weights, stage.rows, stage.filters)
        history.append((pixels, pairs, sums))
        bias = weights[stage.bias : stage.bias + stage.filters]
        pixels = activation.activate(sums, bias, _norm(stage, weights))
    screens.expand(pixels, features)
    return history


@kernel
def backward(history: Any, stages: Any, weights: Any, feature_slopes: Any) -> Any:
    """Takes the slopes back to each stage's sums, and leaves them in place of those sums.

    Returns the gradient, laid out as the weights are, which still lacks the kernels' part. Also
    returns that part's multiply-adds.
    """
    gradient, work = floats(len(weights)), 0
    gradient[:] = 0
    slopes = screens.expand_backward(history[-1][2], feature_slopes)
    for index in range(len(stages) - 1, -1, -1):
        stage, (pixels, pairs, sums) = stages[index], history[index]
        activation.activate_backward(sums, _norm(stage, weights), slopes, gradient[stage.bias :])
        history[index] = pixels, pairs, screens.Pixels(sums.starts, sums.places, slopes)
        work += pairs.groups[-1].sum() * stage.rows.shape[1] * stage.filters
        if index:
            slopes = convolution.input_slopes(pixels, pairs, slopes, weights, stage.rows)
    return gradient, work


@kernel
def add_kernel_slopes(history: Any, stages: Any, gradient: Any, part: int, parts: int) -> None:
    """Follows `backward`. The parts share out the taps, so no result depends on their number."""
    for index, stage in enumerate(stages):
        pixels, pairs, slopes = history[index]
        convolution.add_weight_slopes(
            pixels, pairs, slopes.values, gradient, stage.rows, part, parts
        )


@helper
def _norm(stage: Stage, weights: np.ndarray) -> activation.Norm:
    start, size = stage.bias + stage.filters, stage.filters * stage.has_norm
    gain, shift = weights[start : start + size], weights[start + size : start + 2 * size]
    return activation.Norm(gain, shift, stage.norm_epsilon)
