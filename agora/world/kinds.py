"""Who and what there is, with the figures that book-keeping and scene tokens need.

Reach, damage and everything else that decides an outcome is in `engine/attacks.py`.
"""

from enum import IntEnum

from agora.world.records import record_type, table


class Kind(IntEnum):
    NONE = 0
    AMAZON = 1
    NECROMANCER = 2
    BARBARIAN = 3
    PALADIN = 4
    SORCERESS = 5
    SKELETON = 6
    BONE_ARCHER = 7
    ZOMBIE = 8
    RATMAN = 9
    SPIDER = 10
    CULTIST = 11
    BRUTE = 12
    MUMMY = 13
    BOSS = 14
    ARROW = 15
    BONE_SHARD = 16
    FIREBOLT = 17
    VENOM = 18
    SHADOW_BOLT = 19


HEROES = tuple(Kind(value) for value in range(Kind.AMAZON, Kind.SKELETON))
MONSTERS = tuple(Kind(value) for value in range(Kind.SKELETON, Kind.BOSS))
CHARACTER_KINDS = (*HEROES, *MONSTERS, Kind.BOSS)
PROJECTILE_KINDS = tuple(Kind(value) for value in range(Kind.ARROW, len(Kind)))

TEAMS = 5
MONSTER_TEAM = 4
"""Heroes are on teams 0 to 3."""


class Animation(IntEnum):
    IDLE = 0
    WALK = 1
    ATTACK = 2
    CAST = 3
    HIT = 4
    DEATH = 5


class Pace(IntEnum):
    SLOW = 0
    FAST = 1
    RUSH = 2
    """Dashes and knock-back."""


PHASES = 48
"""Idle and walk loop after this many ticks; other animations hold their last phase."""

FIGURE = record_type(
    health="i2",
    pace="i2",
    cooldown="i2",  # ticks between abilities; 0 for a kind that has none
    respawn="i2",  # ticks as a corpse; 0 for a kind that stays dead
    attack_windup="i2",  # the phase at which the blow lands
    cast_windup="i2",
    focus="i2",  # units ahead at which a melee attack is centred
)
FIGURES = table(
    FIGURE,
    len(Kind),
    {
        Kind.AMAZON: (100, Pace.FAST, 120, 75, 7, 6, 0),
        Kind.NECROMANCER: (90, Pace.FAST, 150, 75, 5, 8, 0),
        Kind.BARBARIAN: (160, Pace.FAST, 120, 75, 8, 12, 22),
        Kind.PALADIN: (140, Pace.FAST, 180, 75, 5, 10, 26),
        Kind.SORCERESS: (80, Pace.FAST, 150, 75, 10, 8, 0),
        Kind.SKELETON: (40, Pace.SLOW, 0, 150, 10, 0, 22),
        Kind.BONE_ARCHER: (30, Pace.SLOW, 0, 150, 14, 0, 0),
        Kind.ZOMBIE: (60, Pace.SLOW, 0, 150, 16, 0, 20),
        Kind.RATMAN: (24, Pace.FAST, 0, 150, 7, 0, 20),
        Kind.SPIDER: (30, Pace.FAST, 0, 150, 12, 0, 0),
        Kind.CULTIST: (36, Pace.SLOW, 0, 150, 16, 0, 0),
        Kind.BRUTE: (100, Pace.SLOW, 0, 150, 18, 0, 26),
        Kind.MUMMY: (70, Pace.SLOW, 0, 150, 13, 0, 22),
        Kind.BOSS: (600, Pace.SLOW, 180, 0, 20, 30, 44),
    },
)

FLIGHT_SPEED = {
    Kind.ARROW: 12,
    Kind.BONE_SHARD: 10,
    Kind.FIREBOLT: 9,
    Kind.VENOM: 6,
    Kind.SHADOW_BOLT: 7,
}
"""Units a tick."""
