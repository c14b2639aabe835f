"""The product of features that come from a ReLU, [M, K], and a matrix of weights, [K, N].

The samples go in blocks. In a block, each feature has a usual value, which is often zero. The usual
values form one more sample, and the real ones list only the features in which they differ. A row
of weights is loaded once, and serves all the samples that list its feature.
"""

from typing import Any, NamedTuple

import numpy as np

from dopamine_like.backend.sparse.compiler import floats, helper, kernel
from dopamine_like.backend.sparse.rows import (
    LINE,
    WIDEST,
    element,
    load,
    lowest_bit,
    prefetch,
    store,
    total,
    width_of,
    zeros,
)

NARROW = 64  # N must be a multiple of this.
_WIDE = NARROW * WIDEST
BLOCK = 32  # Samples. Their sums, for as many columns as one row holds, fit the first cache.
_FEATURES_PER_PASS = 128  # Their weights stay in the second cache while all blocks use them.
_AHEAD = 4  # Rows of weights that are fetched before their turn.


class Listing(NamedTuple):
    """For each block and feature. Bit i of a mask stands for sample i of the block."""

    usual: np.ndarray
    differs: np.ndarray
    active: np.ndarray  # The feature is not zero, so its slope is needed.


@kernel
def list_features(x: np.ndarray) -> Listing:
    shape = (len(x) + BLOCK - 1) // BLOCK, x.shape[1]
    usual = np.zeros(shape, np.float32)
    differs, active = np.zeros(shape, np.uint32), np.zeros(shape, np.uint32)
    for block in range(shape[0]):
        samples = x[block * BLOCK : (block + 1) * BLOCK]
        _list_block(samples, usual[block], differs[block], active[block])
    return Listing(usual, differs, active)


@helper
def _list_block(x: np.ndarray, usual: np.ndarray, differs: np.ndarray, active: np.ndarray) -> None:
    leads, savings = np.zeros(len(usual), np.int32), np.zeros(len(usual), np.int32)
    for sample in x:  # Boyer and Moore's vote.
        for k in range(len(usual)):
            vote, leader, lead = sample[k], usual[k], leads[k]
            usual[k] = leader = vote if lead == 0 else leader
            leads[k] = np.int32(lead + (1 if leader == vote else -1))
    for index, sample in enumerate(x):
        bit = np.uint32(1 << index)
        for k in range(len(usual)):
            value, leader = sample[k], usual[k]
            differs[k] |= bit if value != leader else np.uint32(0)
            active[k] |= bit if value != 0 else np.uint32(0)
            savings[k] += np.int32(value != 0) - np.int32(value != leader)
    for k in range(len(usual)):
        if savings[k] <= 1:  # The usual value would cost an entry itself, so zero is as good.
            usual[k], differs[k] = 0, active[k]


@kernel
def multiply(x: Any, listing: Listing, weights: Any, y: Any, part: int, parts: int) -> None:
    """Fills one part of y = x @ weights. No result depends on the number of parts."""
    if weights.shape[1] % _WIDE == 0:
        _multiply(x, listing, weights, y, part, parts, zeros(_WIDE))
    else:
        _multiply(x, listing, weights, y, part, parts, zeros(NARROW))


@kernel
def multiply_backward(
    x: Any, listing: Listing, weights: Any, slopes: Any, results: Any, part: int, parts: int
) -> None:
    """Fills one part of `results`: the slopes of x where it is not zero, and of the weights."""
    if weights.shape[1] % _WIDE == 0:
        _backward(x, listing, weights, slopes, results, part, parts, zeros(_WIDE))
    else:
        _backward(x, listing, weights, slopes, results, part, parts, zeros(NARROW))


