"""The replay memory: each frame is stored once, and stacks and returns are built on reading."""

import math
from typing import Any, NamedTuple

import gin
import numpy as np
from keras import ops

from dopamine_like import backend, state
from dopamine_like.errors import UserError
from dopamine_like.interfaces import Spec
from dopamine_like.replay import placement
from dopamine_like.replay.block import Block
from dopamine_like.replay.sum_tree import FRACTIONS_PER_DRAW, SumTree
from dopamine_like.replay.table import Table
from dopamine_like.settings import PositiveCount

# A row's facts share one float32 table, which one gather reads. Its age is the number of earlier
# rows in its episode, counted no further than a stack is deep.
_FACTS = _ACTION, _REWARD, _DISCOUNT, _AGE = range(4)
_BOOKKEEPING_BYTES = 4 * (len(_FACTS) + 1)


class Transitions(NamedTuple):
    state: Any  # [B, S, ...]; oldest frame first, zeros before the episode's start
    action: Any  # [B]
    reward: Any  # [B]; discounted sum over the m <= n steps to `next_state`
    discount: Any  # [B]; gamma ** m, or 0 if nothing follows
    next_state: Any  # [B, S, ...]


@gin.configurable(allowlist=["capacity", "batch_size", "on_host"])
class ReplayMemory:
    """A ring of rows for each environment, sampled uniformly.

    A row holds a frame, the action taken on it and what came of that. An episode cut by a time
    limit gets one more row, for its true last frame.

    The edge rule: nothing reaches across an episode's first row (`read`) or across the write
    head (`_clear_of_head`).

    Args:
        capacity: Rows over all environments.
        batch_size: Transitions per update.
        on_host: Keep the memory off the accelerator. None does so only if it does not fit there.
    """

    def __init__(
        self,
        spec: Spec,
        num_envs: int,
        stack_size: int,
        update_horizon: int,
        gamma: float,
        capacity: PositiveCount = 1_000_000,
        batch_size: PositiveCount = 32,
        on_host: bool | None = None,
    ) -> None:
        self.batch_size = batch_size
        self._spec = spec
        self._stack_size, self._horizon, self._gamma = stack_size, update_horizon, gamma
        self._ring = capacity // num_envs
        if self._ring <= stack_size + update_horizon:
            raise UserError(
                f"ReplayMemory.capacity = {capacity} is too small for {num_envs} environments. "
                f"It must be at least {num_envs * (stack_size + update_horizon + 1)}."
            )
        rows, frame_size = self._ring * num_envs, math.prod(spec.shape)
        self.memory_bytes = rows * (frame_size * np.dtype(spec.dtype).itemsize + _BOOKKEEPING_BYTES)
        self.on_host = (
            placement.must_stay_on_host(self.memory_bytes) if on_host is None else on_host
        )
        if self.on_host or not backend.accelerator():
            placement.check_host_has_room(self.memory_bytes, capacity)

        self._blank_row = rows  # Never written: it pads the first stacks of an episode.
        self._frames = Table(rows + 1, frame_size, spec.dtype, self.on_host)
        self._facts = Table(rows, len(_FACTS), "float32", self.on_host)
        self._weights = SumTree(rows, self.on_host)  # 1 where a transition can be read, else 0.
        self._heads = np.zeros(num_envs, np.int64)  # Rows ever written.
        self._episode_starts = np.zeros(num_envs, np.int64)
        self.is_empty = True
        self.variables = [self._frames.variable, self._facts.variable, *self._weights.variables]
        self._compiled_store = backend.compile_function(
            self._store, writes=self.variables, on_host=self.on_host
        )

    def add(self, block: Block) -> None:
        # A ring takes two rows a step at most, and no row may be written twice in one call.
        longest = self._ring // 2
        for start in range(0, len(block.action), longest):
            self._add(Block(*(column[start : start + longest] for column in block)))

    def draw_fractions(self, rng: np.random.Generator, batches: int) -> np.ndarray:
        """Returns the randomness for `batches` calls of `sample`, the same on any backend."""
        return rng.random((batches, self.batch_size, FRACTIONS_PER_DRAW), np.float32)

    def sample(self, fractions: Any) -> Transitions:
        """For compiled code."""
        return self.read(self._weights.draw(fractions))

    def read(self, rows: Any) -> Transitions:
        """Builds the n-step transitions that start at `rows` [B]. For compiled code."""
        window = self._shifted(rows[:, None], np.arange(self._horizon + 1, dtype=np.int32))
        facts = self._facts.read(window)  # [B, n + 1, facts]
        reward, discount, steps, going = 0.0, 1.0, 0, True
        for offset in range(self._horizon):
            this, following = facts[:, offset], facts[:, offset + 1]
            counts = ops.logical_and(going, _is_transition(this, following))
            reward += ops.where(counts, discount * this[:, _REWARD], 0.0)
            discount *= ops.where(counts, self._gamma * this[:, _DISCOUNT], 1.0)
            going = ops.logical_and(going, following[:, _AGE] > 0)
            steps += ops.cast(going, "int32")
        action = ops.cast(facts[:, 0, _ACTION], "int32")
        next_rows = self._shifted(rows, steps)
        return Transitions(self._stacks(rows), action, reward, discount, self._stacks(next_rows))

    def state(self) -> state.Tree:
        return {
            "frames": self._frames,
            "facts": self._facts,
            "weights": state.numbered(self._weights.variables),
            "heads": self._heads,
            "episode_starts": self._episode_starts,
            **state.attributes(self, "is_empty"),
        }

    def _add(self, block: Block) -> None:
        extra_rows_before = np.cumsum(block.truncated, axis=0) - block.truncated
        times = self._heads + np.arange(len(block.action))[:, None] + extra_rows_before  # [T, N]
        starts = np.maximum.accumulate(np.where(block.first, times, self._episode_starts))
        self._heads[:] = times[-1] + 1 + block.truncated[-1]
        self._episode_starts[:] = starts[-1]
        rows = np.arange(times.shape[1]) * self._ring + times % self._ring
        facts = np.stack([block.action, block.reward, block.discount, times - starts], axis=-1)
        columns = [x.reshape(times.size, -1) for x in (rows, block.frame, facts)]
        if block.truncated.any():
            # Repeated up to the block's size, so that the compiled call has only two shapes.
            cut = np.resize(np.flatnonzero(block.truncated), times.size)
            final_facts = columns[2][cut] + 1
            final_facts[:, [_ACTION, _REWARD, _DISCOUNT]] = 0, 0, 1
            final_frames = block.final_frame.reshape(times.size, -1)[cut]
            finals = (self._shifted(columns[0][cut], 1), final_frames, final_facts)
            columns = [np.concatenate(pair) for pair in zip(columns, finals, strict=True)]
        self._add_rows(*columns)

    def _add_rows(self, rows: np.ndarray, frames: np.ndarray, facts: np.ndarray) -> None:
        rows, facts = rows.astype(np.int32).ravel(), facts.astype(np.float32)
        facts[:, _AGE] = np.minimum(facts[:, _AGE], self._stack_size)
        # A new row completes the transition n rows back, and breaks the oldest stack.
        touched = self._shifted(
            rows, np.array([[-self._horizon], [self._stack_size - 1]], np.int32)
        ).ravel()
        self._frames.mark_changed(rows)
        self._facts.mark_changed(rows)
        total = self._compiled_store(rows, frames, facts, touched, self._clear_of_head(touched))
        self.is_empty = bool(total == 0)

    def _store(self, rows: Any, frames: Any, facts: Any, touched: Any, clear: Any) -> Any:
        self._frames.write(rows, frames)
        self._facts.write(rows, facts)
        this, following = self._facts.read(touched), self._facts.read(self._shifted(touched, 1))
        readable = ops.logical_and(clear, _is_transition(this, following))
        self._weights.set(touched, ops.cast(readable, "float32"))
        return self._weights.total()

    def _clear_of_head(self, rows: np.ndarray) -> np.ndarray:
        """Says where a row's n steps are all written and none of its stack is overwritten."""
        heads = self._heads[rows // self._ring]
        newer_rows = (heads - 1 - rows) % self._ring
        oldest = np.minimum(heads - 1, self._ring - self._stack_size)
        return (self._horizon <= newer_rows) & (newer_rows <= oldest)

    def _shifted(self, rows: Any, offsets: Any) -> Any:
        """Moves rows in time, around their own environment's ring."""
        return rows // self._ring * self._ring + (rows + offsets) % self._ring

    def _stacks(self, rows: Any) -> Any:
        back = np.arange(self._stack_size, dtype=np.int32)[::-1]
        ages = ops.cast(self._facts.read(rows)[:, _AGE, None], "int32")
        sources = ops.where(ages >= back, self._shifted(rows[:, None], -back), self._blank_row)
        return ops.reshape(self._frames.read(sources), (-1, self._stack_size, *self._spec.shape))


def _is_transition(this: Any, following: Any) -> Any:
    """A row that leads on, yet is its episode's last, is there only to be bootstrapped from."""
    return ops.logical_or(ops.equal(this[:, _DISCOUNT], 0), following[:, _AGE] > 0)
