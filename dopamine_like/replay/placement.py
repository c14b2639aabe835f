"""Decides where a replay memory goes, before any of it is allocated."""

from dopamine_like import backend
from dopamine_like.backend import hardware
from dopamine_like.errors import UserError

# The rest of the card is left to the networks and their activations.
_SHARE_OF_ACCELERATOR = 0.8


def must_stay_on_host(memory_bytes: int) -> bool:
    accelerator = backend.accelerator()
    return accelerator is not None and (
        memory_bytes > _SHARE_OF_ACCELERATOR * accelerator.memory_bytes
    )


def check_host_has_room(memory_bytes: int, capacity: int) -> None:
    available = hardware.available_memory()
    if memory_bytes > available:
        raise UserError(
            f"A replay memory of {capacity:,} steps needs {memory_bytes / 1e9:.2f} GB, and "
            f"{available / 1e9:.2f} GB is free. Lower ReplayMemory.capacity to under "
            f"{capacity * available // memory_bytes:,}."
        )
