"""The most steps per second that the hardware allows, with direct convolutions.

That is the speed if the work's products ran as fast as one large matrix product does, the emulator
as fast as it does alone, and all else took no time.
"""

import contextlib
import functools
import timeit

import ale_py
import numpy as np
from workload import Work

from dopamine_like import hardware

# Multiply-adds of a forward pass, for one state.
_FIRST_CONVOLUTION = 20 * 20 * 32 * (8 * 8 * 4)
_LATER_CONVOLUTIONS = 9 * 9 * 64 * (4 * 4 * 32) + 7 * 7 * 64 * (3 * 3 * 64)
_FEATURES, _HIDDEN = 3136, 512
_OUTPUTS_PER_ACTION: dict[tuple[str, ...], int] = {
    ("nature_dqn",): 1,
    ("c51",): 51,
    ("qr_dqn",): 200,
}


def _multiply_adds_per_step(name: str, work: Work, actions: int) -> float:
    """Learning from a state takes three passes, but for the first layer's input gradient."""
    first = _FIRST_CONVOLUTION // (4 if name == "drqn" else 1)
    torso = first + _LATER_CONVOLUTIONS

    def head(outputs: int) -> int:
        return _HIDDEN * (_FEATURES + outputs)

    def learning(head: int, forward_passes: int = 1) -> int:
        return (3 + forward_passes) * (torso + head) - first

    if name == "iqn":
        embedding, each = 64 * _FEATURES, 64 * _FEATURES + head(actions)
        acting = torso + 32 * each
        update = learning(64 * each) + 32 * each - 64 * embedding
    elif name == "drqn":
        lstm = 4 * _HIDDEN * (_FEATURES + _HIDDEN)
        acting = torso + lstm
        update = 10 * learning(lstm) + acting
    elif name == "rainbow":
        streams = head(51) + head(51 * actions)
        acting, update = torso + streams, learning(streams, forward_passes=2)
    else:
        plain = head(_OUTPUTS_PER_ACTION[work.gin_files] * actions)
        acting, update = torso + plain, learning(plain)
    return acting + (work.batch_size * update / work.update_period if work.update_period else 0)


def flops() -> dict[str, float]:
    """Times a matrix product on all cores, in each native precision, and takes its best."""
    import tensorflow as tf  # After dopamine_like, which turns oneDNN on.

    def best(precision: str, side: int = 2048) -> float:
        matrix = tf.random.uniform((side, side), dtype=precision)
        return 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=16))

    native = ["float32", "bfloat16"] if hardware.cpu_has_bfloat16() else ["float32"]
    return {precision: best(precision) for precision in native}


def steps_per_second(name: str, work: Work, flops: float) -> float | None:
    """Returns None for work whose network it does not know."""
    if name not in ("iqn", "drqn", "rainbow") and work.gin_files not in _OUTPUTS_PER_ACTION:
        return None
    games, steps = 16, 20
    with contextlib.closing(ale_py.AtariVectorEnv(work.env, games, stack_num=1)) as emulators:
        emulators.reset(seed=0)
        step = functools.partial(emulators.step, np.zeros(games, int))
        emulation = min(timeit.repeat(step, number=steps, repeat=8)) / (games * steps)
        products = _multiply_adds_per_step(name, work, len(emulators.ale.get_action_set()))
    return 1 / (2 * products / flops + emulation)
