"""What a network predicts for each action, and how it learns to.

M counts transitions, and Z the network's outputs for each action.
"""

from typing import Any, NamedTuple

from keras import ops

from dopamine_like.losses.custom import HasLoss


class Prediction(NamedTuple):
    outputs: Any  # [M, Z], for the action taken
    quantiles: Any  # [M, Z]; the fractions that an implicit network was asked for, or None
    importance: Any  # [M]


class Target(NamedTuple):
    """It is `reward + discount * (the return after next_state, under policy)`.

    No gradient flows through it.
    """

    reward: Any  # [M]
    discount: Any  # [M]
    next_outputs: Any  # [M, A, Z]
    policy: Any  # [M, A]; the chance of each next action

    def bootstrap(self, values: Any) -> Any:
        """Averages `values` [M, A, Z] under the policy."""
        return ops.sum(self.policy[:, :, None] * values, axis=1)

    def samples(self) -> Any:
        """Returns the target [M, Z] for outputs that are themselves returns."""
        return self.reward[:, None] + self.discount[:, None] * self.bootstrap(self.next_outputs)


class Returns(HasLoss):
    """A representation of the return, with its loss."""

    def outputs_per_action(self) -> int | None:
        """None means one for each quantile that the network is asked for."""
        raise NotImplementedError

    def quantiles_to_draw(self, purpose: str) -> int:
        """The purpose is "predict", "target" or "choose"."""
        return 0

    def numbers_per_loss(self) -> int:
        """Counts what one transition's loss works on, where that is more than the outputs."""
        return 0

    def q_values(self, outputs: Any) -> Any:
        """Maps [..., Z] to the mean return [...]."""
        return ops.mean(outputs, axis=-1)

    def loss(self, prediction: Prediction, target: Target) -> tuple[Any, Any]:
        """Returns each transition's loss [M], not yet weighted by importance, and priority [M]."""
        raise NotImplementedError
