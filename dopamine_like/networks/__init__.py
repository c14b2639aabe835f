"""Keras networks: a torso that suits the observations, and a head."""

import dopamine_like.backend  # noqa: F401  First, since it imports Keras quietly.
