"""The product of features that come from a ReLU, [M, K], and a matrix of weights, [K, N].

The samples go in blocks. In a block, each feature has a usual value, which is often zero. The usual
values form one more sample, and the real ones list only the features in which they differ, as the
bits of a mask. Each listed feature adds one row of weights to sums that stay in registers.
"""

from typing import Any

import numpy as np

from dopamine_like.backend.sparse.compiler import floats, helper, kernel
from dopamine_like.backend.sparse.rows import (
    LINE,
    WIDEST,
    element,
    load,
    lowest_bit,
    nonzero_bits,
    prefetch,
    store,
    total,
    where_equal,
    where_positive,
    width_of,
    zeros,
)

NARROW = 64  # N must be a multiple of this, and K of LINE.
_FORWARD_WIDTH, _BACKWARD_WIDTH = NARROW * min(WIDEST, 2), NARROW * WIDEST
_BLOCK = 32  # Samples.
_ROWS = _BLOCK + 1  # The last is for the usual values.
_BLOCKS_PER_GROUP = 8  # They share each copy of weights into the first cache.
_SPAN = 64  # Features that are worked on together, which is the bits of a mask.


@kernel
def usual_values(x: np.ndarray) -> np.ndarray:
    """Returns each feature's majority value in each block, or zero where that lists no more."""
    samples, features = x.shape
    usual = np.empty(((samples + _BLOCK - 1) // _BLOCK, features), np.float32)
    zero = zeros(LINE)
    up, down = 1 + zero, -1 + zero
    for block in range(len(usual)):
        own = range(block * _BLOCK, min((block + 1) * _BLOCK, samples))
        for k in range(0, features, LINE):
            leader = lead = zero
            for sample in own:  # Boyer and Moore's vote.
                value = load(x, sample * features + k, zero)
                leader = where_equal(lead, zero, value, leader)
                lead += where_equal(value, leader, up, down)
            saving = down  # A usual value is an entry itself.
            for sample in own:
                value = load(x, sample * features + k, zero)
                saving += where_equal(value, zero, down, where_equal(value, leader, up, zero))
            store(usual, block * features + k, where_positive(saving, leader))
    return usual


@kernel
def multiply(x: Any, usual: Any, weights: Any, y: Any, part: int, parts: int) -> None:
    """Fills one part of y = x @ weights. No result depends on the number of parts."""
    if weights.shape[1] % _FORWARD_WIDTH == 0:
        _multiply(x, usual, weights, y, part, parts, zeros(_FORWARD_WIDTH))
    else:
        _multiply(x, usual, weights, y, part, parts, zeros(NARROW))


@kernel
def multiply_backward(
    x: Any, usual: Any, weights: Any, slopes: Any, results: Any, part: int, parts: int
) -> None:
    """Fills one part of `results`: the slopes of x where it is not zero, and of the weights."""
    if weights.shape[1] % _BACKWARD_WIDTH == 0:
        _backward(x, usual, weights, slopes, results, part, parts, zeros(_BACKWARD_WIDTH))
    else:
        _backward(x, usual, weights, slopes, results, part, parts, zeros(NARROW))


@helper
def _multiply(x: Any, usual: Any, weights: Any, y: Any, part: int, parts: int, like: Any) -> None:
    """The parts share out tiles, each a group of samples by as many columns as a row holds."""
    (features, units), width = weights.shape, width_of(like)
    across, groups = units // width, (len(usual) - 1) // _BLOCKS_PER_GROUP + 1
    tiles, height = _share(groups * across, part, parts), min(len(usual), _BLOCKS_PER_GROUP) * _ROWS
    differences, masks = floats(height * _SPAN), np.empty(height, np.intp)
    sums, near = floats(across * height * width), floats(_SPAN * width)
    for group in range(tiles.start // across, (tiles.stop - 1) // across + 1):
        columns = range(
            max(tiles.start - group * across, 0), min(tiles.stop - group * across, across)
        )
        first = group * _BLOCKS_PER_GROUP
        blocks = range(first, min(first + _BLOCKS_PER_GROUP, len(usual)))
        samples = range(first * _BLOCK, min(blocks.stop * _BLOCK, len(x)))
        rows = len(blocks) + len(samples)
        sums[:] = 0
        for start in range(0, features, _SPAN):
            needed = _list_span(x, usual, blocks, samples, start, differences, masks)
            # The next span's weights come from memory meanwhile, two lines for each entry.
            ahead, furthest = (start + _SPAN) * units, (start + 2 * _SPAN) * units
            for column in columns:
                corner, bits = start * units + column * width, needed
                while bits:  # Rows that lie far apart would push each other out of the cache.
                    k, bits = lowest_bit(bits), bits & (bits - 1)
                    store(near, k * width, load(weights, corner + k * units, like))
                for row in range(rows):
                    at, bits = (column * height + row) * width, element(masks, row)
                    if bits:
                        running = load(sums, at, like)
                        while bits:
                            k, bits = lowest_bit(bits), bits & (bits - 1)
                            difference = element(differences, row * _SPAN + k)
                            running += difference * load(near, k * width, like)
                            prefetch(weights, ahead), prefetch(weights, ahead + LINE)
                            ahead = min(ahead + 2 * LINE, furthest)
                        store(sums, at, running)
        for column in columns:
            for index, sample in enumerate(samples):
                shared = load(sums, (column * height + index // _BLOCK) * width, like)
                own = load(sums, (column * height + len(blocks) + index) * width, like)
                store(y, sample * units + column * width, shared + own)


@helper
def _list_span(
    x: Any, usual: Any, blocks: range, samples: range, start: int, differences: Any, masks: Any
) -> int:
    """Fills a row for each block's usual values, then for each sample. Returns their joint mask."""
    features, needed, line = x.shape[1], 0, zeros(LINE)
    for row in range(len(blocks) + len(samples)):
        sample, bits = samples.start + row - len(blocks), 0
        for k in range(0, min(_SPAN, features - start), LINE):
            if row < len(blocks):
                values = load(usual, (blocks.start + row) * features + start + k, line)
            else:
                prefetch(x, sample * features + start + k + _SPAN)
                values = load(x, sample * features + start + k, line)
                values = values - load(usual, sample // _BLOCK * features + start + k, line)
            store(differences, row * _SPAN + k, values)
            bits |= nonzero_bits(values) << k
        masks[row] = bits
        needed |= bits
    return needed


@helper
def _backward(
    x: Any, usual: Any, weights: Any, slopes: Any, results: Any, part: int, parts: int, like: Any
) -> None:
    """The parts share out the features. A tile of slopes stays in the first cache for a span."""
    (features, units), width, (x_slopes, gradient) = weights.shape, width_of(like), results
    across, tiled, line = units // width, _tiled(slopes, like), zeros(LINE)
    differences, found = floats(_BLOCK * _SPAN), floats(_BLOCK * _SPAN)
    differs, active = np.empty(_SPAN, np.uint32), np.empty(_SPAN, np.uint32)
    for span in _share((features - 1) // _SPAN + 1, part, parts):
        start = span * _SPAN
        count = min(_SPAN, features - start)
        ahead, furthest = (start + _SPAN) * units, (start + 2 * _SPAN) * units
        for block in range(len(usual)):
            samples = range(block * _BLOCK, min((block + 1) * _BLOCK, len(x)))
            _list_by_feature(x, usual, samples, start, differences, differs, active)
            found[:] = 0
            for column in range(across):
                tile = (block * across + column) * _ROWS * width
                for k in range(count):
                    at = (start + k) * units + column * width
                    if block and not active[k]:
                        continue
                    row = load(gradient, at, like) if block else like
                    base = element(usual, block * features + start + k)
                    if base != 0:
                        row += base * load(tiled, tile + _BLOCK * width, like)
                    bits = np.intp(differs[k])
                    while bits:
                        i, bits = lowest_bit(bits), bits & (bits - 1)
                        row += element(differences, i * _SPAN + k) * load(
                            tiled, tile + i * width, like
                        )
                    store(gradient, at, row)
                    bits, row = np.intp(active[k]), load(weights, at, like)
                    while bits:
                        i, bits = lowest_bit(bits), bits & (bits - 1)
                        slope = total(row * load(tiled, tile + i * width, like))
                        found[np.uintp(i * _SPAN + k)] += slope
                        prefetch(weights, ahead), prefetch(gradient, ahead)
                        ahead = min(ahead + LINE, furthest)
            for i, sample in enumerate(samples):
                for k in range(0, count, LINE):
                    store(x_slopes, sample * features + start + k, load(found, i * _SPAN + k, line))


@helper
def _list_by_feature(
    x: Any, usual: Any, samples: range, start: int, differences: Any, differs: Any, active: Any
) -> None:
    """Bit i of a feature's masks says that sample i differs, and that it is not zero."""
    features = x.shape[1]
    differs[:] = 0
    active[:] = 0
    for i, sample in enumerate(samples):
        own, bit = sample * features + start, np.uint32(1 << i)
        shared = sample // _BLOCK * features + start
        for k in range(0, _SPAN, LINE):
            prefetch(x, own + _BLOCK * features + k)
        for k in range(min(_SPAN, features - start)):
            value = element(x, own + k)
            differences[np.uintp(i * _SPAN + k)] = difference = value - element(usual, shared + k)
            differs[k] |= np.uint32(bit * (difference != 0))
            active[k] |= np.uint32(bit * (value != 0))


@helper
def _tiled(slopes: np.ndarray, like: Any) -> np.ndarray:
    """Lays slopes [M, N] out by block and column. The usual values get the sum of their block's."""
    (samples, units), width = slopes.shape, width_of(like)
    across = units // width
    tiles = (samples + _BLOCK - 1) // _BLOCK * across
    tiled = floats(tiles * _ROWS * width)
    for tile in range(tiles):
        (block, column), at, shared = divmod(tile, across), tile * _ROWS * width, like
        for i in range(min(_BLOCK, samples - block * _BLOCK)):
            row = load(slopes, (block * _BLOCK + i) * units + column * width, like)
            store(tiled, at + i * width, row)
            shared += row
        store(tiled, at + _BLOCK * width, shared)
    return tiled


@helper
def _share(count: int, part: int, parts: int) -> range:
    return range(count * part // parts, count * (part + 1) // parts)
