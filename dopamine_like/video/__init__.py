"""Films of play: a picture of the environment, with the agent's values drawn beside it."""
