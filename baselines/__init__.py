"""Published scores, installed as `dopamine_like.baselines`."""
