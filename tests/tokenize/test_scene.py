import numpy as np

from agora.tokenize.scene import scenes, scenes_of
from agora.tokenize.tokens import (
    FIELD_NAMES,
    FIRST_EFFECT,
    FIRST_OTHER,
    FIRST_PLAYER,
    FIRST_PROJECTILE,
    FIRST_TILE,
    PORTAL,
    TOKENS,
    Effect,
    Token,
)
from agora.world.kinds import Animation, Kind
from agora.world.state import Event
from agora.world.terrain import Structure, Theme
from tests.arena import EAST, WEST, arena, run


def fields(token):
    names = FIELD_NAMES[Token(token[0]).name.lower()]
    assert not token[len(names) :].any()
    return dict(zip(names, token.tolist(), strict=False))


def test_the_layout_adds_up():
    assert (FIRST_TILE, FIRST_PLAYER, FIRST_OTHER, FIRST_PROJECTILE, TOKENS) == (
        2,
        146,
        150,
        182,
        342,
    )


def test_view_and_roster():
    state = arena((Kind.ZOMBIE, 100, 100), (Kind.PALADIN, 425, 490))
    state.map.theme, state.game.clock = Theme.SEWER, 13
    state.characters["health"][:2], state.characters[1].cooldown = (0, 36), 90
    scene = scenes_of(state, [1])[0]
    view = {
        "x": 25,
        "y": 10,
        "kind": 4,
        "phase": 2,
        "health": 5,
        "theme": 4,
        "charge": 4,
        "slot": 1,
    }
    assert {name: value for name, value in fields(scene[0]).items() if value} == {"type": 1, **view}
    assert scene[1, 3:6].tolist() == [-Kind.ZOMBIE, Kind.PALADIN, 0]


def test_the_viewers_tile():
    state = arena((Kind.PALADIN, 425, 490), walls=[(11, 12)])
    state.map.light[14, 11] = 7
    tile = fields(scenes_of(state, [0])[0, FIRST_TILE + 5 * 12 + 5])
    # The tile's centre is (440, 520), 15 and 30 units from the viewer.
    assert (tile["x"], tile["y"]) == (320 + 15 - 30, 240 + 480 - 457)
    assert [tile[f"structure_{cell}"] for cell in range(4)] == [0, Structure.WALL, 0, 0]
    assert [tile[f"light_{corner}"] for corner in range(9)] == [63] * 7 + [7, 63]


def test_tiles_off_the_map_are_empty():
    tiles = scenes_of(arena((Kind.PALADIN, 90, 10)), [0])[0, FIRST_TILE:FIRST_PLAYER]
    used = tiles.reshape(12, 12, -1).any(axis=-1)
    assert used[5:, 4:].all() and used.sum() == 7 * 8


def test_a_character():
    state = arena((Kind.PALADIN, 400, 400), (Kind.BRUTE, 500, 440))
    brute = state.characters[1]
    brute.facing, brute.animation, brute.phase, brute.health = 6, Animation.WALK, 9, 1
    assert list(fields(scenes_of(state, [0])[0, FIRST_PLAYER + 1]).values()) == [
        *(Token.CHARACTER, 380, 310, Kind.BRUTE),
        *(6, Animation.WALK, 2, 1, 4, 63),
    ]


def test_a_character_out_of_view_keeps_its_place_and_health():
    state = arena((Kind.PALADIN, 900, 400), (Kind.BRUTE, 500, 400))
    state.characters[1].health = 50
    trajectory = run(state, (40, [(EAST, 0, 0)]), (40, [(WEST, 0, 0)]))
    before, away, after = scenes(trajectory.states([0, 40, 80]), [0])[0, :, FIRST_PLAYER + 1]
    assert not away.any()
    assert fields(before)["health"] == 8 and after[[1, 2, 7]].tolist() == before[[1, 2, 7]].tolist()


def test_a_projectile_and_the_effects_of_its_hit():
    state = arena((Kind.SORCERESS, 400, 400), (Kind.BRUTE, 490, 400))
    trajectory = run(state, (1, [(0, 0, 1)]), (40, [(0, 0, 0)]))
    flying, hit, later = scenes(trajectory.states([14, 21, 29]), [0])[0]
    assert flying[FIRST_PROJECTILE, :5].tolist() == [Token.PROJECTILE, 338, 249, Kind.FIREBOLT, 0]
    assert hit[FIRST_EFFECT : FIRST_EFFECT + 3, :4].tolist() == [
        [Token.EFFECT, 392, 276, Effect.FIRE_IMPACT],
        [Token.EFFECT, 410, 285, Effect.BLOOD],
        [0, 0, 0, 0],
    ]
    assert not later[FIRST_PROJECTILE:].any()


def test_the_boss_telegraphs_where_it_will_strike():
    trajectory = run(arena((Kind.BOSS, 400, 400)), (30, [(0, 4, 1)]))
    auras = scenes(trajectory.states([1, 11, 21, 25]), [0])[0, :, FIRST_EFFECT]
    assert auras[:, [1, 2, 3, 6]].tolist() == [[276, 262, Effect.CLEAVE, n] for n in range(4)]


def test_the_portal():
    state = arena((Kind.PALADIN, 400, 400))
    state.game.portal, state.game.portal_x, state.game.portal_y = 20, 440, 400
    assert scenes_of(state, [0])[0, PORTAL, [0, 1, 2, 6]].tolist() == [Token.PORTAL, 360, 260, 1]


def test_too_many_effects_keep_the_auras_and_the_newest():
    state = arena((Kind.SORCERESS, 400, 400))
    state.characters[0].animation = Animation.CAST
    state.game.clock, state.game.event_count = 1, 128
    state.events["event"], state.events["y"] = Event.HEAL, 400
    state.events["x"] = 400 + np.arange(128)
    effects = scenes_of(state, [0])[0, FIRST_EFFECT:]
    assert effects[0, 3] == Effect.FROST_NOVA
    assert effects[1:, 1].tolist() == list(range(320 + 127, 320, -1))
