"""`vector_env` plays the episodes that single environments do."""

import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from hypothesis import given, settings
from hypothesis import strategies as st

import agora
from agora.engine.engine import Engine
from tests.commands import result_of


def compare(count, seed, steps, threads=1, **arguments):
    """Returns how many episodes ended, and how many steps had a player who was out."""
    envs = agora.vector_env(count, threads=threads, **arguments)
    singles, ended, out = [agora.parallel_env(**arguments) for _ in range(count)], 0, 0
    names, seen = singles[0].possible_agents, envs.reset(seed=seed)[0]
    results = [(env.reset(seed=seed + n)[0], {}) for n, env in enumerate(singles)]
    rewards, each = np.zeros((count, len(names))), (count, len(names), -1)
    envs.action_space.seed(seed)
    for _ in range(steps):
        assert seen in envs.observation_space
        for game, (observations, paid, *_) in enumerate(results):
            for slot, name in enumerate(names):
                assert (seen.reshape(each)[game, slot] == np.ravel(observations.get(name, 0))).all()
                assert rewards.reshape(each)[game, slot] == pytest.approx(paid.get(name, 0))
            assert envs.save(game).tobytes() == singles[game].save().tobytes()
        actions = envs.action_space.sample()
        seen, rewards, terminated, truncated, infos = envs.step(actions)
        results = [
            env.step({x: own[names.index(x)] for x in env.agents})
            if env.agents
            else env.reset()[:1] + ({},)
            for env, own in zip(singles, actions.reshape(each), strict=True)
        ]
        assert (terminated | truncated).tolist() == [not env.agents for env in singles]
        assert truncated.tolist() == [len(x) > 2 and any(x[3].values()) for x in results]
        playing = infos["playing"].reshape(count, -1)
        assert playing.sum(axis=1).tolist() == [len(env.agents) for env in singles]
        ended, out = ended + (terminated | truncated).sum(), out + (playing.std(axis=1) > 0).any()
    envs.close()
    return ended, out


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from(["coop", "boss", "deathmatch", "skirmish"]),
    st.sampled_from(["vector", "scene", "pixels"]),
    st.sampled_from(["trained", "bots"]),
    st.integers(1, 4),
    st.integers(1, 5),
    st.integers(0, 1000),
)
def test_the_episodes_are_the_same(mode, observation, ai, players, ticks_per_step, seed):
    game = {"mode": mode, "observation": observation, "ai": ai, "players": players, "size": (8, 6)}
    assert compare(2, seed, 25, max_ticks=22, ticks_per_step=ticks_per_step, **game)[0] >= 2


def test_they_are_on_threads_and_when_players_die():
    game = {"mode": "skirmish", "teams": (3, 6), "players": 3, "observation": "vector"}
    ended, out = compare(32, 0, 30, threads=2, ticks_per_step=40, **game)
    assert ended > 10 and out > 5


class OneAtATime:
    def __init__(self):
        engine = Engine()
        self.restore, self.step, self.save = engine.restore, engine.step, engine.save


def test_they_are_with_a_users_world_and_with_learned_models(sim_run, layers_run):
    compare(3, 0, 8, sim=OneAtATime, observation="vector", max_ticks=5)
    compare(2, 0, 5, sim=sim_run, renderer=layers_run, players=2, size=(32, 24), max_ticks=3)


def test_one_player_suits_gymnasiums_wrappers():
    envs = RecordEpisodeStatistics(
        agora.vector_env(2, players=1, observation="vector", max_ticks=3)
    )
    envs.reset(seed=0)
    infos = [envs.step(np.zeros((2, 3), int))[4] for _ in range(3)][-1]
    assert infos["episode"]["l"].tolist() == [3, 3]


def test_mistakes_are_named(layers_run):
    envs, still = agora.vector_env(2, observation="vector"), np.zeros((2, 4, 3), int)
    with pytest.raises(agora.AgoraError, match="reset"):
        envs.step(still)
    envs.reset()
    for call, message in (
        (lambda: envs.step(still[0]), r"integers \(2, 4, 3\)"),
        (lambda: envs.step(still + [[[0]], [[3]]]), r"game 1 has \[3, 3, 3\]"),
        (lambda: envs.reset(seed=[1]), "2 games, and 1 seeds"),
        (lambda: agora.vector_env(0), "num_envs must be"),
        (lambda: agora.vector_env(2, moed="boss"), "no argument 'moed'"),
        (lambda: agora.vector_env(2, renderer=agora.load(layers_run)), "its own renderer"),
    ):
        with pytest.raises(agora.AgoraError, match=message):
            call()


def test_a_policy_trains_in_it_and_is_scored(tmp_path):
    game = "--env", "dungeon", "--env-arg", "max_ticks=40"
    sizes = "--set", "games=4", "--set", "horizon=16", "--steps", 200
    assert result_of("train", "policy", *game, "--out", tmp_path, *sizes)["mean_return"] is not None
    assert result_of("eval", "policy", tmp_path, *game, "--episodes", 2)["mean_length"] == 10
