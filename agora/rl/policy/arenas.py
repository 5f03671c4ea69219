"""Copies of a real or a learned game, as PPO's `VectorEnv`. G counts games, and A agents."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.capture.environments.making import DUNGEON, DUNGEON_DEFAULTS, EnvFactory
from agora.capture.environments.spaces import ActionCodec, describe_space
from agora.capture.environments.spec import SOLO, EnvSpec
from agora.capture.environments.tracker import by_agent, step_env
from agora.models.policy.inference import Eyes, flattened, in_range, standardised
from agora.rl.ppo import StepResult
from agora.runtime.inference.dungeon.games import Games
from agora.runtime.inference.dungeon.vector import vector_env
from agora.runtime.inference.learned_env import make_pinned
from agora.runtime.inference.seats import PictureSeats, Seats


class Arena(ABC):
    """Every agent is a row, and all share one policy. A game restarts when all have finished."""

    codec: ActionCodec
    columns: dict[str, int | None]
    facts: Json
    """What a policy must know to play: `reads`, and for vectors the spaces."""
    inputs: np.ndarray
    """(G, A, ...): pictures or vectors."""

    def __init__(self, games: int, agents: int, ticks: int, seed: int) -> None:
        self.random, self.active = np.random.default_rng(seed), np.zeros((games, agents), bool)
        self.scaling: tuple[np.ndarray, np.ndarray] | None = None
        """The features' centres and spreads."""
        self.reward_scale, self.returns = 1.0, list[float]()
        """The returns of the episodes so far are means over their agents."""
        self._limit, self._ticks, self._earned = ticks, np.zeros(games, int), np.zeros(games)
        self._eyes, self._seen = Eyes(), np.zeros(0)

    @abstractmethod
    def restart(self, game: int) -> None:
        """Sets that game's `inputs` and `active`."""

    @abstractmethod
    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sets `inputs` and `active`. Returns rewards, terminations and truncations, (G, A)."""

    def close(self) -> None:
        return None

    def begin(self) -> None:
        self._ticks[:], self._earned[:] = 0, 0
        for game in range(len(self.active)):
            self.restart(game)
        self._seen = self._features(True)

    def observe(self) -> tuple[np.ndarray, np.ndarray]:
        return self._seen, self.active.flatten()

    def step(self, actions: np.ndarray) -> StepResult:
        acted = self.active.copy()
        if not all(self.codec.columns.values()):
            actions = in_range(actions, self.codec.ranges())
        rewards, terminated, truncated = self.advance(actions.reshape(*acted.shape, -1))
        self._ticks += 1
        self._earned += rewards.mean(axis=1)
        late = self._ticks >= self._limit
        truncated = ((truncated | late[:, None]) & acted & ~terminated).ravel()
        final = self._features(False, keep=False)[truncated] if truncated.any() else self._seen[:0]
        over = late | ~self.active.any(axis=1)
        for game in np.flatnonzero(over).tolist():
            self.returns.append(float(self._earned[game]))
            self._ticks[game] = self._earned[game] = 0
            self.restart(game)
        self._seen = self._features((over[:, None] | ~acted).ravel())
        return StepResult(rewards.ravel() / self.reward_scale, terminated.ravel(), truncated, final)

    def _features(self, fresh: np.ndarray | bool, keep: bool = True) -> np.ndarray:
        inputs = self.inputs.reshape(-1, *self.inputs.shape[2:])
        raw = self._eyes.see(inputs, fresh, keep) if self.facts["reads"] == "frames" else inputs
        return standardised(raw, *self.scaling) if self.scaling else raw.copy()


def open_arena(factory: EnvFactory, games: int, ticks: int, seed: int) -> Arena:
    if factory.name.endswith(f":{make_pinned.__name__}"):
        return LearnedArena(factory(num_envs=games), ticks, seed)
    if factory.name == DUNGEON:
        envs = vector_env(games, **DUNGEON_DEFAULTS | factory.arguments)
        return DungeonArena(envs.games, ticks, seed)
    return RealArena([open_spec(factory) for _ in range(games)], ticks, seed)


def open_spec(factory: EnvFactory, frames: bool = False) -> EnvSpec:
    """With `frames`, a game that observes no picture is made to render one."""
    if hasattr(env := factory(), "single_action_space"):
        raise AgoraError(f"{factory.name} made a vector environment: make a single one")
    if (spec := EnvSpec(env)).has_frames or not frames:
        return spec
    env.close()
    return EnvSpec(factory(render_mode="rgb_array"))


def _vector_facts(seen: Any, taken: Any, parallel: bool) -> Json:
    spaces = {"observation_space": describe_space(seen), "action_space": describe_space(taken)}
    return {"reads": "observations", **spaces, "parallel": parallel}


class LearnedArena(Arena):
    def __init__(self, env: Any, ticks: int, seed: int) -> None:
        self._games, self.facts = env.games, {"reads": "frames"}
        super().__init__(env.num_envs, self._games.agents, ticks, seed)
        self._seats: Seats = env.seats
        self.codec, self.columns = self._seats.codecs[0], self._games.game["action_space"]
        self._space, self._slots = self._seats.observation_spaces[0], range(self._games.agents)
        if not isinstance(self._seats, PictureSeats):
            self.facts = _vector_facts(self._space, self.codec.space, len(self._slots) > 1)
        self.inputs = np.stack([self._read(game) for game in range(env.num_envs)])
        self._games.reseed(self.random)

    def restart(self, game: int) -> None:
        self._games.reset(game, self.random)
        self.inputs[game], self.active[game] = self._read(game), self._games.active[game]

    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        legal = [self._seats.rows([*map(self.codec.decode, game)]) for game in rows]
        rewards, over, late = self._games.step(np.stack(legal))
        terminated = over[:, None] | (self.active & ~self._games.active)
        self.inputs = np.stack([self._read(game) for game in range(len(rows))])
        self.active = self._games.active & ~(over | late)[:, None]
        return rewards, terminated, np.broadcast_to(late[:, None], rewards.shape)

    def _read(self, game: int) -> np.ndarray:
        if self.facts["reads"] == "frames":
            return self._games.frames[game, [n * (n < self._games.views) for n in self._slots]]
        return np.stack([flattened(self._seats.observe(n, game), self._space) for n in self._slots])


class DungeonArena(Arena):
    def __init__(self, games: Games, ticks: int, seed: int) -> None:
        super().__init__(len(games.states), games.config.players, ticks, seed)
        self._games, (seen, taken) = games, games.config.spaces()
        self.codec = ActionCodec(taken)
        self.columns, self.facts = self.codec.columns, {"reads": "frames"}
        if games.config.observation != "pixels":
            self.facts = _vector_facts(seen, taken, True)
        self.inputs = self._read(games.playing)

    def restart(self, game: int) -> None:
        games = self._games
        games.seeds[game] = int(self.random.integers(1 << 62))
        games.reset(game)
        self.active[game] = games.playing[game]
        self.inputs[game] = self._read(self.active[game, None], game)[0]

    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = self._games.step(rows)
        self.inputs, self.active = self._read(self.active), self._games.playing.copy()
        return results

    def close(self) -> None:
        self._games.close()

    def _read(self, shown: np.ndarray, first: int = 0) -> np.ndarray:
        seen = self._games.observe(shown, first)
        if self.facts["reads"] == "frames":
            return seen
        return seen.reshape(*shown.shape, -1).astype(np.float32, copy=False)


class RealArena(Arena):
    def __init__(self, specs: list[EnvSpec], ticks: int, seed: int) -> None:
        self._specs, first = specs, specs[0]
        super().__init__(len(specs), len(first.agents), ticks, seed)
        self.codec = first.action_codecs[first.agents[0]]
        self.columns, pixels = self.codec.columns, first.has_frames and not first.rendered
        self._space = first.spaces[first.agents[0]][0]
        if any(pair != (self._space, self.codec.space) for pair in first.spaces.values()):
            raise AgoraError("all agents share one policy, so they need the same spaces")
        self.facts = {"reads": "frames"}
        if not pixels:
            self.facts = _vector_facts(self._space, self.codec.space, first.parallel)
        example = self._read(first, dict.fromkeys(first.agents, self._space.sample()))
        self.inputs = np.stack([example] * len(specs))

    def restart(self, game: int) -> None:
        spec = self._specs[game]
        returned = spec.env.reset(seed=int(self.random.integers(1 << 31)))
        self.inputs[game] = self._read(spec, by_agent(spec, returned, "reset")[0])
        self.active[game] = [agent in spec.acting() for agent in spec.agents]

    def advance(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = np.zeros((3, *self.active.shape))
        for game, spec in enumerate(self._specs):
            slots = np.flatnonzero(self.active[game])
            actions = {spec.agents[slot]: self.codec.decode(rows[game, slot]) for slot in slots}
            _, result = step_env(spec, actions if spec.parallel else actions[SOLO])
            self.inputs[game] = self._read(spec, result.observations)
            results[:, game] = [[part.get(one, 0) for one in spec.agents] for part in result[1:4]]
            acting = [agent in spec.acting() for agent in spec.agents]
            self.active[game] = np.array(acting) & ~results[1:, game].any(axis=0)
        return results[0], results[1] > 0, results[2] > 0

    def close(self) -> None:
        for spec in self._specs:
            spec.env.close()

    def _read(self, spec: EnvSpec, observations: dict[Any, Any]) -> np.ndarray:
        if self.facts["reads"] == "frames":
            return np.stack(spec.pictures(observations, spec.env.render)["frames"])
        seen = {agent: flattened(one, self._space) for agent, one in observations.items()}
        blank = None if len(seen) == len(spec.agents) else np.zeros_like(self.inputs[0, 0])
        return np.stack([seen.get(agent, blank) for agent in spec.agents])  # type: ignore[misc]
