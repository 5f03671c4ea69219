"""`vector_env`: many dungeons as a Gymnasium `VectorEnv`."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from agora.base.cores import allowed_cores
from agora.base.errors import AgoraError, needing_extra
from agora.runtime.inference.dungeon.config import (
    camera_of,
    checked_seed,
    configured,
    count_of,
    playable,
    world_of,
)
from agora.runtime.inference.dungeon.games import Games
from agora.runtime.inference.dungeon.screen import Screen
from agora.tokenize.vectors import VECTOR_FIELDS
from agora.world.actions import CHOICES
from agora.world.records import copy
from agora.world.state import NOBODY, RATE, State

try:
    from gymnasium.vector import AutoresetMode, VectorEnv, utils
except ModuleNotFoundError:
    VectorEnv = object  # type: ignore[misc, assignment]  # `vector_env` names the missing extra.

MOST_GAMES, MOST_THREADS = 1 << 14, 1024
Infos = dict[str, np.ndarray]


def vector_env(
    num_envs: int, sim: Any = None, renderer: Any = None, *, threads: int | None = None, **game: Any
) -> "DungeonVectorEnv":
    """Many games that one call steps, as a Gymnasium `VectorEnv`. It needs the `envs` extra.

    After `reset(seed=s)`, game i plays the episodes of a `parallel_env` that was reset with s + i.
    A game that has ended is reset by the next step. Observations, actions and rewards have an axis
    of players after that of games, unless there is one player.

    Args:
        num_envs: How many games.
        sim: As for `parallel_env`. All the games share it.
        renderer: The same, but each game needs its own, so give a run or a factory.
        threads: For the engine. By default, one for each core.
        game: The other arguments of `parallel_env`.
    """
    with needing_extra("envs"):
        import gymnasium  # noqa: F401

    count = count_of("num_envs", num_envs, MOST_GAMES)
    threads = count_of("threads", allowed_cores() if threads is None else threads, MOST_THREADS)
    known = list(inspect.signature(configured).parameters)[1:]
    if unknown := [name for name in game if name not in known]:
        raise AgoraError(f"there is no argument {unknown[0]!r}: choose from {', '.join(known)}")
    config = configured(camera := camera_of(renderer), **game)
    screens = [Screen(camera, config)] * count
    for number in range(1, count if screens[0].followed else 0):
        if (other := camera_of(renderer)).renderer is camera.renderer:
            raise AgoraError("each game needs its own renderer: give a run, or a factory")
        screens[number] = Screen(other, config)
    return DungeonVectorEnv(Games(world_of(sim), screens, config, threads))


class DungeonVectorEnv(VectorEnv):
    """A player whose game is over while others play on has no `playing` in the infos. Its actions
    are then ignored, and its observations and rewards are zero."""

    def __init__(self, games: Games) -> None:
        self.games, config = games, games.config
        self.num_envs, self.render_mode = len(games.states), config.render_mode
        self.metadata = {
            "autoreset_mode": AutoresetMode.NEXT_STEP,
            "render_modes": ["rgb_array"],
            "render_fps": RATE / config.ticks_per_step,
        }
        self.vector_fields, self._started = VECTOR_FIELDS, False
        self._players = np.s_[:, 0] if config.players == 1 else np.s_[:, :]
        seen, taken = config.spaces()
        if config.players > 1:
            seen, taken = (utils.batch_space(one, config.players) for one in (seen, taken))
        self.single_observation_space, self.single_action_space = seen, taken
        self.observation_space = utils.batch_space(seen, self.num_envs)
        self.action_space = utils.batch_space(taken, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Infos]:
        """Every game begins on a new map, or from `options["state"]`."""
        games, given = self.games, (options or {}).get("state")
        start = None if given is None else playable(given, games.config.players)
        if seed is not None:
            listed = isinstance(seed, list | tuple | np.ndarray)
            seeds: Any = seed if listed else [checked_seed(seed) + n for n in range(self.num_envs)]
            if len(seeds) != self.num_envs:
                raise AgoraError(f"there are {self.num_envs} games, and {len(seeds)} seeds")
            games.seeds, games.episodes = list(map(checked_seed, seeds)), [0] * self.num_envs
        for game in range(self.num_envs):
            games.reset(game, start)
        self._started = True
        return games.observe(games.playing)[self._players], self._infos()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Infos]:
        games = self._begun()
        acted = games.playing.copy()
        rewards, _, truncated = games.step(self._checked(actions).reshape(*acted.shape, -1))
        ended, late = acted.max(axis=1) & ~games.playing.max(axis=1), truncated.max(axis=1)
        for game in np.flatnonzero(~acted.max(axis=1)).tolist():
            games.reset(game)
        seen = games.observe(acted | games.playing)
        return seen[self._players], rewards[self._players], ended & ~late, late, self._infos()

    def render(self) -> Any:
        """With render_mode="rgb_array", the first player's view of each game."""
        if self.render_mode is None:
            return None
        return tuple(self._begun().pictures(game, [0])[0] for game in range(self.num_envs))

    def save(self, game: int) -> State:
        """One whole game, as `parallel_env`'s `save` gives it."""
        return copy(self._begun().states[game])

    def close_extras(self, **options: Any) -> None:
        self.games.close()

    def _begun(self) -> Games:
        if not self._started:
            raise AgoraError("this environment has no episode yet: call reset() first")
        return self.games

    def _checked(self, actions: Any) -> np.ndarray:
        given, shape = np.asarray(actions), self.action_space.shape
        if given.shape != shape or given.dtype.kind not in "iu":
            raise AgoraError(f"actions are integers {shape}, not {given.dtype} {given.shape}")
        if (wrong := (given < 0) | (given >= CHOICES)).any():
            raise AgoraError(
                f"move, aim and button run from 0 to below {CHOICES}, "
                f"but game {np.argwhere(wrong)[0, 0]} has {given[wrong.any(axis=-1)][0].tolist()}"
            )
        return given

    def _infos(self) -> Infos:
        games = self.games
        game, bodies = games.states["game"], games.states["characters"][:, : games.config.players]
        each = {name: bodies[name].copy() for name in ("kind", "team", "health", "score")}
        each["won"] = (game["winner"] != NOBODY)[:, None] & (
            game["winner"][:, None] == each["team"]
        )
        each["playing"] = games.playing.copy()
        infos = {name: values[self._players] for name, values in each.items()}
        infos |= {"tick": games.ticks.copy(), "end": game["end"].copy()}
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}
