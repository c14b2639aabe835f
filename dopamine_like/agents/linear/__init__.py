"""Tabular and linear methods (Sutton and Barto, 2018), and the same rules on a network."""
