"""Experience replay in backend variables."""

import dopamine_like.backend  # noqa: F401  First, since it imports Keras quietly.
