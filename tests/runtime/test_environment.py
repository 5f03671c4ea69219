import pickle
import subprocess
import sys

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

from agora.base.errors import AgoraError
from agora.engine.drawing import EngineRenderer, draw
from agora.engine.engine import Engine
from agora.media.resize import resize
from agora.runtime.inference.dungeon.config import OBSERVATIONS
from agora.runtime.inference.dungeon.parallel import parallel_env
from agora.tokenize.scene import scenes_of
from agora.world.kinds import Kind
from agora.world.roster import PORTAL_OPENING
from agora.world.state import PLAYERS, Control, Mode
from agora.world.terrain import Theme
from tests.arena import EAST, arena, run

WAIT, STRIKE, WALK = (0, 0, 0), (0, 0, 1), (EAST, 0, 0)


class Counting:
    """A renderer whose every pixel is the number of frames that came before."""

    size, frames_per_call = (6, 4), 2

    def __init__(self, reads="scene"):
        self.reads = reads

    def reset(self, views=None, frames=None):
        self.first, self.inputs = frames, []

    def draw(self, inputs):
        self.inputs.append(inputs)
        numbers = 2 * len(self.inputs) - np.array([2, 1])[:, None, None, None]
        return np.broadcast_to(numbers, (len(inputs), 2, 4, 6, 3)).astype(np.uint8)


class Rooted(Engine):
    """A world in which nobody walks."""

    def step(self, actions):
        actions = actions.copy()
        actions["move"] = 0
        return super().step(actions)


def everyone(env, action):
    return dict.fromkeys(env.agents, action)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("observation", OBSERVATIONS)
@pytest.mark.parametrize("mode", [mode.name.lower() for mode in Mode])
def test_pettingzoo_accepts_it(mode, observation):
    def make():
        options = {"size": (32, 24), "max_ticks": 58, "ticks_per_step": 6}
        return parallel_env(mode=mode, observation=observation, **options)

    env = make()
    parallel_api_test(env, num_cycles=12)
    assert env.agents == []
    parallel_seed_test(make, num_cycles=4)
    observations, _ = env.reset(seed=1)
    assert all(env.observation_space(agent).contains(observations[agent]) for agent in env.agents)
    assert env.state_space.contains(env.state())


def test_it_converts_to_turns():
    env = parallel_to_aec(parallel_env(observation="vector", max_ticks=3))
    env.reset(seed=0)
    turns = 0
    for _ in env.agent_iter():
        env.step(None if env.last()[3] else WAIT)
        turns += 1
    assert turns == 4 * (3 + 1)


def test_pixels_are_the_engines_picture_of_each_agents_scene():
    env = parallel_env(render_mode="rgb_array")
    env.reset(seed=3)
    observations, *_ = env.step(everyone(env, WALK))
    expected = draw(scenes_of(env.save(), range(4)))
    assert np.array_equal(list(observations.values()), expected)
    assert np.array_equal(env.render(), expected[0])


def test_a_seed_fixes_every_later_map_and_seeds_differ():
    def maps(seed, **options):
        env, found = parallel_env(observation="vector", **options), []
        for episode in range(4):
            env.reset(seed=None if episode else seed)
            found.append((env.save().map.seed, env.save().map.theme))
        return found

    assert maps(0) == maps(np.int64(0)) and len({*maps(0), *maps(1), *maps(None)}) == 12
    assert len({theme for _, theme in maps(0) + maps(1)}) > 2
    assert {theme for _, theme in maps(0, theme="jail")} == {Theme.JAIL}


def test_agents_play_their_slots_and_bots_the_rest():
    env = parallel_env(observation="vector", players=2, ticks_per_step=8)
    env.reset(0, {"state": arena(*[(Kind.PALADIN, 400, 400 + 100 * n) for n in range(4)])})
    env.step({"player_0": WALK, "player_1": WAIT})
    bodies = env.save().characters
    assert bodies["x"][:2].tolist() == [432, 400]
    assert bodies[["x", "y"]][2:4].tolist() != [(400, 600), (400, 700)]


