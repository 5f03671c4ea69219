"""The arm and the drone."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agora.base.errors import AgoraError
from agora.capture.environments.making import EnvFactory
from benchmarks import experts

EXPERTS = {"Arm": experts.pusher, "Drone": experts.pilot}


def play(env, seed, choose):
    frames, over = [env.reset(seed=seed)[0]], False
    while not over:
        frame, _, ended, late, info = env.step(choose(env, []))
        frames, over = [*frames, frame], ended or late
    return info["is_success"], np.array(frames)


@pytest.mark.parametrize("name", EXPERTS)
def test_the_expert_succeeds_and_random_play_does_not(name):
    check_env(env := EnvFactory(name)(), skip_render_check=True)
    env.action_space.seed(0)
    assert sum(play(env, seed, EXPERTS[name])[0] for seed in range(20)) >= 18
    assert not any(play(env, seed, lambda *_: env.action_space.sample())[0] for seed in range(5))


@pytest.mark.parametrize("name", EXPERTS)
def test_other_art_changes_only_the_picture(name):
    day, night = (play(EnvFactory(name)(art=x), 3, EXPERTS[name])[1] for x in ("day", "night"))
    assert day.shape == night.shape and day.mean() > 2 * night.mean()


@pytest.mark.parametrize("action", [[0], [np.nan, 0], [[0, 0]]])
def test_a_bad_action_is_refused(action):
    (env := EnvFactory("Arm")()).reset(seed=0)
    with pytest.raises(AgoraError, match="two finite numbers"):
        env.step(action)
