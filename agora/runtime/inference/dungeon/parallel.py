"""`parallel_env`: the engine or a learned world as a PettingZoo environment."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from agora.adapters.dungeon.camera import Camera
from agora.agents.trained import ai_named
from agora.base.errors import AgoraError, needing_extra
from agora.capture.play import Cast
from agora.procgen.scenarios import begin
from agora.runtime.inference.dungeon.config import (
    DungeonEnvConfig,
    camera_of,
    checked_seed,
    configured,
    gone,
    playable,
    world_of,
)
from agora.runtime.inference.dungeon.screen import Screen
from agora.tokenize.scene import scenes_of
from agora.tokenize.vectors import VECTOR_FIELDS, vectors_of
from agora.world.actions import CHOICES, FIELDS
from agora.world.kinds import Kind
from agora.world.protocols import World
from agora.world.records import copy
from agora.world.rewards import rewards
from agora.world.state import (
    ENTITY,
    NOBODY,
    RATE,
    RECENT_EVENTS,
    SLOTS,
    End,
    State,
)

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ModuleNotFoundError:
    ParallelEnv = object  # `help(agora)` must work, and `parallel_env` names the missing extra.

ByAgent = dict[str, Any]


def parallel_env(
    sim: Any = None,
    renderer: Any = None,
    *,
    mode: str = "coop",
    theme: str | Sequence[str] | None = None,
    teams: tuple[int, int] | None = None,
    players: int | None = None,
    ai: Literal["trained", "bots"] = "trained",
    observation: Literal["pixels", "scene", "vector"] = "pixels",
    size: tuple[int, int] | None = None,
    max_ticks: int = 120 * RATE,
    ticks_per_step: int | None = None,
    render_mode: Literal["rgb_array"] | None = None,
) -> "DungeonEnv":
    """The game as a PettingZoo `ParallelEnv`. It needs the `envs` extra.

    Args:
        sim: A `World`, a function that makes one, `package.module:factory` or a run's folder.
            None is the engine's rules.
        renderer: The same for a `Renderer`. None is the engine's art.
        mode: coop, boss, deathmatch or skirmish.
        theme: One name, or several to draw from at each reset. None is all six.
        teams: The sizes of a skirmish's teams, (5, 5) unless given.
        players: How many slots, from the first, agents play: 4 unless given.
        ai: Who plays the AI characters that are left: the shipped policies, or scripted bots.
            Bots play any of the four players' slots that are left.
        observation: pixels, scene (tokens) or vector.
        size: Width and height of pictures, if not the renderer's.
        max_ticks: The episode is truncated after this many ticks.
        ticks_per_step: For how long an action is held: a multiple of the renderer's
            `frames_per_call`, which is the default.
        render_mode: "rgb_array" makes `render()` return the first agent's view.
    """
    with needing_extra("envs"):
        import pettingzoo  # noqa: F401

    config = configured(
        camera := camera_of(renderer), mode=mode, theme=theme, teams=teams, players=players, ai=ai,
        observation=observation, size=size, max_ticks=max_ticks, ticks_per_step=ticks_per_step,
        render_mode=render_mode,
    )  # fmt: skip
    return DungeonEnv(world_of(sim), camera, config)


class _HeldActions:
    """The `Policy` that plays whatever the agents last chose."""

    interval = 1

    def __init__(self, players: int) -> None:
        self.chosen = np.zeros((players, len(FIELDS)), np.int64)

    def reset(self, state: State, seed: int) -> None:
        self.chosen[:] = 0

    def act(self, state: State) -> np.ndarray:
        return self.chosen


class DungeonEnv(ParallelEnv):
    """Agent `player_N` plays slot N, and the slots that are left are played as in a capture."""

    metadata = {"name": "agora_v0", "render_modes": ["rgb_array"], "is_parallelizable": True}

    def __init__(self, world: World, camera: Camera, config: DungeonEnvConfig) -> None:
        self._config, self.render_mode = config, config.render_mode
        self.metadata = {**self.metadata, "render_fps": RATE / config.ticks_per_step}
        self._slots = {f"player_{slot}": slot for slot in range(config.players)}
        self.possible_agents = list(self._slots)
        self.agents: list[str] = []
        self.observation_spaces = {agent: config.spaces()[0] for agent in self._slots}
        self.action_spaces = {agent: config.spaces()[1] for agent in self._slots}
        table = (SLOTS, len(ENTITY.names or ()))
        self.state_space = spaces.Box(-(2**31), 2**31 - 1, table, dtype=np.int32)
        self.vector_fields = VECTOR_FIELDS

        self._world, self._held = world, _HeldActions(config.players)
        self._screen = Screen(camera, config)
        self._seed, self._episode, self._tick = secrets.randbits(63), -1, 0
        self._state: State = None

    def observation_space(self, agent: str) -> "spaces.Space":
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> "spaces.Space":
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Begin on a new map, or from `options["state"]`. A seed fixes later episodes too."""
        given = (options or {}).get("state")
        start = None if given is None else playable(given, self._config.players)
        if seed is not None:
            self._seed, self._episode = checked_seed(seed), -1
        self._episode, self._tick = self._episode + 1, 0
        episode_seed, scenario = self._config.opening(self._seed, self._episode)
        self._state = begin(scenario) if start is None else start
        self._world.restore(copy(self._state))
        self._cast = Cast(self._held, self._state, episode_seed, ai_named(self._config.ai))
        self._screen.begin(self._state)
        over = gone(self._state)
        self.agents = [agent for agent, slot in self._slots.items() if not over[slot]]
        return self._observations(), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Hold each agent's move, aim and button for a step's ticks, and sum their rewards."""
        self._started()
        if not self.agents:
            if actions:
                raise AgoraError("the episode is over: call reset() to begin another")
            return {}, {}, {}, {}, {}
        self._held.chosen = self._checked(actions)
        config = self._config
        earned = self._play(min(config.ticks_per_step, config.max_ticks - self._tick))
        over, late = gone(self._state), self._tick >= config.max_ticks
        observations, infos = self._observations(), self._infos()
        reward = {agent: float(earned[self._slots[agent]]) for agent in self.agents}
        terminated = {agent: bool(over[self._slots[agent]]) for agent in self.agents}
        truncated = {agent: late and not terminated[agent] for agent in self.agents}
        self.agents = [agent for agent in self.agents if not (terminated[agent] or late)]
        return observations, reward, terminated, truncated, infos

    def render(self) -> np.ndarray | None:
        """With render_mode="rgb_array", the view of `player_0`."""
        if self.render_mode is None:
            return None
        return self._screen.pictures(self._started(), [0])[0]

    def state(self) -> np.ndarray:
        """For a centralised critic: a row of ENTITY's fields for each character and projectile."""
        state = self._started()
        parts = (state["characters"], state["projectiles"])
        return np.concatenate([structured_to_unstructured(part, np.int32) for part in parts])

    def save(self) -> State:
        """The whole game, for `reset(options={"state": ...})` or any `World` to continue from."""
        return copy(self._started())

    def _started(self) -> State:
        if self._state is None:
            raise AgoraError("this environment has no episode yet: call reset() first")
        return self._state

    def _checked(self, actions: ByAgent) -> np.ndarray:
        if not hasattr(actions, "keys"):
            raise AgoraError(f"actions are a dict by agent, not a {type(actions).__name__}")
        if unknown := [agent for agent in actions if agent not in self._slots]:
            raise AgoraError(f"{unknown[0]!r} is no agent; they are {', '.join(self._slots)}")
        chosen = np.zeros_like(self._held.chosen)
        for agent in self.agents:
            if agent not in actions:
                raise AgoraError(f"{agent} is still playing, but was given no action")
            action = np.asarray(actions[agent], dtype=object)
            whole = action.shape == (3,) and all(isinstance(n, int | np.integer) for n in action)
            if not whole or (action < 0).any() or (action >= CHOICES).any():
                limits = ", ".join(
                    f"{f} 0 to {n - 1}" for f, n in zip(FIELDS, CHOICES, strict=True)
                )
                raise AgoraError(
                    f"an action is three integers ({limits}), but {agent}'s is {actions[agent]!r}"
                )
            chosen[self._slots[agent]] = action
        return chosen

    def _play(self, ticks: int) -> np.ndarray:
        """Advance until the ticks are up or the game ends, and return each slot's reward."""
        states, actions, events = [], [], []
        clock = int(self._state["game"]["clock"])
        for _ in range(ticks):
            first = self._state["game"]["event_count"]
            actions.append(self._cast.act(self._state))
            self._world.step(actions[-1])
            self._state = self._world.save()
            states.append(self._state)
            game = self._state["game"]
            events.append(
                self._state["events"][np.arange(first, game["event_count"]) % RECENT_EVENTS]
            )
            if game["end"] != End.RUNNING:
                break
        self._tick += len(states)
        self._screen.follow(states, actions)
        return rewards(np.concatenate(events), clock, len(states)).sum(axis=0)

    def _observations(self) -> ByAgent:
        slots = [self._slots[agent] for agent in self.agents]
        if self._config.observation == "pixels":
            rows = self._screen.pictures(self._state, slots)
        elif self._config.observation == "scene":
            rows = scenes_of(self._state, slots)
        else:
            rows = vectors_of(self._state, slots)
        return dict(zip(self.agents, rows, strict=True))

    def _infos(self) -> ByAgent:
        game = self._state["game"]
        end, winner = End(game["end"]).name.lower(), int(game["winner"])
        bodies = self._state["characters"][["kind", "team", "health", "score"]].tolist()
        infos = {}
        for agent in self.agents:
            kind, team, health, score = bodies[self._slots[agent]]
            infos[agent] = {
                "tick": self._tick,
                "kind": Kind(kind).name.lower(),
                "team": team,
                "health": health,
                "score": score,
                "end": end,
                "won": winner != NOBODY and winner == team,
            }
        return infos