def test_the_trained_policies_play_the_ai_unless_bots_are_asked_for():
    def controls(**options):
        class Witness(Engine):
            def step(self, actions):
                seen.update(actions["control"][PLAYERS:].tolist())
                return super().step(actions)

        seen, env = set(), parallel_env(Witness, observation="vector", **options)
        env.reset(seed=0)
        env.step(everyone(env, WAIT))
        return seen

    assert controls() == {Control.POLICY} and Control.POLICY not in controls(ai="bots")


def test_skirmish_rewards_deaths_and_victory():
    cast = [(Kind.BARBARIAN, 400, 400, 0), (Kind.AMAZON, 430, 400, 1), (Kind.AMAZON, 700, 400, 1)]
    state = arena(*cast, mode=Mode.SKIRMISH)
    state.characters["health"][1:3] = 1
    env = parallel_env(mode="skirmish", teams=(1, 2), observation="vector", ticks_per_step=20)
    env.reset(0, {"state": state})
    _, rewards, terminated, truncated, _ = env.step(everyone(env, WAIT) | {"player_0": STRIKE})
    expected = run(state, (20, [STRIKE])).rewards().sum(axis=0)[:3]
    assert list(rewards.values()) == pytest.approx(expected) and expected[0] > 1 > -1 > expected[1]
    assert list(terminated.values()) == [False, True, False] and not any(truncated.values())
    assert env.agents == ["player_0", "player_2"]

    while env.agents:
        _, _, terminated, _, infos = env.step({"player_0": WAIT, "player_2": (0, 8, 1)})
    assert all(terminated.values()) and infos["player_2"]["end"] == "victory"
    assert [info["won"] for info in infos.values()] == [False, True]
    with pytest.raises(AgoraError, match="episode is over"):
        env.step({"player_0": WAIT})


def test_a_death_in_coop_ends_nothing_and_time_truncates():
    state = arena((Kind.BARBARIAN, 400, 400), (Kind.RATMAN, 425, 400))
    state.characters["health"][1] = 1
    env = parallel_env(observation="vector", players=2, ticks_per_step=20, max_ticks=25)
    env.reset(0, {"state": state})
    *_, infos = env.step({"player_0": STRIKE, "player_1": WAIT})
    assert infos["player_1"]["health"] == 0 and len(env.agents) == 2
    _, _, terminated, truncated, infos = env.step(everyone(env, WAIT))
    assert all(truncated.values()) and not any(terminated.values())
    assert infos["player_0"]["tick"] == 25 and env.agents == []


def test_the_portal_ends_a_step_early_and_the_picture_is_of_its_last_tick():
    state = arena((Kind.PALADIN, 400, 400))
    state.game.portal, state.game.portal_x, state.game.portal_y = PORTAL_OPENING, 436, 400
    env = parallel_env(renderer=Counting("actions"), players=1, ticks_per_step=8)
    env.reset(0, {"state": state})
    observations, rewards, terminated, _, infos = env.step({"player_0": WALK})
    assert (rewards, terminated) == ({"player_0": 5}, {"player_0": True})
    assert infos["player_0"]["tick"] == 3 and (observations["player_0"] == 2).all()


def test_a_scene_renderer_is_shown_every_tick():
    renderer = Counting()
    env = parallel_env(renderer=renderer, players=1, ticks_per_step=4, size=(3, 2))
    start = arena((Kind.PALADIN, 400, 400))
    env.reset(0, {"state": start})
    observations, *_ = env.step({"player_0": WALK})
    states = run(start, (4, [WALK])).states(np.array([0, 0, 1, 2, 3, 4]))
    expected = np.stack([scenes_of(state, [0]) for state in states], axis=1)
    assert np.array_equal(np.concatenate(renderer.inputs, axis=1), expected)
    assert np.array_equal(observations["player_0"], np.full((2, 3, 3), 5))
    assert renderer.first is None


