"""What a capture records."""

from dataclasses import dataclass

from agora.capture.plugins import Maker
from agora.engine.drawing import EngineRenderer
from agora.engine.engine import Engine
from agora.errors import AgoraError
from agora.procgen.scenarios import Scenario, mixed
from agora.store.manifests import Json, digest_of
from agora.store.schema import ENGINE, VERSIONS, members_named
from agora.world.state import CHARACTERS, Mode
from agora.world.terrain import Theme

LIMITS = {"episodes": 10_000_000, "ticks": 1_000_000, "views": CHARACTERS, "forks": 1000}


@dataclass(frozen=True, kw_only=True)
class CaptureConfig:
    episodes: int = 24
    """Siblings count as episodes. It is rounded up to a multiple of `forks`."""
    ticks: int = 600
    """At most: an episode ends when its game does."""
    views: int = 4
    themes: tuple[str, ...] = ()
    """Taken in turn. None given means all."""
    modes: tuple[str, ...] = ()
    """None given means the default mix."""
    teams: tuple[int, int] = (5, 5)
    seed: int = 0
    frames: bool = True
    forks: int = 1
    world: Maker = Maker(Engine, ENGINE)
    renderer: Maker = Maker(EngineRenderer, ENGINE)
    policy: Maker | None = None

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            if not 1 <= getattr(self, name) <= limit:
                raise AgoraError(f"{name} must be from 1 to {limit:,}, not {getattr(self, name)}")
        if not self.frames and self.renderer.description != ENGINE:
            raise AgoraError("a renderer has nothing to draw with --no-frames: drop one of the two")
        self.scenario(0)

    @property
    def total(self) -> int:
        return -(-self.episodes // self.forks) * self.forks

    @property
    def engine_only(self) -> bool:
        parts = {self.world.description, self.renderer.description}
        return self.policy is None and parts == {ENGINE}

    def scenario(self, number: int) -> Scenario:
        themes, modes = members_named(Theme, self.themes), members_named(Mode, self.modes)
        return mixed(number // self.forks, self.seed, themes, modes, self.teams)

    def source(self) -> Json:
        return {
            "world": self.world.description,
            "renderer": self.renderer.description if self.frames else None,
            "policy": self.policy.description if self.policy else "bots",
        }

    def settings(self) -> Json:
        """All that decides an episode's content. Their number does not."""
        names = ("ticks", "views", "themes", "modes", "teams", "seed", "frames", "forks")
        return {name: getattr(self, name) for name in names} | self.source() | VERSIONS

    def episode_ids(self, numbers: range) -> list[str]:
        """The suffix follows from the settings, so different captures share no id."""
        suffix = digest_of(self.settings())[:12]
        return [f"{number:06d}-{suffix}" for number in numbers]
