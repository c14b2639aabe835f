"""What a name given to `--env` means."""

import functools
import re

import ale_py.roms

# These have no one-player mode, and loading one ends the process without an exception.
_MULTIPLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})
_ATARI_SPELLING = re.compile(
    r"(?:ale_py:)?(?P<ale>ALE/)?(?P<game>[\w '.-]+?)"
    r"(?:NoFrameskip|Deterministic)?(?P<version>-v\d+)?",
    re.IGNORECASE,
)
_ALSO_IN_GYMNASIUM = frozenset({"blackjack"})
_ATARI_VERSIONS = (None, "-v0", "-v4", "-v5")


@functools.cache
def atari_games() -> tuple[str, ...]:
    return tuple(sorted(set(ale_py.roms.get_all_rom_ids()) - _MULTIPLAYER_ONLY))


def atari_game(name: str) -> str | None:
    """Returns the ROM that `name` spells, such as "pong" for "ALE/Pong-v5", or None."""
    match = _ATARI_SPELLING.fullmatch(name)
    if not match or match["version"] not in _ATARI_VERSIONS:
        return None
    game = {_letters(game): game for game in atari_games()}.get(_letters(match["game"]))
    if game in _ALSO_IN_GYMNASIUM and match["version"] and not match["ale"]:
        return None
    return game


def canonical(name: str) -> str:
    """Returns one spelling for each environment."""
    return atari_game(name) or name


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
