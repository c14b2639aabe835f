"""Finds a batch's reference screen, and lists where each sample differs from it."""

from typing import NamedTuple

import numpy as np

from dopamine_like.backend.sparse.compiler import floats, helper
from dopamine_like.backend.sparse.rows import LINE, element, load, store, zeros


class Pixels(NamedTuple):
    """The listed pixels of a batch's images, sample after sample.

    Sample 0 is the reference, with all its pixels and their own values. Each other sample has only
    the pixels that may differ from the reference's, and holds the differences.
    """

    starts: np.ndarray  # [samples + 1]; where each sample's pixels begin
    places: np.ndarray  # [listed]; where each pixel is in its image, counted row by row
    values: np.ndarray  # [listed, channels]


class Cells(NamedTuple):
    """Cuts a stack of frames into squares, each of which the first layer takes as one pixel."""

    corners: np.ndarray  # [cells]; the first byte of each
    offsets: np.ndarray  # [channels]; a cell's bytes in all frames, counted from its corner
    of_byte: np.ndarray  # [bytes of a frame]; its cell, or the number of cells if it is not read
    scale: float  # The network reads scale * byte + shift.
    shift: float


@helper
def list_differences(stacks: np.ndarray, cells: Cells) -> Pixels:
    """Takes bytes [B, S, bytes of a frame]."""
    corners, offsets, scale = cells.corners, cells.offsets, np.float32(cells.scale)
    reference = _majority(stacks)
    starts, places = _changed_cells(stacks, reference, cells.of_byte, len(corners))
    values = floats(len(places) * len(offsets)).reshape(len(places), len(offsets))
    within_frame = offsets % len(reference)
    for cell in range(len(corners)):
        corner = corners[cell]
        for channel in range(len(offsets)):
            values[cell, channel] = element(reference, corner + within_frame[channel])
    for sample in range(len(stacks)):
        for listed in range(starts[sample + 1], starts[sample + 2]):
            cell = places[listed]
            corner = sample * stacks[0].size + corners[cell]
            own, usual = values[listed], values[cell]
            for channel in range(len(offsets)):
                own[channel] = element(stacks, corner + offsets[channel])
            for channel in range(len(offsets)):
                own[channel] = scale * (own[channel] - usual[channel])
    for cell in range(len(corners)):
        for channel in range(len(offsets)):
            values[cell, channel] = scale * values[cell, channel] + np.float32(cells.shift)
    return Pixels(starts, places, values)


@helper
def _majority(stacks: np.ndarray) -> np.ndarray:
    """Boyer and Moore's vote, for each byte of the newest frames. Any result would be right."""
    leaders, leads = np.zeros(stacks.shape[2], np.uint8), np.zeros(stacks.shape[2], np.uint8)
    for sample in range(len(stacks)):
        frame = stacks[sample, -1]
        for i in range(len(frame)):
            vote, leader, lead = frame[i], leaders[i], leads[i]
            leaders[i] = leader = vote if lead == 0 else leader
            leads[i] = np.uint8(lead + np.uint8(1 if leader == vote else 255))
    return leaders


@helper
def _changed_cells(
    stacks: np.ndarray, reference: np.ndarray, cell_of_byte: np.ndarray, cells: int
) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(len(stacks) + 2, np.intp)
    places = np.empty((len(stacks) + 1) * cells + 1, np.intp)
    words = np.zeros(len(reference) // 8 + 1, np.uint64)  # So that 8 bytes are tested at once.
    differs, changed = words.view(np.uint8), np.ones(cells + 1, np.uint8)
    starts[1] = list_marked(changed, places, 0)
    for sample in range(len(stacks)):
        for time in range(stacks.shape[1]):
            frame = stacks[sample, time]
            for i in range(len(frame)):
                differs[i] |= frame[i] ^ reference[i]
        for word in range(len(words)):
            if words[word]:
                for i in range(8 * word, min(8 * word + 8, len(reference))):
                    changed[element(cell_of_byte, i)] |= element(differs, i)
                words[word] = 0
        starts[sample + 2] = list_marked(changed, places, starts[sample + 1])
    return starts, places[: starts[-1]]


@helper
def list_marked(marks: np.ndarray, places: np.ndarray, count: int) -> int:
    """Appends the marked places but the last, which is a spare, and clears the marks."""
    for place in range(len(marks) - 1):
        places[count] = place  # Writing it either way is quicker than a branch.
        count += marks[place] != 0
        marks[place] = 0
    return count


@helper
def expand(pixels: Pixels, images: np.ndarray) -> None:
    """Writes the samples out whole, into `images` [B, places x channels]."""
    starts, places, values = pixels
    channels, size, line = values.shape[1], images.shape[1], zeros(LINE)
    for sample in range(len(images)):
        for at in range(0, size, LINE):
            store(images, sample * size + at, load(values, at, line))
        for listed in range(starts[sample + 1], starts[sample + 2]):
            for channel in range(0, channels, LINE):
                at = sample * size + places[listed] * channels + channel
                difference = load(values, listed * channels + channel, line)
                store(images, at, load(images, at, line) + difference)


@helper
def expand_backward(pixels: Pixels, image_slopes: np.ndarray) -> np.ndarray:
    """Returns the slopes of the pixels' values. Those of the reference sum over all samples."""
    starts, places, values = pixels
    channels, size, line = values.shape[1], image_slopes.shape[1], zeros(LINE)
    slopes = floats(values.size)
    slopes[:size] = 0
    for sample in range(len(image_slopes)):
        for at in range(0, size, LINE):
            store(slopes, at, load(slopes, at, line) + load(image_slopes, sample * size + at, line))
        for listed in range(starts[sample + 1], starts[sample + 2]):
            for channel in range(0, channels, LINE):
                at = sample * size + places[listed] * channels + channel
                store(slopes, listed * channels + channel, load(image_slopes, at, line))
    return slopes.reshape(values.shape)
