"""What a loss of the user's own is given. docs/extending.md has an example."""

from collections.abc import Callable
from typing import Any, NamedTuple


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
