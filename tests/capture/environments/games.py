"""Environments that paint their tick and last action into a buffer that they reuse."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SCREEN = spaces.Box(0, 255, (8, 12, 3), np.uint8)
NO_ACTION = 99


class Painter(gymnasium.Env):
    """Red is the clock, green the last action, and blue is drawn at the reset."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 12}
    action_names = ["left", "stay", "right"]

    def __init__(self, length=5, skip=1, blind=False, render_mode=None):
        self.length, self.skip, self.blind, self.render_mode = length, skip, blind, render_mode
        self.action_space = spaces.Discrete(3, start=10)
        self.observation_space = spaces.Box(0, 255, (2,), np.float32) if blind else SCREEN
        self.buffer = np.zeros(SCREEN.shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tick, self.buffer[..., 2] = 0, self.np_random.integers(256)
        return self.paint(NO_ACTION), {"clock": 0}

    def step(self, action):
        assert self.action_space.contains(action)
        self.tick += 1
        info = {"clock": self.tick / 2, "text": "ignored"}
        return self.paint(action), float(action), self.tick >= self.length, False, info

    def render(self):
        return self.buffer

    def paint(self, action):
        self.buffer[..., :2] = self.tick * self.skip, action
        return self.buffer[0, 0, :2].astype(np.float32) if self.blind else self.buffer


class SameStep(gymnasium.Wrapper):
    """Resets in the step that ends an episode. `key` is where its info keeps the last picture."""

    def __init__(self, env, key):
        super().__init__(env)
        self.key = key

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated:
            last, (observation, info) = observation.copy(), self.env.reset()
            info |= {self.key: last} if self.key else {}
        return observation, reward, terminated, truncated, info


def resetting():
    return SameStep(Painter(), None)


class Crowd(ParallelEnv):
    """Ann plays ticks 0 to 2, Bo 0 to 5, and Cy, who has more actions, 2 to 5."""

    metadata = {"name": "crowd", "render_modes": ["rgb_array"]}
    possible_agents = ["ann", "bo", "cy"]
    lives = {"ann": (0, 3), "bo": (0, 6), "cy": (2, 6)}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.buffers = {agent: np.zeros(SCREEN.shape, np.uint8) for agent in self.lives}

    def observation_space(self, agent):
        return spaces.Dict(image=SCREEN, age=spaces.Discrete(9))

    def action_space(self, agent):
        return spaces.Discrete(7 if agent == "cy" else 4)

    def reset(self, seed=None, options=None):
        self.tick, self.agents = 0, ["ann", "bo"]
        return self.paint(self.agents, {}), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.tick += 1
        seen = [one for one, (first, last) in self.lives.items() if first <= self.tick <= last]
        dead = {agent: self.tick == self.lives[agent][1] for agent in seen}
        self.agents = [agent for agent in seen if not dead[agent]]
        rewards = {agent: actions.get(agent, 0) for agent in seen}
        infos = {agent: {} for agent in seen}
        return self.paint(seen, actions), rewards, dead, dict.fromkeys(seen, False), infos

    def render(self):
        return np.full((6, 6, 3), self.tick, np.uint8)

    def paint(self, agents, actions):
        for agent in agents:
            slot = self.possible_agents.index(agent)
            self.buffers[agent][:] = self.tick, actions.get(agent, NO_ACTION), slot + 1
        return {
            agent: {"image": self.buffers[agent], "age": self.tick - self.lives[agent][0]}
            for agent in agents
        }


class Still(gymnasium.Env):
    """Shows one sample of any observation space, and takes any action space."""

    def __init__(self, observation_space=SCREEN, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(2)
        observation_space.seed(0)
        self.shown = observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.shown, {}

    def step(self, action):
        return self.shown, 0.0, False, False, {}


class Restless(Painter):
    """Remembers earlier episodes, draws from the global generator, and prints."""

    resets = 0

    def reset(self, *, seed=None, options=None):
        print("a new game")
        self.resets += 1
        observation, info = super().reset(seed=seed)
        return observation, info | {"resets": self.resets, "luck": np.random.random()}


class Broken(Painter):
    def step(self, action):
        if self.tick == 3:
            raise RuntimeError("fell over")
        return super().step(action)


class Counting:
    def reset(self, seed):
        self.offset = seed % 3

    def act(self, observation):
        if isinstance(observation, dict):
            return {agent: seen["age"] % 4 for agent, seen in observation.items()}
        return 10 + (int(observation[0, 0, 0]) + self.offset) % 3


class Watching:
    """Each view's agent does the number of its slot, plus one."""

    reads = "frames"

    def act(self, frames):
        assert frames.dtype == np.uint8 and frames.shape[1:] == SCREEN.shape
        return frames[:, 0, 0, 2:] + 0.2


def check_paired(episode, skip=1):
    """Of a Painter's episode."""
    pixels, actions = episode.frames()[:, 0, 0], episode.action_array()[:, 0, 0] + 10
    assert pixels[:, 0].tolist() == [skip * tick for tick in range(episode.ticks + 1)]
    assert pixels[:, 1].tolist() == [NO_ACTION, *actions]
    assert len(set(pixels[:, 2])) == 1
    assert episode.actions["reward"].to_pylist() == actions.tolist()


gymnasium.register("AgoraPainter-v0", Painter)
