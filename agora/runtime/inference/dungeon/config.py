"""What the arguments of `parallel_env` and `vector_env` mean, and their checks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agora.adapters.dungeon.camera import Camera
from agora.adapters.dungeon.schema import names_of
from agora.agents.trained import AI
from agora.base.errors import AgoraError
from agora.base.plugins import checked, members_of
from agora.base.seeds import derive
from agora.engine.drawing import EngineRenderer
from agora.engine.engine import Engine
from agora.media.resize import LONGEST_SIDE
from agora.procgen.scenarios import Scenario
from agora.tokenize.tokens import FIELDS as TOKEN_FIELDS
from agora.tokenize.tokens import TOKENS
from agora.tokenize.vectors import VECTOR_FIELDS
from agora.world.actions import CHOICES
from agora.world.checks import check_states
from agora.world.kinds import HEROES
from agora.world.protocols import Renderer, World
from agora.world.records import copy
from agora.world.state import (
    CHARACTERS,
    PLAYERS,
    RATE,
    STATE,
    End,
    Mode,
    State,
)
from agora.world.terrain import Theme

OBSERVATIONS = ("pixels", "scene", "vector")
LONGEST_STEP = 10 * RATE
LONGEST_EPISODE = 10**9


@dataclass(frozen=True, kw_only=True)
class DungeonEnvConfig:
    mode: Mode
    themes: tuple[Theme, ...]
    teams: tuple[int, int]
    players: int
    ai: str
    observation: str
    max_ticks: int
    ticks_per_step: int
    size: tuple[int, int]
    render_mode: str | None

    def opening(self, seed: int, episode: int) -> tuple[int, Scenario]:
        """The seed and the scenario of an environment's episode."""
        seed = derive(seed, "environment", episode)
        theme = self.themes[derive(seed, "theme") % len(self.themes)]
        variety = derive(seed, "classes") % len(HEROES)
        return seed, Scenario(theme, self.mode, seed, self.teams, variety)

    def spaces(self) -> tuple[Any, Any]:
        """One agent's observations and actions."""
        from gymnasium.spaces import Box, MultiDiscrete

        seen: Any = Box(-1, 1, (len(VECTOR_FIELDS),), np.float32)
        if self.observation == "pixels":
            seen = Box(0, 255, (self.size[1], self.size[0], 3), np.uint8)
        elif self.observation == "scene":
            seen = Box(-(2**15), 2**15 - 1, (TOKENS, TOKEN_FIELDS), np.int16)
        return seen, MultiDiscrete([*CHOICES])


def configured(
    camera: Camera,
    *,
    mode: str = "coop",
    theme: str | Sequence[str] | None = None,
    teams: tuple[int, int] | None = None,
    players: int | None = None,
    ai: str = "trained",
    observation: str = "pixels",
    size: tuple[int, int] | None = None,
    max_ticks: int = 120 * RATE,
    ticks_per_step: int | None = None,
    render_mode: str | None = None,
) -> DungeonEnvConfig:
    game = Mode[_one_of("mode", mode, names_of(Mode)).upper()]
    if teams is not None and game != Mode.SKIRMISH:
        raise AgoraError(f"teams are for mode='skirmish', but the mode is {mode!r}")
    teams = (5, 5) if teams is None else _pair("teams", teams, CHARACTERS - 1)
    themes = _themes(theme)
    Scenario(themes[0], game, 0, teams)  # refuses teams that do not fit the slots
    seats = {Mode.DEATHMATCH: PLAYERS, Mode.SKIRMISH: sum(teams)}.get(game, CHARACTERS)
    players = count_of("players", min(PLAYERS, seats) if players is None else players, seats)
    observation_kind = _one_of("observation", observation, OBSERVATIONS)
    if render_mode not in (None, "rgb_array"):
        raise AgoraError(f"render_mode is 'rgb_array' or None, not {render_mode!r}")

    together = camera.frames_per_call if observation_kind == "pixels" or render_mode else 1
    if ticks_per_step is None:
        ticks_per_step = together
    if count_of("ticks_per_step", ticks_per_step, LONGEST_STEP) % together:
        raise AgoraError(
            f"this renderer draws {together} frames a call, so ticks_per_step must be a multiple "
            f"of {together}, not {ticks_per_step}"
        )
    return DungeonEnvConfig(
        mode=game,
        themes=themes,
        teams=teams,
        players=players,
        ai=_one_of("ai", ai, AI),
        observation=observation_kind,
        max_ticks=count_of("max_ticks", max_ticks, LONGEST_EPISODE),
        ticks_per_step=int(ticks_per_step),
        size=_pair("size", camera.size if size is None else size, LONGEST_SIDE),
        render_mode=render_mode,
    )


def gone(states: Any) -> np.ndarray:
    """For each slot, whether its game is over: ended for all, or dead with no respawn to come."""
    bodies = states["characters"]
    dead = (bodies["health"] == 0) & (bodies["respawn"] == 0)
    return dead | np.asarray(states["game"]["end"] != End.RUNNING)[..., None]


def playable(state: Any, players: int) -> State:
    if not isinstance(state, np.void) or state.dtype != STATE:
        raise AgoraError(
            'options["state"] must come from env.save() or episode.restore(tick), '
            f"but it is a {type(state).__name__}"
        )
    check_states(state)
    if gone(state)[:players].all():
        raise AgoraError("that state leaves nothing to play: the game is over for every agent")
    return copy(state)


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, int | np.integer):
        raise AgoraError(f"a seed is a whole number or None, not {seed!r}")
    return int(seed)


def world_of(sim: Any) -> World:
    return _made("sim", Engine if sim is None else sim, World)


def camera_of(renderer: Any) -> Camera:
    return Camera(_made("renderer", EngineRenderer if renderer is None else renderer, Renderer))


def _made(name: str, given: Any, protocol: type) -> Any:
    """The object itself, or what it makes if it is a factory or the name of one."""
    if isinstance(given, str | os.PathLike):
        from agora.runtime.inference.loading import renderer_factory, world_factory

        given = (world_factory(given) if protocol is World else renderer_factory(given)).build
    # A torch module is callable too, so having one of the protocol's members decides.
    has_members = any(hasattr(given, member) for member in members_of(protocol))
    is_factory = isinstance(given, type) or (callable(given) and not has_members)
    return checked(given() if is_factory else given, protocol, f"{name} is")


def _themes(theme: Any) -> tuple[Theme, ...]:
    if theme is None:
        return tuple(Theme)
    names = theme if isinstance(theme, list | tuple) and theme else [theme]
    return tuple(Theme[_one_of("theme", name, names_of(Theme)).upper()] for name in names)


def _one_of(name: str, given: Any, choices: Sequence[str]) -> str:
    given = given.name.lower() if isinstance(given, Mode | Theme) else given
    if not isinstance(given, str) or given not in choices:
        raise AgoraError(f"{name} is one of {', '.join(choices)}; got {given!r}")
    return given


def count_of(name: str, given: Any, most: int) -> int:
    if not isinstance(given, int | np.integer) or not 1 <= given <= most:
        raise AgoraError(f"{name} must be a whole number from 1 to {most}, not {given!r}")
    return int(given)


def _pair(name: str, given: Any, most: int) -> tuple[int, int]:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise AgoraError(f"{name} must be a pair of whole numbers, not {given!r}")
    first, second = (count_of(f"each number of {name}", number, most) for number in given)
    return first, second
