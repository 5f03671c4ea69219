"""Many dungeons in arrays, each played as `parallel_env` plays one. G counts games, P players."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from agora.agents.bots import INTERVAL, MIND
from agora.agents.trained import SCRATCH, MixedPolicy, ai_named, choose_all
from agora.base.exiting import ThreadPool
from agora.base.kernel import kernel
from agora.engine.engine import Engine
from agora.procgen.scenarios import begin
from agora.runtime.inference.dungeon.config import DungeonEnvConfig, gone
from agora.runtime.inference.dungeon.screen import Screen
from agora.tokenize.scene import scenes
from agora.tokenize.vectors import write_vectors
from agora.world.protocols import BatchedWorld, World
from agora.world.records import Records, copy, zeros
from agora.world.rewards import points_since
from agora.world.state import ACTION, CHARACTERS, STATE, Control, End, State

MODEL_BATCH, LEAST_SHARE = 32, 16
"""Games in one call of a learned world, which then stays in the cache; and worth a thread."""


class Games:
    def __init__(
        self, world: World, screens: list[Screen], config: DungeonEnvConfig, threads: int
    ) -> None:
        count, self.config, self._world, self._screens = len(screens), config, world, screens
        self.states, self.ticks = np.zeros(count, STATE), np.zeros(count, np.int64)
        self.playing = np.zeros((count, config.players), bool)
        self.seeds = [secrets.randbits(63) for _ in range(count)]
        self.episodes = [0] * count
        """How many each has begun with its seed."""
        self._troupe = MixedPolicy(ai_named(config.ai))
        self._troupe.reset(self.states[0], 0)
        _, self._networks, memories, _ = self._troupe.parts
        self._minds, self._memories = (
            np.zeros(count, MIND),
            zeros(memories.dtype, count, len(memories)),
        )
        self._held, self._scratch = np.zeros((count, CHARACTERS), ACTION), np.zeros(count, SCRATCH)
        self._space = config.spaces()[0]
        # A user's world or renderer may not be safe on threads, and PyTorch has its own.
        compiled = type(world) is Engine and not screens[0].followed
        threads = max(min(threads, count // LEAST_SHARE), 1) if compiled else 1
        edges = np.linspace(0, count, threads + 1).astype(int)
        self._shares = list(map(slice, edges[:-1], edges[1:]))
        self._pool, self._batch = ThreadPool(threads), count if compiled else MODEL_BATCH

    def close(self) -> None:
        self._pool.shutdown()

    def reset(self, game: int, start: State | None = None) -> None:
        seed, scenario = self.config.opening(self.seeds[game], self.episodes[game])
        state = begin(scenario) if start is None else start
        _as_bytes(self.states)[game] = np.frombuffer(state.tobytes(), np.uint8)
        self._troupe.reset(state, seed)
        minds, _, memories, _ = self._troupe.parts
        _as_bytes(self._minds)[game], self._memories[game] = _as_bytes(minds)[0], memories
        self.episodes[game] += 1
        self.ticks[game], self.playing[game] = 0, ~gone(state)[: self.config.players]
        self._screens[game].begin(state)

    def step(self, actions_GP3: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each player's reward, termination and truncation. A game with no players left waits."""
        acted, points = self.playing, np.zeros((len(self.states), CHARACTERS), np.int32)
        chosen, earned = (
            (actions_GP3 * acted[..., None]).astype(np.int8),
            np.zeros(points.shape, "f4"),
        )
        self._on_threads(lambda share: self._play(share, chosen, points, earned))
        terminated = acted & gone(self.states)[:, : self.config.players]
        truncated = acted & ~terminated & (self.ticks >= self.config.max_ticks)[:, None]
        self.playing = acted & ~terminated & ~truncated
        return earned[:, : self.config.players] * acted, terminated, truncated

    def observe(self, shown_GP: np.ndarray, first: int = 0) -> np.ndarray:
        """Of the games from `first` on, with zeros for the players who are not shown."""
        seen = np.zeros((*shown_GP.shape, *self._space.shape), self._space.dtype)
        states, slots = self.states[first:][: len(seen)], np.arange(self.config.players)

        def fill(share: slice) -> None:
            if self.config.observation == "vector":
                write_vectors(states[share], slots, seen[share])
            elif self.config.observation == "scene":
                seen[share] = scenes(states[share], slots.tolist()).swapaxes(0, 1)
            else:
                for row in range(len(seen))[share]:
                    seen[row] = self.pictures(first + row, slots.tolist())

        self._on_threads(fill)
        seen[~shown_GP] = 0
        return seen

    def pictures(self, game: int, slots: list[int]) -> np.ndarray:
        return self._screens[game].pictures(self.states[game], slots)

    def _on_threads(self, job: Callable[[slice], None]) -> None:
        others = [self._pool.submit(job, share) for share in self._shares[1:]]
        try:
            job(self._shares[0])
        finally:
            for other in others:
                other.result()

    def _play(
        self, share: slice, chosen: np.ndarray, points: np.ndarray, earned: np.ndarray
    ) -> None:
        games, films = self.states["game"], dict[int, list[Any]]()
        running = self.playing[share].max(axis=1)
        for _ in range(self.config.ticks_per_step):
            for run in _runs(running, share.start, self._batch):
                states, counts = self.states[run], games["event_count"][run].copy()
                actions = np.zeros((len(states), CHARACTERS), ACTION)
                troupes = self._minds[run], self._networks, self._memories[run], self._scratch[run]
                _cast(states, self.ticks[run], troupes, self._held[run], chosen[run], actions)
                self._advance(states, actions)
                points_since(states, counts, points[run])
                earned[run] += (points[run] / 100).astype(np.float32)
                self.ticks[run] += 1
                for row in range(len(states) if self._screens[0].followed else 0):
                    films.setdefault(run.start + row, []).append((copy(states[row]), actions[row]))
            late = self.ticks[share] >= self.config.max_ticks
            running &= (games["end"][share] == End.RUNNING) & ~late
        for game, ticks in films.items():
            self._screens[game].follow(*map(list, zip(*ticks, strict=True)))

    def _advance(self, states: Records, actions: Records) -> None:
        if isinstance(self._world, BatchedWorld):
            self._world.step_all(states.view(np.recarray), actions.view(np.recarray))
            return
        for row, each in enumerate(actions.view(np.recarray)):
            self._world.restore(copy(states[row]))
            self._world.step(each)
            states[row] = self._world.save()


