"""Learning rules, as pure functions of arrays."""

import dopamine_like.backend  # noqa: F401  First, since it imports Keras quietly.
