"""`dopamine-like list`."""

from dopamine_like import catalogue

_KINDS = ("preset", "switch", "domain")


def list_all() -> None:
    """Shows the shipped configs and the Atari games, a line each."""
    from dopamine_like.environments import names  # Slow to import, and `--help` has no use for it.

    for name in sorted(catalogue.configs(), key=lambda name: _KINDS.index(catalogue.kind(name))):
        print(f"{catalogue.kind(name):<8}{name:<21}{catalogue.summary(name)}")
    for game in names.atari_games():
        print(f"{'game':<8}{game}")
