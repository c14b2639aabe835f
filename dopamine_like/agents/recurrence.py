"""How a recurrent network learns from replay (Hausknecht and Stone, 2015)."""

import dataclasses

import gin

from dopamine_like.errors import UserError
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
