"""How a recurrent network learns from replay (Hausknecht and Stone, 2015)."""

import dataclasses
from typing import Any

import gin
from keras import ops

from dopamine_like import backend
from dopamine_like.errors import UserError
from dopamine_like.networks.q_function import QFunction
from dopamine_like.replay.batch import Pairs, Sequences
from dopamine_like.settings import Count, PositiveCount


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Recurrence:
    """An LSTM in place of the head's hidden layer, trained on sequences.

    Attributes:
        unroll_length: Steps learnt from in each sequence.
        sequential: Replay episodes from their starts and carry the memory from update to update.
            Otherwise sequences start anywhere, with an empty memory.
        burn_in: Steps before each sequence that only fill the memory.
        batch_size: Sequences per update. None takes `ReplayMemory.batch_size`.
    """

    units: PositiveCount = 512
    unroll_length: PositiveCount = 10
    sequential: bool = False
    burn_in: Count = 0
    batch_size: PositiveCount | None = None

    def __post_init__(self) -> None:
        if self.sequential and self.burn_in:
            raise UserError(
                "Recurrence.burn_in has no meaning with Recurrence.sequential, which carries the "
                "true memory already."
            )


class BatchReader:
    """Gives one network's features for a batch's states and next states, each [B x T, F].

    It builds both. Compilation drops whichever the loss does not use.
    """

    def __init__(self, network: QFunction, batch_size: int, carries_memory: bool) -> None:
        self._network = network
        self._memory_shape = (batch_size, *network.memory_shape)
        self.variables = [backend.zeros(self._memory_shape, "float32")] if carries_memory else []

    def __call__(self, states: Pairs | Sequences, training: bool) -> tuple[Any, Any]:
        network = self._network
        if isinstance(states, Pairs):
            return network.features(states.state, training), network.features(states.next_state)
        memory = (
            ops.copy(self.variables[0].value) if self.variables else ops.zeros(self._memory_shape)
        )
        if states.burn_in.first.shape[1]:
            memory = ops.stop_gradient(network.unroll(*states.burn_in, memory)[1])
        learnt, memory = network.unroll(*states.learnt, memory, training)
        for carried in self.variables:
            carried.assign(ops.stop_gradient(memory))
        seen = ops.concatenate([learnt, network.unroll(*states.after, memory)[0]], axis=1)
        following = ops.matmul(ops.one_hot(states.next_time, seen.shape[1]), seen)
        width = learnt.shape[-1]
        return ops.reshape(learnt, (-1, width)), ops.reshape(following, (-1, width))