def _as_bytes(records: Records) -> np.ndarray:
    """A copy of these keeps a record's padding, and is far faster than one field by field."""
    return np.asarray(records).view(np.uint8).reshape(len(records), -1)


def _runs(mask: np.ndarray, first: int, longest: int) -> Iterator[slice]:
    """Slices that cover where a mask is true. Its places count from `first`."""
    edges = first + np.flatnonzero(np.diff(mask, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        yield from (slice(at, min(at + longest, stop)) for at in range(start, stop, longest))


@kernel
def _cast(
    states: Records,
    ticks: np.ndarray,
    troupes: tuple[Records, ...],
    held: Records,
    chosen: np.ndarray,
    actions: Records,
) -> None:
    """As `Cast.act`, for each game."""
    minds, networks, memories, scratch = troupes
    for game in range(len(states)):
        if ticks[game] % INTERVAL == 0:
            parts = minds[game : game + 1], networks, memories[game], scratch[game : game + 1]
            choose_all(states[game], parts, held[game])
        for slot in range(CHARACTERS):
            action = actions[game, slot]
            if not states[game].characters[slot].kind:
                continue
            if slot < chosen.shape[1]:
                own = chosen[game, slot]
                action.move, action.aim, action.button = own[0], own[1], own[2]
                action.control = Control.POLICY.value
            else:
                actions[game, slot] = held[game, slot]
