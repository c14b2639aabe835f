"""Keras networks: a torso that suits the observations, and a head."""
