"""`agora.make`: a learned game as a Gymnasium or PettingZoo environment."""

import itertools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils

from agora.base.documents import Json
from agora.base.errors import AgoraError, needing_extra
from agora.runtime.inference.learned_games import LearnedGames
from agora.runtime.inference.seats import ABSENT, PictureSeats, StateSeats
from agora.runtime.runs import CONFIG, WEIGHTS, names_run, read_config, read_notes, run_at
from agora.store.files.folders import Location


def make(
    run: Location,
    *,
    num_envs: int | None = None,
    max_ticks: int | None = None,
    render_mode: str | None = None,
    preset: str | None = None,
    device: str | None = None,
) -> Any:
    """The game that a renderer or a `dynamics` model learned: a Gymnasium `Env`, or for
    several agents a PettingZoo `ParallelEnv`. It ends when the model says so.

    `reset` begins at an opening of the training data, or with `options={"episode": episode,
    "tick": 40}` at a recorded moment.

    Args:
        num_envs: Step this many in one batch, as a Gymnasium `VectorEnv`. With several agents,
            its observations, actions and rewards have an axis of agents after that of games.
        max_ticks: Truncate an episode after this many steps.
        preset, device: As for `agora.load`.
    """
    if render_mode not in (None, "rgb_array"):
        raise AgoraError(f'render_mode is None or "rgb_array", not {render_mode!r}')
    count = 1 if num_envs is None else num_envs
    if read_config(run, "renderer", "sim")["kind"] == "renderer":
        games: Any = LearnedGames(run, count, max_ticks, preset, device)
    elif render_mode:
        raise AgoraError(f"{run_at(run)} learned numbers, so it has no picture to render")
    else:
        with needing_extra("train"):
            from agora.runtime.inference.learned_states import LearnedStates
        games = LearnedStates(run, count, max_ticks, device)
    if num_envs is not None:
        return LearnedVectorEnv(games, render_mode)
    if games.agents == 1:
        return LearnedEnv(games, render_mode)
    with needing_extra("envs"):
        from pettingzoo import ParallelEnv
    return type("LearnedParallelEnv", (_Parallel, ParallelEnv), {})(games, render_mode)


def as_environment(name: str, arguments: Json) -> tuple[str, Json]:
    """What `--env` names, as an `EnvFactory` takes it. A run is pinned to its present weights."""
    if not is_run(name):
        return name, arguments
    run = run_at(name)
    pinned = {"run": run.url if run.local else name, "weights": read_notes(run / WEIGHTS)["digest"]}
    return f"{__name__}:make_pinned", arguments | pinned


def is_run(name: str) -> bool:
    return "://" in name or (names_run(name) and run_at(name).exists(CONFIG))


def make_pinned(run: str, weights: str, **arguments: Any) -> Any:
    if read_notes(run_at(run) / WEIGHTS)["digest"] != weights:
        raise AgoraError(f"{run_at(run)} has been trained further meanwhile")
    return make(run, **arguments)


class _Learned:
    def __init__(self, games: Any, render_mode: str | None) -> None:
        self.games, self.render_mode, drawn = games, render_mode, isinstance(games, LearnedGames)
        self.seats = (PictureSeats if drawn else StateSeats)(games)
        fps, modes = games.game["rate"] / games.stride, ["rgb_array"] * drawn
        self.metadata = {"name": "learned", "render_modes": modes, "render_fps": fps}
        self.action_names = games.game["action_names"].get("action", ())


class LearnedEnv(_Learned, gymnasium.Env):  # type: ignore[misc]
    def __init__(self, games: Any, render_mode: str | None) -> None:
        super().__init__(games, render_mode)
        self.observation_space = self.seats.observation_spaces[0]
        self.action_space = self.seats.codecs[0].space

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Any, Json]:
        super().reset(seed=seed)
        self.games.reseed(self.np_random)
        self.games.reset(0, self.np_random, options)
        return self.seats.observe(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Json]:
        rewards, terminated, truncated = self.games.step(self.seats.rows([action])[None])
        ends = bool(terminated[0]), bool(truncated[0])
        return self.seats.observe(0), float(rewards[0, 0]), *ends, {}

    def render(self) -> Any:
        return self.games.frames[0, 0].copy() if self.render_mode else None


