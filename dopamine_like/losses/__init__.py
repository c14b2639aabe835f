"""Learning rules, as pure functions of arrays."""
