"""Scores and what they are compared with."""
