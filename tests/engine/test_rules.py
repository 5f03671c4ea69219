import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora.engine.attacks import OVERLAP, WALL_ROOM
from agora.engine.engine import Engine
from agora.tokenize.simulation import inputs
from agora.tokenize.walls import wall_grids
from agora.world.kinds import FIGURES, Animation, Kind
from agora.world.motion import Branch
from agora.world.records import stack
from agora.world.state import CHARACTERS, NOBODY, PROJECTILES, End, Event, Mode
from agora.world.terrain import CELL, STOPS_BODIES
from tests.arena import EAST, SOUTH_EAST, WEST, arena, played, run

WALL = [(11, row) for row in range(48)]  # from x = 440
STILL, ATTACK, ABILITY = (0, 0, 0), (0, 0, 1), (0, 0, 2)
quick = settings(max_examples=150, derandomize=True, deadline=None)
moments = st.tuples(st.integers(0, 9), st.integers(0, 199))


def position(trajectory, slot=0):
    return trajectory.entities[-1, slot].x, trajectory.entities[-1, slot].y


def events(trajectory, event):
    return trajectory.events[trajectory.events["event"] == event]


def decide(state, actions):
    engine = Engine()
    engine.restore(state)
    return engine.step(actions)


def test_a_wall_stops_a_walk_and_says_so_once():
    trajectory = run(arena((Kind.PALADIN, 400, 400), walls=WALL), (20, [(EAST, 0, 0)]))
    assert position(trajectory) == (440 - WALL_ROOM, 400)
    assert events(trajectory, Event.BLOCKED_MOVE)["clock"].tolist() == [7]


def test_a_slanted_walk_slides_along_a_wall():
    trajectory = run(arena((Kind.PALADIN, 428, 400), walls=WALL), (5, [(SOUTH_EAST, 0, 0)]))
    assert position(trajectory) == (428, 420)
    assert set(trajectory.outcomes.characters.branch[:, 0]) == {Branch.SLIDE_RIGHT}


def test_bodies_block_and_corpses_do_not():
    state = arena((Kind.PALADIN, 400, 400), (Kind.ZOMBIE, 450, 400))
    assert position(run(state, (30, [(EAST, 0, 0)]))) == (420, 400)
    state.characters[1].health = 0
    assert position(run(state, (30, [(EAST, 0, 0)]))) == (520, 400)


def test_overlaps_are_pushed_out():
    state = arena(
        (Kind.PALADIN, 444, 400), (Kind.ZOMBIE, 200, 200), (Kind.MUMMY, 204, 200), walls=WALL
    )
    trajectory = run(state, (6, [STILL]))
    assert position(trajectory) == (428, 400)
    assert position(trajectory, 2)[0] - position(trajectory, 1)[0] == 20


def test_melee_lands_after_the_wind_up_on_enemies_in_front():
    around = [(Kind.BRUTE, 440, 400), (Kind.BRUTE, 360, 400), (Kind.AMAZON, 425, 425)]
    trajectory = run(arena((Kind.PALADIN, 400, 400), *around), (20, [(EAST, 0, 1)]))
    hits = events(trajectory, Event.MELEE_HIT)
    assert hits[["clock", "slot", "source", "amount"]].tolist() == [(6, 1, 0, 14), (19, 1, 0, 14)]
    assert (trajectory.entities.x[:13, 0] == 400).all()
    assert trajectory.entities.animation[8, 1] == Animation.HIT


def test_an_arrow_flies_over_water_and_not_through_a_wall():
    state = arena((Kind.AMAZON, 400, 400), (Kind.BRUTE, 560, 400), walls=WALL)
    script = (1, [ATTACK]), (30, [STILL])
    assert run(state, *script).events["event"].tolist() == [Event.IMPACT]
    state.map.solid[:, 11] = STOPS_BODIES
    hits = events(run(state, *script), Event.PROJECTILE_HIT)
    assert hits[["slot", "source", "cause", "amount"]].tolist() == [(1, 0, Kind.ARROW, 10)]


def test_death_leaves_a_corpse_and_then_a_respawn():
    state = arena((Kind.BARBARIAN, 400, 400), (Kind.RATMAN, 435, 400))
    trajectory = run(state, (1, [ATTACK]), (170, [STILL, STILL]))
    died, returned = (events(trajectory, e)["clock"][0] for e in (Event.DEATH, Event.RESPAWN))
    assert returned - died == FIGURES[Kind.RATMAN].respawn
    assert trajectory.entities[died + 20, 1].animation == Animation.DEATH
    assert trajectory.entities[-1, 1].health == FIGURES[Kind.RATMAN].health
    assert trajectory.entities[-1, 0].score == 1


@pytest.mark.parametrize(("kind", "shots"), [(Kind.AMAZON, 5), (Kind.NECROMANCER, 8)])
def test_volleys_spread(kind, shots):
    results = run(arena((kind, 900, 900)), (30, [ABILITY])).outcomes.characters[:, 0]
    assert len(set(results.launch_direction[results.launch > 0])) == shots