def test_an_actions_renderer_starts_from_the_true_picture():
    renderer = Counting("actions")
    env = parallel_env(renderer=renderer, players=2)
    observations, _ = env.reset(seed=0)
    truth = resize(draw(scenes_of(env.save(), [0, 1])), renderer.size)
    assert np.array_equal(renderer.first, truth)
    assert np.array_equal(list(observations.values()), truth)
    env.step({"player_0": WALK, "player_1": STRIKE})
    (inputs,) = renderer.inputs
    assert inputs.shape == (2, 2, 20, 3) and (inputs[:, :, :2] == [WALK, STRIKE]).all()
    assert inputs[:, :, 2:].any() and env.metadata["render_fps"] == 15


@pytest.mark.parametrize("sim", [Rooted(), Rooted, lambda: Rooted(), f"{__name__}:Rooted"])
def test_it_runs_on_a_users_world(sim):
    env = parallel_env(sim, observation="vector", players=1)
    env.reset(0, {"state": arena((Kind.PALADIN, 400, 400))})
    env.step({"player_0": WALK})
    assert (env.save().game.clock, env.save().characters["x"][0]) == (1, 400)


def test_a_pickled_environment_plays_on_alike():
    env = parallel_env(observation="vector", ticks_per_step=5)
    env.reset(seed=0)
    env.step(everyone(env, WALK))
    twin = pickle.loads(pickle.dumps(env))
    for each in (env, twin):
        each.step(everyone(each, STRIKE))
    assert np.array_equal(env.state(), twin.state())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "race"}, "coop, boss, deathmatch, skirmish"),
        ({"theme": ["cave", "moon"]}, "'moon'"),
        ({"ai": "people"}, "trained, bots"),
        ({"observation": "depth"}, "pixels, scene, vector"),
        ({"teams": (2, 2)}, "skirmish"),
        ({"mode": "skirmish", "teams": (15, 15)}, "at most 20"),
        ({"mode": "deathmatch", "players": 5}, "from 1 to 4"),
        ({"size": (0, 10)}, "size"),
        ({"max_ticks": 1.5}, "max_ticks"),
        ({"render_mode": "human"}, "rgb_array"),
        ({"sim": EngineRenderer()}, "lacks restore, step, save"),
        ({"renderer": Counting("sound")}, '"scene" or "actions"'),
        ({"renderer": Counting(), "ticks_per_step": 3}, "multiple of 2"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(AgoraError, match=message):
        parallel_env(**options)


def test_misuse_is_refused_and_changes_nothing():
    env = parallel_env(observation="vector", players=1)
    with pytest.raises(AgoraError, match="reset"):
        env.step({})
    env.reset(seed=0)
    wrong = [(9, 0, 0), (0, -1, 0), (0.5, 0, 0), (0, 0), 3, None, (2**70, 0, 0), [[1], 0, 0]]
    for actions in [{}, [WAIT], {"player_0": WAIT, "ghost": WAIT}]:
        with pytest.raises(AgoraError, match="action|agent"):
            env.step(actions)
    for action in wrong:
        with pytest.raises(AgoraError, match="three integers"):
            env.step({"player_0": action})
    for state in ("start", arena()):
        with pytest.raises(AgoraError, match="state"):
            env.reset(options={"state": state})
    assert env.save().game.clock == 0 and env.agents == ["player_0"]

    liar = Counting()
    liar.size = (8, 8)
    with pytest.raises(AgoraError, match="promise uint8 of shape"):
        parallel_env(renderer=liar).reset()


def test_it_needs_no_torch_and_names_a_missing_extra():
    script = """
import sys
from agora.base.errors import AgoraError
from agora.runtime.inference.dungeon.parallel import parallel_env
sys.modules["torch"] = sys.modules["ray"] = sys.modules["pettingzoo"] = None
try:
    parallel_env()
except AgoraError as error:
    print(error)
del sys.modules["pettingzoo"]
print(parallel_env().reset()[0]["player_3"].shape)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ".[envs]" in result.stdout and "(480, 640, 3)" in result.stdout, result.stderr
