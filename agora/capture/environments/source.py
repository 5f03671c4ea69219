"""`agora capture --env`: playing and storing one episode, with a random or given policy."""

import random
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agora.base.errors import AgoraError
from agora.base.plugins import blaming_plugins
from agora.base.seeds import derive
from agora.capture.config import EnvironmentConfig, episode_id, id_suffix
from agora.capture.environments.making import EnvFactory, is_doom
from agora.capture.environments.spec import SOLO, EnvSpec, NoFramesError
from agora.capture.environments.tracker import EpisodeTracker, by_agent, step_env
from agora.capture.marks import code_mark
from agora.capture.steps import StepWriter
from agora.store.collection import captured
from agora.store.files.folders import Folder
from agora.store.games import GameSpec, begin_recording

_TRIAL_TICKS, _TRIAL_SECONDS = 300, 0.5
"""The most that is played to learn an episode's size."""
_EPISODE_BYTES = 7000
"""Of its size, what does not grow with its length."""
_BLACK = (
    "every frame of a trial episode is black. Some games draw only when they have a render "
    "mode: try --env-arg render_mode=rgb_array"
)


class PolicyInput(NamedTuple):
    """What the agents that act now observe."""

    observations: dict[Any, Any]
    infos: dict[Any, Any]
    frames: list[np.ndarray]


class RandomPolicy:
    """Random actions, each repeated for 1 to `2 * repeat - 1` ticks. It heeds action masks."""

    def __init__(self, spec: EnvSpec, seed: int, repeat: int) -> None:
        self._spec, self._repeat = spec, repeat
        self._random = np.random.default_rng(seed)
        self._held: dict[Any, tuple[np.ndarray, int]] = {}

    def act(self, given: PolicyInput) -> dict[Any, Any]:
        return {agent: self.choose(agent, given) for agent in given.observations}

    def choose(self, agent: Any, given: PolicyInput) -> Any:
        codec, allowed = self._spec.action_codecs[agent], self._allowed(agent, given)
        row, left = self._held.get(agent, (np.zeros(0), 0))
        if not left or (allowed and row[0] not in allowed):
            row = self._random.choice(allowed, 1) if allowed else codec.sample(self._random)
            left = int(self._random.integers(1, 2 * self._repeat)) if self._repeat > 1 else 1
        self._held[agent] = row, left - 1
        return codec.decode(row)

    def _allowed(self, agent: Any, given: PolicyInput) -> list[int]:
        count = self._spec.action_codecs[agent].columns.get("action")
        for holder in (given.observations[agent], given.infos.get(agent)):
            if isinstance(holder, Mapping) and np.shape(holder.get("action_mask", 0)) == (count,):
                return np.flatnonzero(holder["action_mask"]).tolist()
        return []


def _fits(learned: dict[str, int | None], columns: Mapping[str, int | None]) -> bool:
    """A log or a `Recorder` may not have said that a column is discrete."""
    return list(learned) == list(columns) and all(
        count in (None, columns[name]) for name, count in learned.items()
    )


class UserPolicy:
    """A policy that reads observations or, with `reads = "frames"`, the stored frames."""

    def __init__(self, policy: Any, spec: EnvSpec, seed: int, fallback: RandomPolicy) -> None:
        self._policy, self._spec, self._fallback = policy, spec, fallback
        learned = getattr(policy, "action_space", None)
        if isinstance(learned, dict) and not _fits(learned, spec.columns):
            raise AgoraError(
                f"the policy chooses among the actions {learned}, and this environment has "
                f"{dict(spec.columns)}"
            )
        if hasattr(policy, "reset"):
            policy.reset(seed)

    def act(self, given: PolicyInput) -> dict[Any, Any]:
        if getattr(self._policy, "reads", None) == "frames":
            return self._from_frames(given)
        if not self._spec.parallel:
            return {SOLO: self._policy.act(given.observations[SOLO])}
        actions = self._policy.act(dict(given.observations))
        if not isinstance(actions, Mapping):
            raise AgoraError(
                f"the policy returned a {type(actions).__name__}, not a dict of agents' actions"
            )
        if missing := [agent for agent in given.observations if agent not in actions]:
            raise AgoraError(f"the policy returned no action for {missing[0]}")
        return {agent: actions[agent] for agent in given.observations}

    def _from_frames(self, given: PolicyInput) -> dict[Any, Any]:
        """Agents that no view follows act at random."""
        spec, columns = self._spec, list(self._spec.columns)
        if not given.frames:
            raise AgoraError("the policy reads frames, and this environment has none")
        rows = np.asarray(self._policy.act(np.stack(given.frames)), np.float64)
        if rows.shape != (len(spec.viewers), len(columns)) or not np.isfinite(rows).all():
            raise AgoraError(
                f"the policy must return finite numbers of the shape ({len(spec.viewers)}, "
                f"{len(columns)}), for each view's {', '.join(columns)}: got the shape {rows.shape}"
            )
        chosen, actions = dict(zip(spec.viewers, rows, strict=True)), {}
        for agent in given.observations:
            codec = spec.action_codecs[agent]
            if agent in chosen:
                own = [columns.index(name) for name in codec.columns]
                actions[agent] = codec.decode(chosen[agent][own])
            else:
                actions[agent] = self._fallback.choose(agent, given)
        return actions


