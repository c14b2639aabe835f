"""Updates the network from replay."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from dopamine_like import backend, state
from dopamine_like.errors import TrainingError
from dopamine_like.networks.q_network import QFunction
from dopamine_like.replay.memory import ReplayMemory, Transitions

# Maps the online network, the target network and a batch to losses [B] and scalars to log.
Loss = Callable[[QFunction, QFunction, Transitions], tuple[Any, dict[str, Any]]]


class Learner:
    """Makes several updates in one compiled call, and keeps the target network."""

    def __init__(
        self,
        online: QFunction,
        target: QFunction,
        loss: Loss,
        optimizer: keras.optimizers.Optimizer,
        replay: ReplayMemory,
        updates_per_call: int,
        rng: np.random.Generator,
    ) -> None:
        self._online, self._target, self._loss = online, target, loss
        self._optimizer, self._replay, self._rng = optimizer, replay, rng
        self._updates_per_call = (
            updates_per_call if backend.repeats_well(online.is_convolutional) else 1
        )
        self._totals: dict[str, float] = {}
        self._updates_in_totals = 0
        optimizer.build(online.model.trainable_variables)
        backend.fuse_updates(optimizer, online.model.trainable_variables)
        self._run = self._compile()
        self.copy_target = target.follower_of(online)
        self.copy_target()

    def learn(self, updates: int) -> None:
        """Makes exactly `updates` updates, through calls of two sizes so that two get compiled."""
        whole, singles = divmod(updates, self._updates_per_call)
        for count in [self._updates_per_call] * whole + [1] * singles:
            scalars = self._run(self._replay.draw_fractions(self._rng, count))
            for name, values in scalars.items():
                self._totals[name] = self._totals.get(name, 0.0) + float(values.sum())
            self._updates_in_totals += count
        if not np.isfinite(list(self._totals.values())).all():
            raise TrainingError(
                "The loss or its gradient is no longer finite. "
                "A lower learning rate or smaller rewards may help."
            )

    def statistics(self) -> dict[str, float]:
        """Returns means over the updates since the last call."""
        means = {name: total / self._updates_in_totals for name, total in self._totals.items()}
        self._totals, self._updates_in_totals = {}, 0
        return means

    def state(self) -> state.Tree:
        return {
            "online": state.numbered(self._online.variables),
            "target": state.numbered(self._target.variables),
            "optimizer": state.numbered(self._optimizer.variables),
            "rng": self._rng,
            **state.attributes(self, "_totals", "_updates_in_totals"),
        }

    def _update(self, batch: Transitions) -> dict[str, Any]:
        def mean_loss() -> tuple[Any, dict[str, Any]]:
            losses, scalars = self._loss(self._online, self._target, batch)
            if losses.shape != batch.reward.shape:
                raise ValueError(f"Expected a loss for each transition, got {losses.shape}.")
            loss = ops.mean(losses)
            return loss, {"loss": loss, **scalars}

        gradients, scalars = backend.gradients(mean_loss, self._online.model.trainable_variables)
        self._optimizer.apply(gradients)
        return {**scalars, "gradient_norm": backend.global_norm(gradients)}

    def _compile(self) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        """Returns a function from the replay's fractions for K batches to scalars [K]."""
        replay = self._replay

        def compile_updates(update: Callable[[Any], Any], reads: list[Any]) -> Callable[..., Any]:
            return backend.compile_function(
                lambda inputs: backend.repeat(update, inputs),
                reads=[*reads, *self._target.variables],
                writes=[*self._online.variables, *self._optimizer.variables],
                xla=not self._online.is_convolutional,
            )

        if not replay.on_host:
            return compile_updates(lambda x: self._update(replay.sample(x)), replay.variables)
        # One compiled call cannot span two devices.
        sample = backend.compile_function(
            lambda fractions: backend.repeat(replay.sample, fractions),
            reads=replay.variables,
            on_host=True,
        )
        update = compile_updates(self._update, [])
        return lambda fractions: update(sample(fractions))
