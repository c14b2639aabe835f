"""The sets of Atari games that papers report on. Each holds the one before it."""

_ATARI_100K = """
    alien amidar assault asterix bank_heist battle_zone boxing breakout chopper_command
    crazy_climber demon_attack freeway frostbite gopher hero jamesbond kangaroo krull
    kung_fu_master ms_pacman pong private_eye qbert road_runner seaquest up_n_down
"""
_REST_OF_NATURE = """
    asteroids atlantis beam_rider bowling centipede double_dunk enduro fishing_derby gravitar
    ice_hockey montezuma_revenge name_this_game riverraid robotank space_invaders star_gunner
    tennis time_pilot tutankham venture video_pinball wizard_of_wor zaxxon
"""
_REST_OF_57 = """
    berzerk defender phoenix pitfall skiing solaris surround yars_revenge
"""

GAME_SETS = {
    "atari100k": _ATARI_100K.split(),
    "nature49": sorted((_ATARI_100K + _REST_OF_NATURE).split()),
    "atari57": sorted((_ATARI_100K + _REST_OF_NATURE + _REST_OF_57).split()),
}
