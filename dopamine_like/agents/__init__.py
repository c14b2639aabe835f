"""Agents. Importing this package registers them, and their parts, with Gin."""

from dopamine_like.agents.dqn import DQNAgent

__all__ = ["DQNAgent"]