@helper
def _multiply(
    x: Any, listing: Listing, weights: Any, y: Any, part: int, parts: int, like: Any
) -> None:
    """A tile is the sums of one block, and last of its usual values, over `width` columns."""
    usual, differs, _ = listing
    (features, units), width = weights.shape, width_of(like)
    across, tile_size = units // width, (BLOCK + 1) * width
    tiles = _share(len(usual) * across, part, parts)
    sums = floats(len(tiles) * tile_size)
    sums[:] = 0
    for start in range(0, features, _FEATURES_PER_PASS):
        for tile in tiles:
            (block, column), at = divmod(tile, across), (tile - tiles.start) * tile_size
            for k in range(start, min(start + _FEATURES_PER_PASS, features)):
                _fetch(weights, (k + _AHEAD) * units + column * width, width)
                bits, base = np.intp(differs[block, k]), usual[block, k]
                if bits == 0 and base == 0:
                    continue
                row = load(weights, k * units + column * width, like)
                if base != 0:
                    _add(sums, at + BLOCK * width, base * row)
                while bits:
                    sample, bits = lowest_bit(bits), bits & (bits - 1)
                    difference = element(x, (block * BLOCK + sample) * features + k) - base
                    _add(sums, at + sample * width, difference * row)
    for tile in tiles:
        (block, column), at = divmod(tile, across), (tile - tiles.start) * tile_size
        shared = load(sums, at + BLOCK * width, like)
        for sample in range(min(BLOCK, len(x) - block * BLOCK)):
            own = load(sums, at + sample * width, like)
            store(y, (block * BLOCK + sample) * units + column * width, shared + own)


@helper
def _backward(
    x: Any, listing: Listing, weights: Any, slopes: Any, results: Any, part: int, parts: int,
    like: Any,
) -> None:  # fmt: skip
    (usual, differs, active), (x_slopes, gradient) = listing, results
    (features, units), width = weights.shape, width_of(like)
    across, tile_size = units // width, (BLOCK + 1) * width
    tiled, own = _tiled(slopes, like), _share(features, part, parts)
    x_slopes[:, own.start : own.stop] = 0
    for start in range(own.start, own.stop, _FEATURES_PER_PASS):
        for tile in range(len(usual) * across):
            (block, column), at = divmod(tile, across), tile * tile_size
            for k in range(start, min(start + _FEATURES_PER_PASS, own.stop)):
                place, first = k * units + column * width, block * BLOCK * features + k
                _fetch(weights, place + _AHEAD * units, width)
                _fetch(gradient, place + _AHEAD * units, width)
                bits, base = np.intp(differs[block, k]), usual[block, k]
                if block and not active[block, k]:
                    continue
                row = load(gradient, place, like) if block else like
                if base != 0:
                    row += base * load(tiled, at + BLOCK * width, like)
                while bits:
                    sample, bits = lowest_bit(bits), bits & (bits - 1)
                    difference = element(x, first + sample * features) - base
                    row += difference * load(tiled, at + sample * width, like)
                store(gradient, place, row)
                bits, row = np.intp(active[block, k]), load(weights, place, like)
                while bits:
                    sample, bits = lowest_bit(bits), bits & (bits - 1)
                    slope = total(row * load(tiled, at + sample * width, like))
                    x_slopes[np.uintp(block * BLOCK + sample), np.uintp(k)] += slope


@helper
def _tiled(slopes: np.ndarray, like: Any) -> np.ndarray:
    """Lays slopes [M, N] out as tiles. The usual values get the sum of their block's slopes."""
    (samples, units), width = slopes.shape, width_of(like)
    across = units // width
    tiles = (samples + BLOCK - 1) // BLOCK * across
    tiled = floats(tiles * (BLOCK + 1) * width)
    for tile in range(tiles):
        (block, column), at, shared = divmod(tile, across), tile * (BLOCK + 1) * width, like
        for sample in range(min(BLOCK, samples - block * BLOCK)):
            row = load(slopes, (block * BLOCK + sample) * units + column * width, like)
            store(tiled, at + sample * width, row)
            shared += row
        store(tiled, at + BLOCK * width, shared)
    return tiled


@helper
def _share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)


@helper
def _add(array: np.ndarray, offset: int, row: Any) -> None:
    store(array, offset, load(array, offset, row) + row)


@helper
def _fetch(array: np.ndarray, offset: int, count: int) -> None:
    for line in range(0, count, LINE):
        prefetch(array, offset + line)
