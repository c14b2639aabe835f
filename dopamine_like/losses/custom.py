"""What a loss of the user's own is given. docs/extending.md has an example."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from dopamine_like.backend.watching import changeable_variables
from dopamine_like.errors import UserError

_HOMELESS = (
    "which would be neither trained nor saved. Put it in a layer of the torso. One that is never "
    "to change may be made outside the loss, with trainable=False."
)


class Transitions(NamedTuple):
    """A batch of M transitions, with every switch applied. Under a distribution, values are means.

    Attributes:
        q: The value of the action taken, [M].
        target: What the agent would move it towards, [M]. No gradient flows through it.
        q_values: The value of every action, [M, A]. An illegal one's is -1e30.
        action: The action taken, [M].
        usual_loss: The loss that the switches alone would give, [M].
        log: `log(name, values)` adds the mean of a scalar or of values [M] to the run's metrics.
    """

    q: Any
    target: Any
    q_values: Any
    action: Any
    usual_loss: Any
    log: Callable[[str, Any], None]


Loss = Callable[[Transitions], Any]


def without_variables(loss: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses a loss with variables, which no optimizer would train and no checkpoint save."""

    @functools.wraps(loss)
    def checked(*arguments: Any, **named: Any) -> Any:
        try:
            with changeable_variables() as names:
                losses = loss(*arguments, **named)
        except ValueError as error:
            if "create a variable" not in str(error):  # Keras has no class for this error.
                raise
            raise UserError(f"The loss makes a variable, {_HOMELESS}") from error
        if names:
            raise UserError(f"The loss uses the variable {names[0]}, {_HOMELESS}")
        return losses

    return checked


class HasLoss:
    """A class of the user's that extends it gets the same check of its `loss`."""

    def __init_subclass__(cls) -> None:
        if "loss" in vars(cls) and not cls.__module__.startswith("dopamine_like."):
            cls.loss = without_variables(vars(cls)["loss"])  # type: ignore[attr-defined]
