"""The shipped Gin files, installed as `dopamine_like.gin_configs`."""