class EnvironmentSource:
    """One process's environment and policy.

    Each episode gets a new environment, so that none depends on what its worker played before.
    """

    def __init__(self, config: EnvironmentConfig) -> None:
        self.config = config
        self._make = EnvFactory(config.env, config.arguments, config.folder)
        self._policy = config.policy.build() if config.policy else None
        if config.policy and not callable(getattr(self._policy, "act", None)):
            raise AgoraError(
                f"{config.policy.description} made a {type(self._policy).__name__}, "
                "which is not a policy: it lacks act"
            )
        self._spec: EnvSpec | None = None
        self._rendering, self._remake = dict[str, str](), True
        self._game: GameSpec
        self._source = config.source() | code_mark(config)
        self.notes: list[str] = []

    def rehearse(self, scratch: Folder) -> int:
        """Play the start of an episode, to learn the schema. Returns its likely size in full."""
        self.record(scratch, 0, time.monotonic() + _TRIAL_SECONDS)
        part, record = captured(scratch, episode_id(0, id_suffix(self.config)))
        growth = self.config.ticks / record["ticks"] if record["end"] == "time_limit" else 1
        return round(_EPISODE_BYTES + max(part.total_size - _EPISODE_BYTES, 0) * growth)

    def record(self, root: Folder, number: int, deadline: float | None = None) -> None:
        """What is stored depends on the settings and the number alone."""
        config = self.config
        seed = derive(config.seed, "environment", number) % (1 << 31)
        random.seed(seed)  # Many environments draw from the global generators.
        np.random.seed(seed)

        def opener(game: GameSpec, arguments: dict[str, Any]) -> StepWriter:
            game = game.at_quality(config.quality)
            self._game, source = game, self._source | spec.source(config.game)
            game = game if deadline else begin_recording(root, game, config.settings())
            name = episode_id(number, id_suffix(config))
            return StepWriter(root, name, game, source=source, **arguments)

        with blaming_plugins(f"episode {number}", config.env):
            spec = self._spec = self._spec or self._open()
            tracker, self.notes = EpisodeTracker(spec, opener), list(spec.notes)
            try:
                self._play(tracker, number, seed, deadline)
            except BaseException:
                tracker.abandon()
                self.close()
                raise
            self.notes += [_BLACK] if tracker.only_black else []
            # These are slow to start, and their seeds decide everything.
            if not (is_doom(spec.env) or config.env.startswith("ALE/")):
                self.close()

    def begin(self, root: Folder) -> None:
        """Bind the folder to these settings. A rehearsal must have found the schema."""
        begin_recording(root, self._game, self.config.settings())

    def close(self) -> None:
        spec, self._spec = self._spec, None
        if spec:
            _close(spec.env)

    def _open(self) -> EnvSpec:
        config, env = self.config, self._make(**self._rendering)
        try:
            if hasattr(env, "single_action_space"):
                raise AgoraError(
                    f"{config.env} made a vector environment: make a single one, "
                    "and use --workers to run several"
                )
            remake = self._remake and "render_mode" not in config.arguments
            choices = config.frames_from, config.views, None, config.channels
            return EnvSpec(env, *choices, remake, config.frames)
        except NoFramesError:
            _close(env)
            if not remake:
                raise
        except BaseException:
            _close(env)
            raise
        self._rendering, self._remake = {"render_mode": "rgb_array"}, False
        try:
            return self._open()
        except AgoraError as error:
            if not isinstance(error.__cause__, TypeError):
                raise
        self._rendering = {}  # It takes no render_mode.
        return self._open()

    def _play(
        self, tracker: EpisodeTracker, number: int, seed: int, deadline: float | None
    ) -> None:
        config, spec = self.config, tracker.spec
        env, policy_seed = spec.env, derive(config.seed, "policy", number) % (1 << 31)
        observations, infos = by_agent(spec, env.reset(seed=seed), "reset")
        tracker.begin(observations, infos, number=number, seed=seed)
        writer = tracker.writer
        fallback = RandomPolicy(spec, policy_seed, config.repeat)
        policy = (
            UserPolicy(self._policy, spec, policy_seed, fallback) if config.policy else fallback
        )
        for tick in range(min(config.ticks, _TRIAL_TICKS) if deadline else config.ticks):
            if deadline and tick >= 16 and time.monotonic() > deadline:
                break
            given = PolicyInput(
                {agent: observations.get(agent) for agent in spec.acting()}, infos, tracker.frames
            )
            actions = policy.act(given)
            rows = tracker.encode(actions)
            _, result = step_env(spec, actions if spec.parallel else actions[SOLO])
            tracker.step(rows, result)
            if not tracker.writer:
                break
            observations, infos = result.observations, result.infos
        tracker.finish("time_limit")
        if writer and not writer.ticks:
            raise AgoraError(
                f"episode {number} reset itself in its first step, and kept no picture of its end: "
                "make the environment without automatic resets"
            )


def _close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()
