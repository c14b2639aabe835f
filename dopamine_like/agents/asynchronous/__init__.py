"""Asynchronous Q-learning, Sarsa and A3C (Mnih et al., 2016)."""
