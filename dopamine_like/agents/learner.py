"""Updates the network from replay."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from dopamine_like import backend, state
from dopamine_like.agents.objective import Objective
from dopamine_like.errors import TrainingError
from dopamine_like.replay.batch import Batch
from dopamine_like.replay.memory import ReplayMemory
from dopamine_like.replay.prioritized import Prioritized

Scalars = dict[str, Any]


class Learner:
    """Makes several updates in one compiled call, and keeps the target network."""

    def __init__(
        self,
        objective: Objective,
        optimizer: keras.optimizers.Optimizer,
        max_gradient_norm: float | None,
        replay: ReplayMemory,
        updates_per_call: int,
        rng: np.random.Generator,
    ) -> None:
        self._objective, self._optimizer = objective, optimizer
        self._max_gradient_norm = max_gradient_norm
        self._replay, self._rng = replay, rng
        online, target = self._online, self._target = objective.online, objective.target
        # Across two devices, priorities can be revised only between calls.
        waits_for_priorities = replay.on_host and isinstance(replay.sampler, Prioritized)
        repeats = backend.repeats_well(online.is_convolutional) and not waits_for_priorities
        self._updates_per_call = updates_per_call if repeats else 1
        self._totals: dict[str, float] = {}
        self._updates_in_totals = 0
        self._descend = backend.descent(optimizer, online.trainable_variables)
        self._run = self._compile_apart() if replay.on_host else self._compile_together()
        self.copy_target = (lambda: None) if target is online else target.follower_of(online)
        self.copy_target()

    def learn(self, updates: int, step: int) -> None:
        """Makes exactly `updates` updates, through calls of two sizes so that two get compiled."""
        sampler = self._replay.sampler
        whole, singles = divmod(updates, self._updates_per_call)
        for count in [self._updates_per_call] * whole + [1] * singles:
            scalars = self._run(
                sampler.randomness(self._rng, count, step),
                self._objective.randomness(self._rng, count),
            )
            sampler.tidy(count)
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
            "memory": state.numbered(self._objective.variables),
            "rng": self._rng,
            **state.attributes(self, "_totals", "_updates_in_totals"),
        }

    def _update(self, batch: Batch, draws: Any) -> tuple[Any, Scalars]:
        """Returns new priorities, and scalars to log."""

        def evaluate() -> tuple[Any, tuple[Any, Scalars]]:
            loss, priorities, scalars = self._objective(batch, draws)
            return loss, (priorities, {"loss": loss, **scalars})

        variables = self._online.trainable_variables
        gradients, (priorities, scalars) = backend.gradients(evaluate, variables)
        norm, limit = backend.global_norm(gradients), self._max_gradient_norm
        self._descend(gradients, 1.0 if limit is None else limit / keras.ops.maximum(norm, limit))
        return priorities, {**scalars, "gradient_norm": norm}

    def _compile_together(self) -> Callable[..., Scalars]:
        replay = self._replay

        def sample_and_update(randomness: Any, draws: Any) -> Scalars:
            batch = replay.sample(randomness)
            priorities, scalars = self._update(batch, draws)
            replay.sampler.revise(batch.rows, priorities)
            return scalars

        return self._compile_updates(sample_and_update, replay.tables, replay.sampler.variables)

    def _compile_apart(self) -> Callable[..., Scalars]:
        """One compiled call cannot span two devices."""
        replay, sampler = self._replay, self._replay.sampler
        on_host = {"reads": replay.tables, "writes": sampler.variables, "on_host": True}

        def revise_one(rows: Any, priorities: Any) -> Any:
            sampler.revise(rows, priorities)
            return rows  # A loop must give something.

        sample = backend.compile_function(_repeated(replay.sample), **on_host)
        update = self._compile_updates(self._update, [], [])
        revise = backend.compile_function(_repeated(revise_one), **on_host)

        def run(randomness: Any, draws: Any) -> Scalars:
            batches = sample(randomness)
            priorities, scalars = update(batches, draws)
            revise(batches.rows, priorities)
            return scalars

        return run

    def _compile_updates(
        self, update: Callable[..., Any], reads: list[Any], writes: list[Any]
    ) -> Callable[..., Any]:
        own = [*self._online.variables, *self._optimizer.variables, *self._objective.variables]
        target = [] if self._target is self._online else self._target.variables
        return backend.compile_function(
            _repeated(update),
            reads=[*reads, *target],
            writes=[*writes, *own],
            xla=not self._online.is_convolutional,
        )


def _repeated(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function` for arguments that each have a leading axis of K."""
    return lambda *arguments: backend.repeat(lambda one: function(*one), arguments)