def test_an_ability_waits_for_its_cooldown():
    trajectory = run(arena((Kind.SORCERESS, 400, 400)), (200, [ABILITY]))
    assert events(trajectory, Event.ABILITY)["clock"].tolist() == [0, 150]


def test_the_charge_rushes_and_knocks_back():
    trajectory = run(arena((Kind.BARBARIAN, 400, 400), (Kind.BRUTE, 530, 400)), (22, [ABILITY]))
    assert position(trajectory) == (496, 400)
    assert position(trajectory, 1) == (554, 400)


def test_the_aura_heals_allies_only():
    state = arena((Kind.PALADIN, 400, 400), (Kind.AMAZON, 480, 400), (Kind.BRUTE, 400, 480))
    state.characters["health"][:3] = 130, 10, 10
    assert run(state, (14, [ABILITY])).entities.health[-1, :3].tolist() == [140, 40, 10]


def test_the_boss_can_be_dodged_after_its_telegraph():
    state = arena((Kind.AMAZON, 440, 400), (Kind.BOSS, 400, 400))
    stays = run(state, (40, [STILL, ABILITY]))
    runs = run(state, (10, [STILL, ABILITY]), (30, [(EAST, 0, 0)]))
    assert (stays.entities[-1, 0].health, runs.entities[-1, 0].health) == (55, 100)


def test_the_boss_opens_the_portal_that_ends_the_game():
    state = arena((Kind.BARBARIAN, 400, 400), (Kind.BOSS, 440, 400))
    state.characters[1].health = 1
    trajectory = run(state, (1, [ATTACK]), (60, [STILL]), (5, [(EAST, 0, 0)]))
    assert trajectory.events["event"][-2:].tolist() == [Event.BOSS_DEATH, Event.PORTAL]
    assert trajectory.games.end[[61, -1]].tolist() == [End.RUNNING, End.PORTAL]


def test_the_last_team_standing_wins_a_skirmish():
    state = arena((Kind.AMAZON, 400, 400, 0), (Kind.BARBARIAN, 435, 400, 1), mode=Mode.SKIRMISH)
    state.characters[0].health = 1
    game = run(state, (12, [STILL, (WEST, 8, 1)])).games[-1]
    assert (game.end, game.winner) == (End.VICTORY, 1)


@pytest.mark.parametrize("index", range(12))
def test_nobody_stays_in_a_wall_or_a_body(index):
    trajectory = played(index)
    bodies = trajectory.entities[30 if index % 5 == 4 else 0 :, :CHARACTERS]
    alive = bodies.health > 0
    assert wall_grids(trajectory.start.map, bodies)[..., 5, 5][alive].min() >= WALL_ROOM
    gaps = np.hypot(*(axis[:, None] - axis[..., None] for axis in (bodies.x, bodies.y)))
    both = alive[:, None] & alive[..., None] & ~np.eye(CHARACTERS, dtype=bool)
    assert gaps[both].min() >= OVERLAP


@quick
@given(moments, st.permutations(range(CHARACTERS)), st.permutations(range(PROJECTILES)))
def test_permuting_the_slots_permutes_the_outcome(moment, order, shot_order):
    trajectory, order, shot_order = played(moment[0]), np.array(order), np.array(shot_order)
    state, truth = trajectory.state(moment[1]), trajectory.outcomes[moment[1]]
    state.characters[:], state.history[:] = state.characters[order], state.history[order]
    state.projectiles[:] = state.projectiles[shot_order]
    outcome = decide(state, truth.actions[order])
    old_slot = np.concatenate([order, CHARACTERS + shot_order, [NOBODY]])
    outcome.characters["source"] = old_slot[outcome.characters["source"]]
    assert outcome.characters.tolist() == truth.characters[order].tolist()
    assert outcome.projectiles.tolist() == truth.projectiles[shot_order].tolist()


@quick
@given(moments, st.integers(0, 2**32 - 1))
def test_the_rules_read_only_what_the_model_is_given(moment, seed):
    trajectory, random = played(moment[0]), np.random.default_rng(seed)
    state, truth = trajectory.state(moment[1]), trajectory.outcomes[moment[1]]

    def seen():
        return [part.tobytes() for part in inputs(stack([state]), truth.actions[None])]

    before = seen()
    state.game.random, state.game.clock, state.game.mode = random.integers(4, size=3)
    state.characters["score"], state.characters["owner"] = random.integers(20, size=(2, 20))
    state.map.structure[:], state.map.ground[:] = 0, 0
    # Flip cells near characters, keeping each flip that the inputs do not show.
    for body in random.choice(state.characters[state.characters["kind"] > 0], 40):
        row, column = np.clip([body.y // CELL, body.x // CELL] + random.integers(-3, 4, 2), 0, 47)
        state.map.solid[row, column] ^= 3
        if seen() != before:
            state.map.solid[row, column] ^= 3
    assert seen() == before
    assert decide(state, truth.actions).tobytes() == truth.tobytes()
