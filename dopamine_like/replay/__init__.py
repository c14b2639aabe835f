"""Experience replay in backend variables."""
