"""What a dataset is made of, and which split an episode goes to."""

import dataclasses
import re
from dataclasses import dataclass

from agora.adapters.dungeon.schema import members_named
from agora.base.documents import Json
from agora.base.errors import AgoraError
from agora.base.seeds import derive
from agora.dataset.where import condition_of
from agora.store.episode import Episode
from agora.world.state import Event, Mode
from agora.world.terrain import Theme

LONGEST_SIDE = 2048
LONGEST_STRIDE = 1_000_000
_RECORDING = re.compile("import-[0-9a-f]{12}")


@dataclass(frozen=True, kw_only=True)
class DatasetConfig:
    size: tuple[int, int] | None = None
    """Width and height to resize frames to."""
    stride: int = 1
    draw: bool = False
    """Draw frames from the stored states, in place of any that the captures hold."""
    draw_on_read: bool = False
    """Store no frames, and draw them as they are read. It implies `draw`."""
    val: float = 0.1
    test: float = 0.1
    themes: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    """Keep only episodes with at least one of these."""
    where: str | None = None
    """A condition that episodes must meet."""
    quality: str | None = None
    """Of the frames, if they are to be lossy."""
    resplit: bool = False
    """Whether `val` and `test` also decide for episodes that a dataset has given a split."""

    def __post_init__(self) -> None:
        if self.draw_on_read:
            object.__setattr__(self, "draw", True)
            if self.quality not in (None, "lossless"):
                raise AgoraError("frames that are drawn on read are exact: leave out --quality")
        if self.size and not all(1 <= side <= LONGEST_SIDE for side in self.size):
            width, height = self.size
            raise AgoraError(f"size needs sides from 1 to {LONGEST_SIDE}, not {width}x{height}")
        if not 1 <= self.stride <= LONGEST_STRIDE:
            raise AgoraError(f"stride must be from 1 to {LONGEST_STRIDE:,}, not {self.stride}")
        if not (self.val >= 0 and self.test >= 0 and self.val + self.test <= 1):
            raise AgoraError(
                "val and test are fractions that add up to at most 1, "
                f"not {self.val} and {self.test}"
            )
        members_named(Theme, self.themes)
        members_named(Mode, self.modes)
        members_named(Event, self.events)
        if self.where is not None:
            condition_of(self.where)

    def settings(self) -> Json:
        filters = {name: sorted(set(getattr(self, name))) for name in ("themes", "modes", "events")}
        # Absent unless they are given, so that a dataset from before them can be added to.
        later = "where", "quality", "draw_on_read"
        unsaid = ["resplit", *(name for name in later if not getattr(self, name))]
        return {k: v for k, v in dataclasses.asdict(self).items() if k not in unsaid} | filters

    def shares(self) -> dict[str, float]:
        return {"train": round(1 - self.val - self.test, 9), "val": self.val, "test": self.test}

    def keeps(self, episode: Episode) -> bool:
        record = episode.record
        return (
            (not self.themes or record["theme"] in self.themes)
            and (not self.modes or record["mode"] in self.modes)
            and (not self.events or any(name in record["counts"]["events"] for name in self.events))
            and (self.where is None or condition_of(self.where).keeps(episode))
        )

    def split_of(self, record: Json) -> str:
        """By its `split_key` alone, so adding episodes moves none."""
        if record.get("split") and not self.resplit:
            return str(record["split"])
        place = derive("split", split_key(record)) / 2**63
        return "test" if place < self.test else "val" if place < self.test + self.val else "train"


def split_key(record: Json) -> int | str:
    """What episodes that must share a split have in common: a map's seed, a group or a video."""
    if (key := record.get("seed", record.get("group"))) is not None:
        return key
    imported = record["source"].get("world") == "import" and _RECORDING.match(record["id"])
    return str(imported[0] if imported else record.get("origin", record["digest"]))
