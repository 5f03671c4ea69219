"""Copies of a learned game, stepped together. G counts games, V views and A agents."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.plugins import make
from agora.media.renderer import Renderer, RendererDriver
from agora.runtime.evaluation.clips import EvalClip, check_renderer
from agora.runtime.inference.loading import renderer_factory
from agora.runtime.runs import OPENINGS, load_arrays, read_config, run_at
from agora.store.episode import Episode
from agora.store.files.folders import Location

MOST_GAMES = 4096
Stepped = tuple[list[list[Any]], np.ndarray, np.ndarray, np.ndarray]
"""Each game's memories, frames (G, V, H, W, 3), rewards (G, A), and ends (G,)."""


@runtime_checkable
class BatchedRenderer(Protocol):
    """It keeps no state of its own: each game is a memory for each view."""

    def reseed(self, seed: int) -> None: ...

    def remember(self, frames: np.ndarray, actions: np.ndarray) -> Any: ...

    def step_games(self, games: Sequence[Sequence[Any]], inputs: np.ndarray) -> Stepped: ...


class InTurn:
    """Any renderer as a `BatchedRenderer`: for each game, it is primed and draws one frame."""

    def __init__(self, driver: RendererDriver) -> None:
        self._driver, self._random = driver, np.random.default_rng(0)

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def remember(self, frames: np.ndarray, actions: np.ndarray) -> Any:
        kept = min(self._driver.context, len(frames))
        return list(frames[-kept:]), list(actions[len(actions) + 1 - kept :])

    def step_games(self, games: Sequence[Sequence[Any]], inputs: np.ndarray) -> Stepped:
        driver, steps = self._driver, []
        for game, taken in zip(games, inputs, strict=True):
            driver.reseed(int(self._random.integers(1 << 31)))
            driver.prime(*map(np.array, zip(*game, strict=True)))
            frames = driver.draw(taken[:, None])[:, 0]
            after = [
                self.remember(np.array([*seen, frame]), np.array([*earlier, action]))
                for (seen, earlier), frame, action in zip(game, frames, taken, strict=True)
            ]
            reward = np.zeros(taken.shape[-2]) if driver.rewards is None else driver.rewards[0, 0]
            steps.append((after, frames, reward, driver.ends is not None and driver.ends[0, 0]))
        memories, frames, rewards, ends = zip(*steps, strict=True)
        return list(memories), np.stack(frames), np.stack(rewards), np.array(ends)


class Step(NamedTuple):
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def check_sizes(count: int, max_ticks: int | None) -> None:
    for name, value, most in (("num_envs", count, MOST_GAMES), ("max_ticks", max_ticks, 2**62)):
        if value is not None and not (isinstance(value, int | np.integer) and 0 < value <= most):
            raise AgoraError(f"{name} is a whole number from 1 to {most:,}, not {value!r}")


def check_moment(episode: Any, tick: Any, game: Json) -> int:
    """Returns the number of that tick's frame."""
    if not isinstance(episode, Episode):
        raise AgoraError('options["episode"] must be an episode, such as agora.open(path)[0]')
    if episode.action_columns != list(game["action_space"]):
        raise AgoraError(f"episode {episode.id} is of a game with other actions")
    if not isinstance(tick, int | np.integer) or not 0 <= tick <= episode.ticks:
        raise AgoraError(f"episode {episode.id} has ticks 0 to {episode.ticks}, not {tick!r}")
    if tick % episode.stride:
        raise AgoraError(f"tick {tick} has no frame: one in {episode.stride} is kept")
    return int(tick) // episode.stride


class LearnedGames:
    """`frames` are the latest, (G, V, H, W, 3)."""

    def __init__(
        self,
        run: Location,
        count: int = 1,
        max_ticks: int | None = None,
        preset: str | None = None,
        device: str | None = None,
    ) -> None:
        check_sizes(count, max_ticks)
        folder = run_at(run)
        self.game: Json = read_config(folder, "renderer").get("game", {})
        if self.game.get("own") is not False:
            raise AgoraError(f"{folder} draws the dungeon, whose environment is agora.parallel_env")
        spec, presets = folder.url if folder.local else str(run), [preset] if preset else []
        renderer = make(renderer_factory(spec, device, None, presets), Renderer)
        self.driver = driver = RendererDriver(renderer)
        self._model = renderer if isinstance(renderer, BatchedRenderer) else InTurn(driver)
        arrays, self.recorded = load_arrays(folder / OPENINGS)
        self._openings, self.agents = arrays["frames"], driver.agents or 1
        self.count, self.views, self._limit = count, self._openings.shape[1], max_ticks or np.inf
        self.frames = np.zeros((count, *self._openings.shape[1:]), np.uint8)
        self.stride, self.active = driver.stride, np.ones((count, self.agents), bool)
        self._games, self._ticks = [list[Any]()] * count, np.zeros(count, np.int64)

    def reseed(self, random: np.random.Generator) -> None:
        self._model.reseed(int(random.integers(1 << 31)))

    def reset(self, game: int, random: np.random.Generator, options: Json | None = None) -> None:
        """To an opening, or to the `episode` and `tick` of the options, with what led to it."""
        if options and options.keys() & {"episode", "tick"}:
            frames, actions = self._moment(options.get("episode"), options.get("tick", 0))
        else:
            frames = self._openings[random.integers(len(self._openings))][:, None]
            actions = np.empty((self.views, 0))
        self._games[game] = list(map(self._model.remember, frames, actions))
        self.frames[game], self._ticks[game] = frames[:, -1], 0

    def step(self, actions: np.ndarray, games: np.ndarray | None = None) -> Step:
        """`actions` (G, A, columns) are held for the model's stride. `games` are those to step."""
        games, stride = np.arange(self.count) if games is None else games, self.driver.stride
        if not all(memories := [self._games[game] for game in games]):
            raise AgoraError("call reset() before step()")
        inputs = actions[:, None].repeat(self.views, axis=1).astype(np.float32)
        inputs = inputs[:, :, None].repeat(stride, axis=2) if stride > 1 else inputs
        after, self.frames[games], rewards, ends = self._model.step_games(memories, inputs)
        for game, memory in zip(games, after, strict=True):
            self._games[game] = memory
        self._ticks[games] += 1
        return Step(rewards.astype(np.float64), ends, (self._ticks[games] >= self._limit) & ~ends)

    def _moment(self, episode: Any, tick: Any) -> tuple[np.ndarray, np.ndarray]:
        frame, views = check_moment(episode, tick, self.game), range(self.views)
        check_renderer(self.driver, episode)
        if episode.views < self.views:
            raise AgoraError(f"episode {episode.id} has fewer views than this game's {self.views}")
        past = min(self.driver.context - 1, frame)
        clips = [EvalClip(episode, view, frame - past, past) for view in views]
        actions = clips[0].inputs(self.driver, views) if past else np.empty((self.views, 0))
        return np.stack([clip.truth(self.driver.size) for clip in clips]), actions
