"""The temporal-difference loss of a batch, under any set of switches."""

from typing import Any

import numpy as np
from keras import ops

from dopamine_like.agents.recurrence import BatchReader
from dopamine_like.losses import q_learning
from dopamine_like.losses.munchausen import Munchausen
from dopamine_like.losses.returns import Prediction, Returns, Target
from dopamine_like.networks.q_function import Draw, QFunction
from dopamine_like.replay.batch import Batch


class Objective:
    """Joins the networks to the learning rules.

    Args:
        target: The online network itself, when there is no target network.
        shape: The batch's (B, T).
    """

    def __init__(
        self,
        online: QFunction,
        target: QFunction,
        returns: Returns,
        double: bool,
        munchausen: Munchausen | None,
        shape: tuple[int, int],
        carries_memory: bool,
    ) -> None:
        self.online, self.target = online, target
        self._returns, self._double, self._munchausen = returns, double, munchausen
        self._shape = shape
        self._readers = {n: BatchReader(n, shape[0], carries_memory) for n in (online, target)}
        self.variables = [v for reader in self._readers.values() for v in reader.variables]
        # Each pass through a head has noise and quantiles of its own.
        self._purposes = {"predict": "predict", "target": "target"}
        if double or returns.quantiles_to_draw("choose"):
            self._purposes["choose"] = "choose"
        if munchausen:
            self._purposes["bonus"] = "choose"

    def randomness(self, rng: np.random.Generator, batches: int) -> dict[str, Draw]:
        rows = self._shape[0] * self._shape[1]
        return {
            name: self.online.draw(rng, (batches,), rows, self._returns.quantiles_to_draw(purpose))
            for name, purpose in self._purposes.items()
        }

    def __call__(self, batch: Batch, draws: dict[str, Draw]) -> tuple[Any, Any, dict[str, Any]]:
        """Returns the loss, a priority for each of the B rows, and scalars to log."""
        now, following = {}, {}
        for network, read in self._readers.items():
            now[network], following[network] = read(batch.states, training=network is self.online)
        action = ops.ravel(batch.action)
        prediction = Prediction(
            q_learning.at_actions(self.online.outputs(now[self.online], draws["predict"]), action),
            draws["predict"].get("quantiles"),
            ops.repeat(batch.importance, self._shape[1]),
        )
        target = self._target(batch, draws, now[self.target], following)
        losses, priorities = self._returns.loss(prediction, target)
        if not losses.shape == priorities.shape == action.shape:
            raise ValueError(
                f"Expected a loss and a priority each, {action.shape}: {losses.shape}."
            )

        def mean(values: Any, axis: int | None = None) -> Any:
            counted = ops.where(batch.valid > 0, ops.reshape(values, self._shape), 0.0)
            return ops.sum(counted, axis) / ops.sum(batch.valid, axis)

        q = self._returns.q_values(prediction.outputs)
        next_q = ops.sum(target.policy * self._returns.q_values(target.next_outputs), axis=1)
        error = target.reward + target.discount * next_q - q
        scalars = {"mean_q": mean(q), "td_error": mean(ops.abs(error))}
        return mean(prediction.importance * losses), mean(priorities, axis=1), scalars

    def _target(
        self, batch: Batch, draws: dict[str, Draw], now: Any, following: dict[QFunction, Any]
    ) -> Target:
        q_values = self._returns.q_values
        choosing = next_outputs = self.target.outputs(following[self.target], draws["target"])
        if "choose" in draws:
            chooser = self.online if self._double else self.target
            choosing = chooser.outputs(following[chooser], draws["choose"])
        policy = q_learning.greedy_policy(q_values(choosing))
        target = Target(ops.ravel(batch.reward), ops.ravel(batch.discount), next_outputs, policy)
        if self._munchausen:
            current = q_values(self.target.outputs(now, draws["bonus"]))
            action = ops.ravel(batch.action)
            target = self._munchausen.reshape(target, action, current, q_values(choosing))
        return Target(*map(ops.stop_gradient, target))
