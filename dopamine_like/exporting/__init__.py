"""A trained network in forms that load without this library."""

import dopamine_like.backend  # noqa: F401  First, since it imports Keras quietly.