class _Parallel(_Learned):
    def __init__(self, games: Any, render_mode: str | None) -> None:
        super().__init__(games, render_mode)
        self.possible_agents, self.agents = self.seats.names, list[str]()
        self._random = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.seats.observation_spaces[self.possible_agents.index(agent)]

    def action_space(self, agent: str) -> Any:
        return self.seats.codecs[self.possible_agents.index(agent)].space

    def reset(self, seed: int | None = None, options: Json | None = None) -> tuple[Json, Json]:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self.games.reseed(self._random)
        self.games.reset(0, self._random, options)
        self.agents = self._among(self.games.active[0])
        return self._observations(self.agents), {agent: {} for agent in self.agents}

    def step(self, actions: Json) -> tuple[Json, ...]:
        if not (names := self.agents):
            raise AgoraError("call reset() before step(), and after the game has ended")
        if missing := [agent for agent in names if agent not in actions]:
            raise AgoraError(f"there is no action for {missing[0]}")
        taken = [actions[one] if one in names else ABSENT for one in self.possible_agents]
        rewards, terminated, truncated = self.games.step(self.seats.rows(taken)[None])
        playing = self._among(self.games.active[0])
        self.agents = [] if terminated[0] or truncated[0] else playing
        names = [one for one in self.possible_agents if one in names or one in playing]
        return (
            self._observations(names),
            {one: float(rewards[0, self.possible_agents.index(one)]) for one in names},
            {one: bool(terminated[0]) or one not in playing for one in names},
            dict.fromkeys(names, bool(truncated[0])),
            {agent: {} for agent in names},
        )

    def render(self) -> Any:
        return np.concatenate(list(self.games.frames[0]), axis=1) if self.render_mode else None

    def _observations(self, names: list[str]) -> Json:
        return {name: self.seats.observe(self.possible_agents.index(name)) for name in names}

    def _among(self, chosen: np.ndarray) -> list[str]:
        return list(itertools.compress(self.possible_agents, chosen))


class LearnedVectorEnv(_Learned, VectorEnv):  # type: ignore[misc]
    """A game that has ended is reset by the next step, as is Gymnasium's default."""

    def __init__(self, games: Any, render_mode: str | None) -> None:
        super().__init__(games, render_mode)
        self.metadata["autoreset_mode"], self.num_envs = AutoresetMode.NEXT_STEP, games.count
        seen, taken = self.seats.observation_spaces[0], self.seats.codecs[0].space
        if any(codec.space != taken for codec in self.seats.codecs):
            raise AgoraError("num_envs needs agents that all have the same action space")
        if any(space != seen for space in self.seats.observation_spaces):
            raise AgoraError("num_envs needs agents that all have the same observation space")
        if games.agents > 1:
            seen, taken = (utils.batch_space(one, games.agents) for one in (seen, taken))
        self.single_observation_space, self.single_action_space = seen, taken
        self.observation_space = utils.batch_space(seen, games.count)
        self.action_space = utils.batch_space(taken, games.count)
        self._over = np.zeros(games.count, bool)

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Any, Json]:
        super().reset(seed=seed)
        self.games.reseed(self.np_random)
        for game in range(self.num_envs):
            self.games.reset(game, self.np_random, options)
        self._over[:] = False
        return self._observations(), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Json]:
        count, several = self.num_envs, self.games.agents > 1
        rows = np.stack(
            [
                self.seats.rows([*utils.iterate(self.single_action_space, x)] if several else [x])
                for x in utils.iterate(self.action_space, actions)
            ]
        )
        if len(rows) != count:
            raise AgoraError(f"there are {count} games, and actions for {len(rows)}")
        rewards, ends = np.zeros((count, self.games.agents)), np.zeros((2, count), bool)
        if len(live := np.flatnonzero(~self._over)):
            rewards[live], ends[0, live], ends[1, live] = self.games.step(rows[live], live)
        for game in np.flatnonzero(self._over).tolist():
            self.games.reset(game, self.np_random)
        self._over[:] = ends[0] | ends[1]
        return self._observations(), rewards if several else rewards[:, 0], ends[0], ends[1], {}

    def render(self) -> Any:
        return tuple(self.games.frames[:, 0].copy()) if self.render_mode else None

    def _observations(self) -> Any:
        def stacked(space: Any, parts: list[Any]) -> Any:
            out: Any = utils.create_empty_array(space, len(parts))
            return utils.concatenate(space, parts, out)

        slots, own = range(self.games.agents), self.seats.observation_spaces[0]
        seen = [[self.seats.observe(slot, game) for slot in slots] for game in range(self.num_envs)]
        games = [stacked(own, game) if len(game) > 1 else game[0] for game in seen]
        return stacked(self.single_observation_space, games)
