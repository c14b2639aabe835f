"""Runs the kernels on NumPy arrays. Each pass returns its result, and the way back from it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dopamine_like import hardware
from dopamine_like.backend.sparse import activation, convolution, product, screens
from dopamine_like.backend.sparse.compiler import floats
from dopamine_like.backend.sparse.plan import Plan

# Maps the slopes of a pass's result to those of its float arguments.
Backward = Callable[[np.ndarray], list[np.ndarray]]

_CORES = hardware.cores()
_SAMPLES_PER_PART = 32  # Each part has a reference of its own, which costs as much as five samples.
_LEAST_SAMPLES_PER_PART = 8
_WORK_PER_THREAD = 30_000_000  # Multiply-adds, if dense. Less does not repay waking a thread.
_NO_NORM = activation.Norm(floats(0), floats(0), 0.0)
_helpers = ThreadPoolExecutor(max(1, _CORES - 1), thread_name_prefix="kernel")


def convolutions(plan: Plan, stacks: np.ndarray, *weights: np.ndarray) -> tuple[Any, Backward]:
    """Maps bytes [B, S, ...] to features [B, F]."""
    stacks = stacks.reshape(*stacks.shape[:2], -1)
    features = _matrix(len(stacks), plan.features)
    # An update has two passes at once, so each takes half of the cores.
    parts = max(
        -(-len(stacks) // _SAMPLES_PER_PART),
        min(_CORES // 2, len(stacks) // _LEAST_SAMPLES_PER_PART),
    )
    rows = [slice(len(stacks) * i // parts, len(stacks) * (i + 1) // parts) for i in range(parts)]
    ways_back = _on_threads(
        lambda i: _chain(plan, stacks[rows[i]], weights, features[rows[i]]), parts
    )

    def backward(slopes: np.ndarray) -> list[np.ndarray]:
        gradients, *others = _on_threads(lambda i: ways_back[i](slopes[rows[i]]), parts)
        for other in others:
            for gradient, addend in zip(gradients, other, strict=True):
                gradient += addend
        return gradients

    return features, backward


def rectified_product(x: np.ndarray, weights: np.ndarray) -> tuple[Any, Backward]:
    """Gives x @ weights. Going back, it leaves the slope at zero wherever x is zero."""
    usual, y = product.usual_values(x), _matrix(len(x), weights.shape[1])
    work = len(x) * weights.size / _WORK_PER_THREAD
    parts = int(np.clip(work, 1, _CORES))
    _on_threads(lambda i: product.multiply(x, usual, weights, y, i, parts), parts)

    def backward(slopes: np.ndarray) -> list[np.ndarray]:
        results, parts = (
            (_matrix(*x.shape), _matrix(*weights.shape)),
            int(np.clip(2 * work, 1, _CORES)),
        )
        _on_threads(
            lambda i: product.multiply_backward(x, usual, weights, slopes, results, i, parts),
            parts,
        )
        return list(results)

    return y, backward


def _chain(plan: Plan, stacks: np.ndarray, weights: Any, features: np.ndarray) -> Backward:
    """Fills `features`."""
    pixels, left = screens.list_differences(stacks, plan.cells), iter(weights)
    history: list[Any] = []
    for wiring, epsilon in plan.stages:
        kernel, bias = next(left), next(left)
        norm = _NO_NORM if epsilon is None else activation.Norm(next(left), next(left), epsilon)
        taps = _as_taps(kernel, 1 if history else plan.cell_side)
        sums, pairs = convolution.convolve(pixels, wiring, taps)
        history.append((pixels, pairs, taps, sums, norm, kernel.shape))
        pixels = activation.activate(sums, bias, norm)
    screens.expand(pixels, features)

    def backward(feature_slopes: np.ndarray) -> list[np.ndarray]:
        slopes = screens.expand_backward(pixels, feature_slopes)
        gradients: list[np.ndarray] = []
        while history:
            x, pairs, taps, sums, norm, shape = history.pop()
            of_vectors = activation.activate_backward(sums, norm, slopes)
            of_taps, slopes = convolution.convolve_backward(x, pairs, taps, slopes, not history)
            of_kernel = _as_kernel(of_taps, shape, 1 if history else plan.cell_side)
            gradients[:0] = [of_kernel, *of_vectors[: 1 if norm is _NO_NORM else 3]]
        return gradients

    return backward


def _as_taps(kernel: np.ndarray, side: int) -> np.ndarray:
    """Maps [rows, columns, inputs, outputs] to [taps, inputs of a whole cell, outputs]."""
    rows, columns, inputs, outputs = kernel.shape
    if side > 1:
        cells = kernel.reshape(rows // side, side, columns // side, -1).swapaxes(1, 2)
        kernel = floats(kernel.size).reshape(cells.shape)
        kernel[...] = cells
    return kernel.reshape(-1, side * side * inputs, outputs)


def _as_kernel(taps: np.ndarray, shape: tuple[int, ...], side: int) -> np.ndarray:
    return taps.reshape(shape[0] // side, shape[1] // side, side, -1).swapaxes(1, 2).reshape(shape)


def _matrix(rows: int, columns: int) -> np.ndarray:
    return floats(rows * columns).reshape(rows, columns)


def _on_threads(function: Callable[[int], Any], parts: int) -> list[Any]:
    """The caller takes every part that no helper has begun, so it never waits in their queue."""
    offered = [_helpers.submit(function, part) for part in range(1, parts)]
    own = {0: function(0)}
    for part in range(parts - 1, 0, -1):
        if offered[part - 1].cancel():
            own[part] = function(part)
    return [own[part] if part in own else offered[part - 1].result() for part in range(parts)]
