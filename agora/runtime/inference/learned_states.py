"""Copies of a game that a `dynamics` model learned, stepped together."""

from typing import Any

import numpy as np

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.models.dynamics.config import LEFT, OVER, PRESENT, REWARD
from agora.models.dynamics.corpus import read_episode
from agora.runtime.inference.learned_games import Step, check_moment, check_sizes
from agora.runtime.inference.loading import load_model
from agora.runtime.runs import OPENINGS, load_arrays, read_config, run_at
from agora.store.files.folders import Location


class LearnedStates:
    """`tables` are the latest, and `active` says which agents act next, (G, A)."""

    def __init__(
        self, run: Location, count: int, max_ticks: int | None, device: str | None
    ) -> None:
        check_sizes(count, max_ticks)
        folder = run_at(run)
        config = read_config(folder, "sim")
        if config.get("preset") != "dynamics" or config.get("game", {}).get("own") is not False:
            raise AgoraError(f"{folder} plays the dungeon, whose environment is agora.parallel_env")
        self.game, self.model = config["game"], load_model(folder, "sim", device=device)
        arrays, self.recorded = load_arrays(folder / OPENINGS)
        self._openings, self._limit = arrays["tables"], max_ticks or np.inf
        self.count, self.agents, self.stride = (
            count,
            self.model.config.agents,
            self.model.config.stride,
        )
        self.tables, self._earlier = np.zeros((2, count, *self._openings.shape[1:]), np.float32)
        self._ticks, self._random = np.full(count, -1), np.random.default_rng(0)

    @property
    def present(self) -> np.ndarray:
        return self.tables[:, : self.agents, PRESENT] > 0

    @property
    def active(self) -> np.ndarray:
        return self.present & (self.tables[:, : self.agents, LEFT] == 0)

    def reseed(self, random: np.random.Generator) -> None:
        self._random = np.random.default_rng(random.integers(1 << 31))

    def reset(self, game: int, random: np.random.Generator, options: Json | None = None) -> None:
        """To an opening, or to the `episode` and `tick` of the options, with what led to it."""
        self._earlier[game] = self._ticks[game] = 0
        if not options or not options.keys() & {"episode", "tick"}:
            self.tables[game] = self._openings[random.integers(len(self._openings))]
            return
        episode: Any = options.get("episode")
        moment = check_moment(episode, options.get("tick", 0), self.game)
        tables, _ = read_episode(episode, self.model.config)
        self.tables[game], self._earlier[game] = tables[moment], tables[moment - 1] * (moment > 0)

    def step(self, actions: np.ndarray, games: np.ndarray | None = None) -> Step:
        """`actions` (G, A, columns) are held for the model's stride. `games` are those to step."""
        games = np.arange(self.count) if games is None else games
        if (self._ticks[games] < 0).any():
            raise AgoraError("call reset() before step()")
        taken, now = np.where(self.active[games, :, None], actions, np.nan), self.tables[games]
        after = self.model.predict(
            now, taken, self._earlier[games], int(self._random.integers(1 << 62))
        )
        self.tables[games], self._earlier[games] = after, now
        self._ticks[games] += 1
        ends = (after[:, 0, OVER] > 0) | ~self.active[games].any(axis=1)
        rewards = after[:, : self.agents, REWARD].astype(np.float64)
        return Step(rewards, ends, (self._ticks[games] >= self._limit) & ~ends)
