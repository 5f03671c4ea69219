import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agora.agents.trained import memories_for
from agora.tokenize.memory import GRUDGE, Focus
from agora.tokenize.observations import FEATURES, carry_out, observe
from agora.world.kinds import Kind
from agora.world.records import blank, copy
from agora.world.state import ACTION
from agora.world.terrain import CELL, SIZE, STOPS_BODIES, STOPS_SHOTS
from tests.arena import EAST, arena, played

SCREEN = [(14, row) for row in range(5, 16)]


def look(state, slot=0, memory=None):
    out = np.zeros(FEATURES, np.int8)
    observe(state, slot, memories_for(0, 1)[0] if memory is None else memory, out)
    return out.tolist()


def cells_in_sight(state, body):
    """Worked out afresh: what rays from the body, or from its cell's centre, reach in 8 cells.

    The cells beside those are added, for the sides that they show and for the wall grid.
    """
    solid, lit = state.map.solid, np.zeros((SIZE, SIZE), bool)
    angles, lengths = np.linspace(0, 2 * np.pi, 720), np.arange(0, 8 * CELL, CELL // 3)
    for x, y in ((body.x, body.y), ((body.x // CELL + 0.5) * CELL, (body.y // CELL + 0.5) * CELL)):
        columns, rows = (
            np.clip((at + np.outer(along(angles), lengths)) // CELL, 0, SIZE - 1).astype(int)
            for at, along in ((x, np.cos), (y, np.sin))
        )
        clear = np.cumsum(solid[rows, columns] & STOPS_SHOTS, axis=1) == 0
        lit[rows[clear], columns[clear]] = True
    lit = np.any([np.roll(lit, (j, i), (0, 1)) for j in (-1, 0, 1) for i in (-1, 0, 1)], axis=0)
    lit[max(body.y - 72, 0) // CELL : (body.y + 72) // CELL + 1][
        :, max(body.x - 72, 0) // CELL : (body.x + 72) // CELL + 1
    ] = True
    return lit


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from([0, 1, 2, 3, 5]), st.integers(0, 100), st.integers(4, 19))
def test_changing_everything_out_of_sight_changes_no_observation(episode, tick, slot):
    state, random = played(episode).state(tick), np.random.default_rng(tick)
    body, changed = state.characters[slot], copy(state)
    hidden = ~cells_in_sight(state, body)
    changed.map.solid[hidden] = random.choice([0, STOPS_BODIES, 3], hidden.sum())
    rows, columns = np.nonzero(hidden)
    for other, them in enumerate(changed.characters):
        leads = body.team == them.team and other < 4
        if hidden[them.y // CELL, them.x // CELL] and not leads:
            cell = random.integers(len(rows))
            them.x, them.y, them.health = columns[cell] * CELL + 20, rows[cell] * CELL + 20, 7
    assert look(changed, slot) == look(state, slot)


def test_an_enemy_shows_only_when_near_and_in_line_of_sight():
    def seen(*place):
        return look(arena((Kind.SKELETON, 460, 420), (Kind.AMAZON, *place), walls=SCREEN))

    alone = look(arena((Kind.SKELETON, 460, 420), walls=SCREEN))
    assert seen(620, 420) == seen(460, 720) == alone != seen(460, 600)


def test_a_companion_always_knows_where_its_player_is():
    def seen(y):
        state = arena((Kind.PALADIN, 460, 420), (Kind.AMAZON, 1200, y), walls=SCREEN)
        state.characters[0].owner = 1
        return look(state)

    assert seen(420) != seen(800)


def test_a_lost_enemy_is_remembered_where_it_was_last_seen_and_then_forgotten():
    state = arena((Kind.SKELETON, 460, 420), (Kind.AMAZON, 500, 620), walls=SCREEN)
    memory = memories_for(0, 1)[0]
    look(state, 0, memory)
    state.game.clock, state.characters[1].x = 4, 700
    elsewhere = copy(state)
    elsewhere.characters[1].y = 300
    assert look(elsewhere, 0, copy(memory)) == look(state, 0, memory) == look(state, 0, memory)
    assert (memory.focus, memory.x, memory.y) == (Focus.LOST_ENEMY, 500, 620)
    state.game.clock = GRUDGE + 4
    look(state, 0, memory)
    assert memory.focus == Focus.STROLL


def test_all_eight_orientations_look_alike_and_choices_are_turned_back():
    observations, moves = [], set()
    for swap in (1, -1):
        for sx, sy in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            (dx, dy), (i, j) = (100 * sx, 30 * sy)[::swap], (-sx, sy)[::swap]
            bodies = (Kind.SKELETON, 820, 820), (Kind.AMAZON, 820 + dx, 820 + dy)
            memory, action = memories_for(0, 1)[0], blank(ACTION)
            observations.append(look(arena(*bodies, walls=[(20 + i, 20 + j)]), 0, memory))
            carry_out(memory, EAST, 1, 0, action)
            angle = np.angle(complex(dx, dy)) / (2 * np.pi)
            assert (action.move, action.aim) == (round(angle * 8) % 8 + 1, round(angle * 16) % 16)
            moves.add(int(action.aim))
    assert len(moves) == 8 and all(each == observations[0] for each in observations)


def test_the_dead_and_those_off_the_map_see_nothing():
    state = arena((Kind.SKELETON, 460, 420), (Kind.AMAZON, 30_000, -5))
    state.characters[0].health = 0
    assert not any(look(state, 0) + look(state, 1))
